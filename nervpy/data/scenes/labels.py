"""What goes with a scene's frames, from where its takes were put."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix


class Timing(NamedTuple):
    """In samples."""

    spans: Matrix  # each take's start and end
    frames: int
    shift: int
    first_centre: float

    @property
    def centres(self) -> Matrix:
        return self.first_centre + self.shift * np.arange(self.frames)

    def at_frames(self, values: Matrix, samples_each: float) -> Matrix:
        """A column, from values that each stand for so many samples."""
        return values.take((self.centres / samples_each).astype(np.intp), mode="clip")[:, None]


def follow_takes(items: Sequence[Matrix], timing: Timing, pause: Matrix | None = None) -> Matrix:
    """A row for each frame. Each utterance's rows are spread evenly over its span.

    A frame in a pause gets the row `pause`, or else the nearest utterance's row at that edge.
    """
    centres = timing.centres
    starts, ends = timing.spans.T
    if len(items) == 1:  # it may have been joined from several takes
        starts, ends = starts[:1], ends[-1:]
    takes = np.searchsorted((ends[:-1] + starts[1:]) / 2, centres)
    counts = np.array(list(map(len, items)))
    progress = (centres - starts[takes]) / (ends - starts)[takes]
    within = np.clip((progress * counts[takes]).astype(np.intp), 0, counts[takes] - 1)
    rows: Matrix = np.concatenate(items)[(np.cumsum(counts) - counts)[takes] + within]
    if pause is not None:
        rows[(progress < 0) | (progress >= 1)] = pause
    return rows
