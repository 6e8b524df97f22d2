"""When words begin and end. A CTC model marks each unit with one frame, so the audio's loudness tells the rest."""

from collections.abc import Sequence

import numpy as np

from nervpy.cumat import Matrix

TICK = 0.01  # seconds
BELOW_PEAK_DB, ABOVE_FLOOR_DB = 50, 6
BRIDGED_TICKS = 12  # a stop's closure does not end a word
EARLY_TICKS = 3  # by which a mark may come before its sound
REACH_TICKS = 100  # no word extends further from its marks


class Loudness:
    """The level of each tick, in dB, from some time on."""

    def __init__(self, rate: int) -> None:
        self._size = max(1, round(rate * TICK))
        self.tick = self._size / rate
        self._rest, self._pieces, self._first = np.zeros(0, np.float32), list[Matrix](), 0

    def push(self, samples: Matrix) -> None:
        samples = np.concatenate([self._rest, samples])
        whole, self._rest = np.split(samples, [len(samples) // self._size * self._size])
        if len(whole):
            self._pieces.append(10 * np.log10(whole.reshape(-1, self._size).var(1) + 1e-10))

    def forget(self, before: float) -> None:
        gone = min(max(0, int(before / self.tick) - self._first), len(levels := self._levels()))
        self._pieces, self._first = [levels[gone:]], self._first + gone

    def extents(self, marks: Sequence[tuple[float, float]], until: float | None) -> Sequence[tuple[float, float]]:
        """Each word's start and end, from those of its marks. Only what was heard `until` then counts."""
        levels = self._levels()[: None if until is None else int(until / self.tick) - self._first]
        if not len(levels) or not marks:
            return marks
        ticks = (np.array(marks) / self.tick - self._first).round().astype(np.intp).clip(0, len(levels))
        return [(start, end) for start, end in ((_extents(levels, ticks) + self._first) * self.tick).tolist()]

    def _levels(self) -> Matrix:
        if len(self._pieces) != 1:
            self._pieces = [np.concatenate([np.zeros(0, np.float32), *self._pieces])]
        return self._pieces[0]


def _extents(levels: Matrix, marks: Matrix) -> Matrix:
    """A word takes the sounds that its marks lie in or follow. Words that share a sound part at its quietest."""
    floor = np.percentile(levels, 10)
    threshold = min(max(levels.max() - BELOW_PEAK_DB, floor + ABOVE_FLOOR_DB), levels.max())
    loud = np.flatnonzero(levels >= threshold)
    breaks = np.flatnonzero(np.diff(loud) > BRIDGED_TICKS)
    starts, ends = loud[[0, *(breaks + 1)]], loud[[*breaks, -1]] + 1
    first, last = (starts.searchsorted(marks + EARLY_TICKS, "right") - 1).clip(min=0).T
    extents = np.stack([starts[first], ends[last]], 1)
    extents = extents.clip(marks[:, :1] - REACH_TICKS, marks[:, 1:] + REACH_TICKS)
    for k in np.flatnonzero(extents[:-1, 1] > extents[1:, 0]).tolist():
        low, high = sorted(np.clip([marks[k, 1], marks[k + 1, 0]], extents[k, 0], extents[k + 1, 1]))
        extents[k, 1] = extents[k + 1, 0] = low + (levels[low:high].argmin() if high > low else 0)
    return np.maximum.accumulate(extents.ravel()).reshape(-1, 2)
