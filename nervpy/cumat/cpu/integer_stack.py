"""Integer LSTMs in a row, for one stream, in one call.

The layers and their state live in a typed list, because handing a kernel each array anew would cost more than a frame.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic
from numba.typed import List

from nervpy.cumat.cpu.compiler import compile_kernel
from nervpy.cumat.cpu.integer_lstm import Cell, Scratch, run_cell
from nervpy.cumat.device import FLOAT32, Matrix
from nervpy.cumat.integer.qlstm import QLSTM
from nervpy.errors import NervpyError


class Entry(NamedTuple):
    cell: Cell
    scratch: Scratch
    x: Matrix  # one frame, in the memory of the previous layer's y
    y: Matrix
    h: Matrix
    c: Matrix
    x_scale: np.float32
    y_scale: np.float32


@intrinsic
def _borrowed(context: Any, kind: Any) -> Any:
    """The tuple with no reference counts on its arrays, which would otherwise be changed atomically at every frame."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def strip(value: Any, kind: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
                return array._getvalue()
            for k, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
                value = builder.insert_value(value, strip(builder.extract_value(value, k), member), k)
            return value

        return strip(args[0], kind)

    return kind(kind), generate


def _start(entry: Entry) -> Any:
    stack = List()
    stack.append(_borrowed(entry))
    return stack


def _append(stack: Any, entry: Entry) -> None:
    stack.append(_borrowed(entry))


def _push(stack: Any, x: Matrix, y: Matrix) -> bool:
    """The two ends do what Grid's `integers` and `values` do. False, with nothing done, if x has a NaN."""
    has_nan = False
    for t in range(len(x)):
        for j in range(x.shape[1]):
            has_nan |= x[t, j] != x[t, j]
    if has_nan:
        return False
    for t in range(len(x)):
        for k in range(len(stack)):
            layer = stack.getitem_unchecked(k)
            if k == 0:
                frame, zero = layer.x[0, 0], np.float32(layer.cell.z_x)
                for j in range(len(frame)):
                    steps = np.rint(x[t, j] / layer.x_scale) + zero
                    frame[j] = min(max(steps, np.float32(-128)), np.float32(127))
            run_cell(layer.cell, layer.scratch, layer.x, layer.h, layer.c, layer.y)
            if k == len(stack) - 1:
                frame, zero = layer.y[0, 0], np.float32(layer.cell.z_h)
                for j in range(len(frame)):
                    y[t, j] = (np.float32(frame[j]) - zero) * layer.y_scale
    return True


class IntegerStack:
    """Each layer's input grid must be the output grid of the one before. The caller checks the frames' width."""

    def __init__(self, layers: Sequence[QLSTM]) -> None:
        entries, x = [], np.zeros((1, 1, layers[0].inputs), np.int8)
        for each in layers:
            y, scales = np.zeros((1, 1, each.outputs), np.int8), map(each.tensors.scale, "xh")
            entries.append(Entry(each.cell, Scratch.of(each.cell), x, y, *each.zero_state(1), *scales))
            x = y
        self._entries = entries  # the list only borrows their arrays
        start, append, self._kernel = _kernels(typeof(entries[0]))
        self._stack, self._width = start(entries[0]), layers[-1].outputs
        for entry in entries[1:]:
            append(self._stack, entry)

    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Sequence[Matrix]:
        (x,) = inputs
        if not self._kernel(self._stack, x, y := np.empty((len(x), self._width), FLOAT32)):
            raise NervpyError("the frames hold NaN")
        return (y,)


@cache
def _kernels(entry: Any) -> tuple[Any, Any, Any]:
    stack, frames = types.ListType(entry), types.Array(types.float32, 2, "A", readonly=True)
    push = compile_kernel(_push, types.boolean(stack, frames, types.float32[:, ::1]))
    (compiled,) = push.overloads.values()  # called directly, since dispatching on a typed list is slow
    return compile_kernel(_start, stack(entry)), compile_kernel(_append, types.void(stack, entry)), compiled.entry_point
