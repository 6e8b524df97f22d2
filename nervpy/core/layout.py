"""How the rows of a matrix form sequences."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nervpy.cumat import Device, Matrix, Value, context_rows, rowwise, where
from nervpy.cumat.matrix import kernels
from nervpy.kernels.choice import takes_kernels


def _remembered[Method: Callable[..., Any]](method: Method) -> Method:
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
        self._latest: Callable[[], Layout] | None = None
        self._may_be_padded = False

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

    @property
    def is_padded(self) -> bool:
        """Whether any row is padding or, in a step that is recorded, may be when it is replayed."""
        return self._may_be_padded or self.frames < self.rows

    @property
    def counted_lengths(self) -> Matrix:
        return self.lengths if self.scored is None else self.scored[:, 1] - self.scored[:, 0]

    def for_replay(self, latest: Callable[[], Layout], may_be_padded: bool = False) -> Layout:
        """A copy for a step that may be recorded. `latest` gives its counterpart in the batch that is replayed."""
        copy = Layout(self.steps, self.lengths, self.resets, self.ids, self.scored)
        copy._latest, copy._may_be_padded = latest, may_be_padded or self.is_padded
        return copy

    @_remembered
    def subsampled(self, factor: int) -> Layout:
        """The layout of frames 0, factor, 2 * factor..."""
        scored = None if self.scored is None else -(-self.scored // factor)
        made = Layout(-(-self.steps // factor), -(-self.lengths // factor), self.resets, self.ids, scored)
        return self._derived(made, Layout.subsampled, factor)

    @_remembered
    def pooled(self) -> Layout:
        """One frame for each stream that has any."""
        return self._derived(Layout(1, np.minimum(self.lengths, 1), self.resets, self.ids), Layout.pooled)

    def by_step(self, matrix: Matrix) -> Matrix:
        """A view of the matrix as [step, stream, column]."""
        return matrix.reshape(self.steps, self.streams, matrix.shape[1])

    def on_device(
        self, device: Device, function: Callable[..., Any], *args: Hashable, as_indices: bool = False
    ) -> Matrix:
        """`function(layout, *args)` on the device. Its shape may depend on the steps and streams, but on no length."""
        if (found := self._memo.get(key := (function, device, *args))) is None:
            latest = self._latest or (lambda: self)
            found = self._memo[key] = device.from_step(lambda: function(latest(), *args), as_indices)
        return found

    def live(self, device: Device) -> Matrix:
        """A column with 1 for a frame and 0 for padding."""
        return self.on_device(device, Layout._is_live)

    def counted(self, device: Device) -> Matrix:
        """A column with 1 for a frame that a criterion counts."""
        return self.on_device(device, Layout._is_live if self.scored is None else Layout._is_scored)

    def row_steps(self, device: Device) -> Matrix:
        return self.on_device(device, Layout._row_steps)

    def row_streams(self, device: Device) -> Matrix:
        return self.on_device(device, Layout._row_streams)

    def neighbours(self, offsets: range, stride: int, device: Device) -> Matrix:
        """For each row of `subsampled(stride)`, the row at each offset. Past a stream's ends its edge frames repeat."""
        return self.on_device(device, Layout._neighbours, offsets, stride, as_indices=True)

    def without_padding(self, matrix: Matrix) -> Matrix:
        """The rows of a host matrix that are frames."""
        return matrix[self.live_rows]

    @property
    def live_rows(self) -> Matrix:
        return self._is_live()[:, 0]

    def fill_padding(self, matrix: Matrix, device: Device, value: float = 0) -> Matrix:
        if self.is_padded:
            self._fill(matrix, device, value, Layout._is_live)
        return matrix

    def fill_outside(self, taps: Matrix, offsets: range, stride: int, device: Device, value: float = 0) -> None:
        """`taps` has a row for each of `neighbours`. Fill those where an edge frame stands in for none."""
        self._fill(taps, device, value, Layout._is_inside, offsets, stride)

    # These are on the host, for `on_device`.

    def own_lengths(self) -> Matrix:
        return self.lengths

    def stream_ids(self) -> Matrix:
        return self.ids[:, None]

    def going_on(self) -> Matrix:
        """A column that is true for each stream that goes on from the previous batch."""
        return np.zeros((self.streams, 1), bool) if self.resets is None else ~self.resets[:, None]

    @_remembered
    def _is_live(self) -> Matrix:
        return (np.arange(self.steps)[:, None] < self.lengths).reshape(-1, 1)

    def _is_scored(self) -> Matrix:
        assert self.scored is not None
        steps = np.arange(self.steps)[:, None]
        return np.asarray((steps >= self.scored[:, 0]) & (steps < self.scored[:, 1])).reshape(-1, 1)

    def _is_inside(self, offsets: range, stride: int) -> Matrix:
        wanted = np.arange(0, self.steps, stride)[:, None, None] + np.asarray(offsets)
        return np.asarray((wanted >= 0) & (wanted < self.lengths[:, None])).reshape(-1, 1)

    def _row_steps(self) -> Matrix:
        return np.arange(self.steps).repeat(self.streams)[:, None]

    def _row_streams(self) -> Matrix:
        return self.ids[None].repeat(self.steps, 0).reshape(-1, 1)

    def _neighbours(self, offsets: range, stride: int) -> Matrix:
        return context_rows(self.lengths, np.arange(0, self.steps, stride), offsets).reshape(-1, len(offsets))

    def _fill(
        self, matrix: Matrix, device: Device, value: float, is_kept: Callable[..., Matrix], *args: Hashable
    ) -> None:
        flags = self.on_device(device, is_kept, *args)
        if takes_kernels(matrix, flags) and len(matrix) == len(flags) and matrix.flags.writeable:
            kernels("rows").fill_rows(matrix, flags, float(value))
        else:
            _kept_or(matrix, flags, value, out=matrix)

    def _derived(self, made: Layout, derive: Callable[..., Layout], *args: int) -> Layout:
        latest = self._latest
        return made.for_replay(lambda: derive(latest(), *args), self.is_padded) if latest else made


@rowwise
def _kept_or(x: Value, is_kept: Value, value: Value) -> Value:
    return where(is_kept > 0, x, value)
