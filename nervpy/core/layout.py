"""How the rows of a matrix form sequences."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nervpy.cumat import Device, Matrix, context_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def _remembered(method: Method) -> Method:
    """Every layer of a graph asks the same of a layout, in both passes."""

    @wraps(method)
    def remembering(self: Layout, *args: Any) -> Any:
        if (found := self._memo.get(key := (method, *args))) is None:
            found = self._memo[key] = method(self, *args)
        return found

    return remembering  # type: ignore[return-value]


class Layout:
    """Row `step * streams + stream` holds a frame, or padding from the stream's length on. Make one with `of`.

    `resets` marks the streams that begin a sequence here, where others go on from the previous batch; it is None if
    all begin. `ids` numbers the streams within the whole batch, so that random layers do not depend on shards.
    `scored` has each stream's first step that a criterion counts, and the end of them; the others are only context.
    """

    def __init__(
        self, steps: int, lengths: Matrix, resets: Matrix | None, ids: Matrix, scored: Matrix | None = None
    ) -> None:
        self.steps, self.lengths, self.resets, self.ids = steps, lengths, resets, ids
        self.streams, self.scored = len(lengths), scored
        self.rows = steps * self.streams
        self._memo: dict[Any, Any] = {}

    @staticmethod
    def of(
        lengths: ArrayLike, steps: int | None = None, resets: ArrayLike = True, ids: ArrayLike | None = None
    ) -> Layout:
        sizes = np.asarray(lengths, np.intp)
        listed = sizes.tolist()
        if sizes.ndim != 1 or min(listed, default=0) < 0 or (steps is not None and steps < max(listed, default=0)):
            raise ValueError(f"lengths must be a list of numbers from 0 to the steps, not {lengths!r}")
        starts = None if resets is True or np.all(resets) else np.broadcast_to(np.asarray(resets, bool), sizes.shape)
        numbers = np.arange(len(sizes)) if ids is None else np.asarray(ids)
        return Layout(max(listed, default=0) if steps is None else steps, sizes, starts, numbers)

    @staticmethod
    def of_frames(rows: int) -> Layout:
        """Unrelated frames: each is a stream of one step."""
        return Layout(1, np.ones(rows, np.intp), None, np.arange(rows))

    @property
    @_remembered
    def frames(self) -> int:
        """The rows that are not padding."""
        return sum(self.lengths.tolist())

    def matches(self, other: Layout) -> bool:
        return self is other or (self.steps == other.steps and self.lengths.tolist() == other.lengths.tolist())

    @_remembered
    def subsampled(self, factor: int) -> Layout:
        """The layout of frames 0, factor, 2 * factor..."""
        scored = None if self.scored is None else -(-self.scored // factor)
        return Layout(-(-self.steps // factor), -(-self.lengths // factor), self.resets, self.ids, scored)

    @_remembered
    def pooled(self) -> Layout:
        """One frame for each stream that has any."""
        return Layout(1, np.minimum(self.lengths, 1), self.resets, self.ids)

    def by_step(self, matrix: Matrix) -> Matrix:
        """A view of the matrix as [step, stream, column]."""
        return matrix.reshape(self.steps, self.streams, matrix.shape[1])

    @_remembered
    def live(self, device: Device) -> Matrix:
        """A column with 1 for a frame and 0 for padding."""
        return device.from_host(self._is_live())

    @property
    def counted_lengths(self) -> Matrix:
        return self.lengths if self.scored is None else self.scored[:, 1] - self.scored[:, 0]

    @_remembered
    def counted(self, device: Device) -> Matrix:
        """A column with 1 for a frame that a criterion counts."""
        if self.scored is None:
            return self.live(device)
        steps = np.arange(self.steps)[:, None]
        return device.from_host(((steps >= self.scored[:, 0]) & (steps < self.scored[:, 1])).reshape(-1, 1))

    @_remembered
    def padding(self, device: Device) -> Matrix:
        """The numbers of the rows that are padding."""
        return device.indices((~self._is_live()).nonzero()[0])

    def without_padding(self, matrix: Matrix) -> Matrix:
        """The rows of a host matrix that are frames."""
        return matrix[self._is_live()[:, 0]]

    def fill_padding(self, matrix: Matrix, device: Device, value: float = 0) -> Matrix:
        if self.frames < self.rows:
            matrix[self.padding(device)] = value
        return matrix

    @_remembered
    def row_steps(self, device: Device) -> Matrix:
        return device.from_host(np.arange(self.steps).repeat(self.streams)[:, None])

    @_remembered
    def row_streams(self, device: Device) -> Matrix:
        return device.from_host(self.ids[None].repeat(self.steps, 0).reshape(-1, 1))

    @_remembered
    def neighbours(self, offsets: range, stride: int, device: Device) -> Matrix:
        """For each row of `subsampled(stride)`, the row at each offset. Past a stream's ends its edge frames repeat."""
        rows = context_rows(self.lengths, np.arange(0, self.steps, stride), offsets)
        return device.indices(rows.reshape(-1, len(offsets)))

    @_remembered
    def neighbours_outside(self, offsets: range, stride: int, device: Device) -> Matrix:
        """The places in `neighbours`, flattened, where an edge frame stands in for one that does not exist."""
        wanted = np.arange(0, self.steps, stride)[:, None, None] + np.asarray(offsets)
        return device.indices(np.flatnonzero((wanted < 0) | (wanted >= self.lengths[:, None])))

    @_remembered
    def _is_live(self) -> Matrix:
        return (np.arange(self.steps)[:, None] < self.lengths).reshape(-1, 1)
