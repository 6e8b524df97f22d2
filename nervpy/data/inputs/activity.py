"""The class of each frame of a long scene."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.inputs.symbols import SymbolInput
from nervpy.data.timed_labels import SPEECH
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError

NONE = "none"


@dataclass(frozen=True, kw_only=True)
class ActivitySettings:
    source: str
    classes: list[str] | None = None  # after "none"; by default, those of the timed labels, with speech last


class ActivityInput(SymbolInput):
    """Class 0 is for frames with nothing to mark, and -1 is for those that could be either."""

    Settings = ActivitySettings

    def symbols(self, utterance: Utterance) -> Sequence[str]:
        if "timed" in utterance.fields:
            return [each.label for each in utterance.fields["timed"]]
        if "keyword" in utterance.fields:
            return [utterance.fields["keyword"]]
        return [SPEECH] if utterance.fields.get("role") == "voice" and not self.settings.classes else []

    def choose_classes(self, seen: Iterable[str]) -> list[str]:
        found = sorted(super().choose_classes(set(seen) - {NONE}), key=SPEECH.__eq__)
        if not (names := self.settings.classes or found) or len({NONE, *names}) <= len(names):
            raise NervpyError(f"inputs.{self.name} needs one or more different classes beside {NONE!r}, not {names}")
        return [NONE, *names]

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        super().survey(splits)
        self.counts = [0] * len(self.classes)  # the scenes decide how common each is

    def encode(self, utterance: Utterance) -> Matrix:
        """The recording's timed labels, so that they are checked and a change in them is noticed."""
        labels = utterance.fields.get("timed", ())
        numbers = self.numbers([each.label for each in labels])
        return np.hstack([np.array([each[:2] for each in labels], np.float32).reshape(-1, 2), numbers])
