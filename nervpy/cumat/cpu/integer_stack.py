"""Integer LSTMs in a row, for one stream, in one call.

The layers and their state live in a typed list, because handing a kernel each array anew would cost more than a frame.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import typeof, types
from numba.typed import List

from nervpy.cumat.cpu.compiler import compile_kernel
from nervpy.cumat.cpu.integer_lstm import Cell, run_cell
from nervpy.cumat.device import Matrix
from nervpy.cumat.integer.grid import Grid

Entry = tuple[Cell, Matrix, Matrix]  # a layer, its h and its c


def _start(entry: Entry) -> Any:
    stack = List()
    stack.append(entry)
    return stack


def _append(stack: Any, entry: Entry) -> None:
    stack.append(entry)


def _push(stack: Any, x: Matrix, y: Matrix, x_scale: float, y_scale: float) -> None:
    """The two ends do what Grid's `integers` and `values` do."""
    frames, zero = np.empty((len(x), 1, x.shape[1]), np.int8), np.float32(stack[0][0].z_x)
    for t in range(len(x)):
        for j in range(x.shape[1]):
            frames[t, 0, j] = np.fmin(np.fmax(np.rint(x[t, j] / x_scale) + zero, np.float32(-128)), np.float32(127))
    for cell, h, c in stack:
        outputs, zero = np.empty((len(x), 1, h.shape[1]), np.int8), np.float32(cell.z_h)
        run_cell(cell, frames, h, c, outputs)
        frames = outputs
    for t in range(len(x)):
        for j in range(y.shape[1]):
            y[t, j] = (np.float32(frames[t, 0, j]) - zero) * y_scale


class IntegerStack:
    """Each layer's input grid must be the output grid of the one before. The caller checks the frames' width."""

    def __init__(self, entries: Sequence[Entry], x: Grid, y: Grid) -> None:
        start, append, self._kernel = _kernels(typeof(entries[0]))
        self._stack, self._scales, self._width = start(entries[0]), (x.scale, y.scale), entries[-1][1].shape[1]
        for entry in entries[1:]:
            append(self._stack, entry)

    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Sequence[Matrix]:
        x, (x_scale, y_scale) = inputs[0], self._scales
        y = np.empty((len(x), self._width), np.float32)
        self._kernel(self._stack, x, y, x_scale, y_scale)
        return (y,)


@cache
def _kernels(entry: Any) -> tuple[Any, Any, Any]:
    stack, frames = types.ListType(entry), types.Array(types.float32, 2, "A", readonly=True)
    push = compile_kernel(_push, types.void(stack, frames, types.float32[:, ::1], types.float32, types.float32))
    (compiled,) = push.overloads.values()  # called directly, since dispatching on a typed list is slow
    return compile_kernel(_start, stack(entry)), compile_kernel(_append, types.void(stack, entry)), compiled.entry_point
