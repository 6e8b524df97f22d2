"""How the rows of a matrix form sequences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nervpy.cumat import Device, Matrix


@dataclass(frozen=True, eq=False)
class Layout:
    """Row `step * streams + stream` holds a frame, or padding from the stream's length on.

    `resets` marks the streams that begin a sequence here; the others go on from the previous batch. `ids` numbers
    the streams within the whole batch, so that random layers do not depend on how it is shared out.
    """

    steps: int
    lengths: Matrix
    resets: Matrix
    ids: Matrix
    _on_device: dict[Any, Matrix] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def of(
        lengths: ArrayLike, steps: int | None = None, resets: ArrayLike | None = None, ids: ArrayLike | None = None
    ) -> Layout:
        sizes = np.asarray(lengths, np.intp)
        longest = int(sizes.max(initial=0))
        if sizes.ndim != 1 or sizes.min(initial=0) < 0 or (steps is not None and steps < longest):
            raise ValueError(f"lengths must be a list of numbers from 0 to the steps, not {lengths}")
        starts = np.ones(len(sizes), bool) if resets is None else np.broadcast_to(np.asarray(resets, bool), sizes.shape)
        numbers = np.arange(len(sizes)) if ids is None else np.asarray(ids)
        return Layout(longest if steps is None else steps, sizes, starts, numbers)

    @staticmethod
    def of_frames(rows: int) -> Layout:
        """Unrelated frames: each is a stream of one step."""
        return Layout.of(np.ones(rows, np.intp), steps=1)

    @property
    def streams(self) -> int:
        return len(self.lengths)

    @property
    def rows(self) -> int:
        return self.steps * self.streams

    @property
    def frames(self) -> int:
        """The rows that are not padding."""
        return int(self.lengths.sum())

    def matches(self, other: Layout) -> bool:
        return self is other or (self.steps == other.steps and np.array_equal(self.lengths, other.lengths))

    def subsampled(self, factor: int) -> Layout:
        """The layout of frames 0, factor, 2 * factor..."""
        return self if factor == 1 else replace(self, steps=-(-self.steps // factor), lengths=-(-self.lengths // factor))

    def pooled(self) -> Layout:
        """One frame for each stream that has any."""
        return replace(self, steps=1, lengths=np.minimum(self.lengths, 1))

    def by_step(self, matrix: Matrix) -> Matrix:
        """A view of the matrix as [step, stream, column]."""
        return matrix.reshape(self.steps, self.streams, matrix.shape[1])

    def live(self, device: Device) -> Matrix:
        """A column with 1 for a frame and 0 for padding."""
        return self._column("live", device, lambda: np.arange(self.steps)[:, None] < self.lengths)

    def row_steps(self, device: Device) -> Matrix:
        return self._column("steps", device, lambda: np.repeat(np.arange(self.steps), self.streams))

    def row_streams(self, device: Device) -> Matrix:
        return self._column("streams", device, lambda: np.tile(self.ids, self.steps))

    def padding(self, device: Device) -> Matrix:
        """The numbers of the rows that are padding."""
        if ("padding", device) not in self._on_device:
            rows = np.flatnonzero(np.arange(self.steps)[:, None] >= self.lengths)
            self._on_device["padding", device] = device.indices(rows)
        return self._on_device["padding", device]

    def _column(self, name: str, device: Device, make: Callable[[], Matrix]) -> Matrix:
        if (name, device) not in self._on_device:
            self._on_device[name, device] = device.from_host(make().reshape(-1, 1))
        return self._on_device[name, device]
