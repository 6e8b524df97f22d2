"""One item of a corpus, before any audio is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from nervpy.cumat import Matrix
from nervpy.data.recordings import Recording
from nervpy.errors import NervpyError

SPLITS = ("train", "valid", "test")


class Stored(Protocol):
    """An array that a corpus has ready."""

    def read(self) -> Matrix: ...


class Held(NamedTuple):
    values: Matrix

    def read(self) -> Matrix:
        return self.values


class Unreadable(NamedTuple):
    cause: str

    def read(self) -> Matrix:
        raise NervpyError(self.cause)


@dataclass(frozen=True, eq=False, slots=True)
class Utterance:
    key: str
    fields: Mapping[str, Any] = field(default_factory=dict)  # label, speaker, text, and what split rules may name
    audio: Recording | None = None
    clean: Recording | None = None
    arrays: Mapping[str, Matrix] = field(default_factory=dict)  # by the name of the input that they feed
    stored: Mapping[str, Stored] = field(default_factory=dict)  # by source, and "cmvn" for the speaker's statistics
    problem: str | None = None  # why it cannot be used, where listing the corpus already shows that
    short_key: str = ""  # where the key is a path: as much of its end as tells it from the others

    @property
    def stable_key(self) -> str:
        """The same wherever the corpus lies."""
        return self.short_key or self.key


class Placed(NamedTuple):
    """A stretch of an utterance within longer audio, in seconds."""

    start: float
    end: float
    utterance: Utterance
    own_start: float = 0


def spread_over(utterances: Sequence[Utterance], count: int = 15) -> Sequence[Utterance]:
    """About so many, from all over."""
    return utterances[:: max(1, len(utterances) // count)]
