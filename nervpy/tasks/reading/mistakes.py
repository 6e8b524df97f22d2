"""What a model got wrong, as `eval` lists it."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.utterance import Placed, Utterance

BACKGROUND = Utterance("(background)")  # of a scene, where nothing is said


class Mistake(NamedTuple):
    utterance: Utterance
    reference: str | float
    result: str | float
    rank: tuple[float, ...]  # the greatest is the worst
    time: float | None = None  # in the utterance: seconds, or else frames or characters
    errors: int | None = 1  # its share of the score's count
    confidence: float | None = None  # the model's, in its wrong result
    part: tuple[float, float] | None = None  # of the utterance in seconds, where that shows it
    # What training should make of it.
    label: str | None = None
    text: str | None = None

    def traced_to(self, placed: Sequence[Placed], reach: float = 0) -> "Mistake":
        """From a time and a part of long audio to those of the recording that is heard there, or just before."""
        assert self.time is not None and self.part
        count = bisect(placed, self.time, key=lambda each: each.start)
        if not count or self.time > (source := placed[count - 1]).end + reach:
            return self._replace(time=None)
        first, last = max(self.part[0], source.start), min(self.part[1], source.end)
        shift = source.own_start - source.start
        return self._replace(utterance=source.utterance, time=self.time + shift, part=(first + shift, last + shift))


class WrongRun(NamedTuple):
    first: int
    frames: int
    wanted: int
    found: int


def wrong_runs(wanted: Matrix, found: Matrix) -> Iterator[WrongRun]:
    """Stretches of frames in which one class is taken for one other."""
    pairs = np.stack([wanted[: len(found)], found[: len(wanted)]], 1).astype(np.intp)
    firsts = np.flatnonzero(np.diff(pairs, axis=0, prepend=-2).any(1))
    is_wrong = pairs[firsts, 0] != pairs[firsts, 1]
    runs = np.column_stack([firsts, np.diff(firsts, append=len(pairs)), pairs[firsts]])
    return map(WrongRun._make, runs[is_wrong].tolist())
