"""How each kind of layer makes one frame of a stream. It goes by what the layer says of itself, never by its type."""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nervpy.core import Layer, Layout
from nervpy.core import operations as ops
from nervpy.core.description import Description
from nervpy.cumat import Device, Matrix, Value
from nervpy.kernels.cpu import frame_routines, integer_rows
from nervpy.kernels.cpu.dataflow import Native
from nervpy.kernels.cpu.driver import FrameRunner
from nervpy.kernels.cpu.routine import Arguments
from nervpy.kernels.integer.affine import QAffine
from nervpy.kernels.integer.qlstm import QLSTM
from nervpy.kernels.pieces import in_pieces
from nervpy.kernels.stores import Store
from nervpy.program.values import Slot, in_order, load, spread


class Step(NamedTuple):
    """`start(x, y)` gives a stream its own routine from the row x to the row y. With none, y is x.

    x holds each input at each of the offsets.
    """

    start: Callable[[Matrix, Matrix], Native] | None
    offsets: range = range(1)
    stride: int = 1
    repeats_edges: bool = False


def native_step(layer: Layer) -> Step | None:
    """None for a layer that can only be run through `propagate`."""
    match found := layer.operation() if layer.declares("operation") else None:
        case ops.Join():
            return Step(None)
        case ops.Window(offsets, stride, repeats_edges, weights, bias, depthwise=True) if weights is not None:
            return Step(partial(frame_routines.depthwise, weights=weights, bias=bias), offsets, stride, repeats_edges)
        case ops.Window(offsets, stride, repeats_edges, weights):
            width = layer.dim_in[0] * len(offsets)
            start = None if weights is None else _Described(partial(_filter, found), [width], layer.dim_out[0])
            return Step(start, offsets, stride, repeats_edges)
        case ops.Lookup(table):
            return Step(partial(frame_routines.Lookup, table=table))
        case ops.IntegerLSTM(tensors, x_grid, y_grid):
            lstm = QLSTM(tensors.named)
            grids = (x_grid, y_grid)
            return Step(lambda x, y: frame_routines.integer_lstm(x, y, grids, lstm.cell, lstm.zero_state(1)))
        case ops.IntegerAffine(weights, bias, scale, x_grid, y_grid, offsets, stride, depthwise):
            affine = QAffine(weights, bias, scale, x_grid, y_grid, depthwise).prepared
            return Step(partial(frame_routines.integer_affine, grids=(x_grid, y_grid), affine=affine), offsets, stride)
        case ops.IntegerTable(table, x_grid, y_grid):
            return Step(partial(frame_routines.integer_table, grids=(x_grid, y_grid), table=table))
        case ops.IntegerMean(x_grid, y_grid):
            return Step(partial(frame_routines.integer_mean, grids=(x_grid, y_grid)))
        case ops.IntegerProducts(describe):
            return Step(_Described(describe, layer.dim_in, layer.dim_out[0], in_int8=True))
    return Step(_Described(layer.describe, layer.dim_in, layer.dim_out[0])) if layer.is_described else None


def _filter(window: ops.Window, d: Description, x: Value) -> Value:
    assert window.weights is not None
    y = d.product(x, window.weights)
    return y if window.bias is None else y + d.row(window.bias)


class _Described:
    """The kernel and its packed weights, which all of a model's streams share."""

    def __init__(
        self, describe: Callable[..., Value], dim_in: Sequence[int], width: int, in_int8: bool = False
    ) -> None:
        self._description = description = Description()
        y = describe(description, *(load(Slot(f"in{k}"), size) for k, size in enumerate(dim_in)))
        stores = [Store(Slot("y"), spread(y, width))]
        stores += [Store(Slot(f"{old.detail.buffer}.new"), new) for old, new in description.updates.items()]
        stored = {store.value for store in stores}
        operands = [value.args[0] for value in in_order(store.value for store in stores) if value.op == "product"]
        unstored = [x for x in dict.fromkeys(operands) if x not in stored and (x.op != "load" or x.detail.blocks > 1)]
        self._operands = {f"operand{k}": x.width for k, x in enumerate(unstored)}
        self._dim_in = dim_in
        self._runner = FrameRunner(
            in_pieces((*stores, *(Store(Slot(name), x) for name, x in zip(self._operands, unstored))))
        )
        if in_int8:
            packed = {name: integer_rows.pack_with_scale(description.matrices[name]) for name in self._runner.weights}
            self._runner.use_products(integer_rows.step_product().address, packed)
        else:
            self._runner.set_weights(description.matrices)

    def __call__(self, x: Matrix, y: Matrix) -> Native:
        starts = self._description.starts
        zeros = Device().zeros
        sizes = [max(state.width, 1) for state in starts]
        old, new = zeros(1, sum(sizes)), zeros(1, sum(sizes))
        old[0] = np.repeat(list(starts.values()), sizes)
        buffers = self._description.matrices | {name: zeros(1, width) for name, width in self._operands.items()}
        buffers |= {f"in{k}": part for k, part in enumerate(_cut(x, self._dim_in))}
        for state, before, after in zip(starts, _cut(old, sizes), _cut(new, sizes)):
            buffers |= {state.detail.buffer: before, f"{state.detail.buffer}.new": after}
        return self._runner.routine(buffers | {"y": y}, old, new)


class Propagated:
    """A layer with no description, which the stream calls back into Python for each frame, on a window of its input."""

    def __init__(self, layer: Layer, x: Matrix, y: Matrix, frames_arrived: Callable[[], int]) -> None:
        self._layer, self._y, self._frames_arrived = layer, y, frames_arrived
        self._offsets = self.step(layer).offsets
        self._times = itertools.count(0, int(layer.stride))
        windows = _cut(x, [width * len(self._offsets) for width in layer.dim_in])
        self._windows = [window.reshape(len(self._offsets), -1) for window in windows]
        self.error: BaseException | None = None
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._guarded)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self.arguments = Arguments()

    @staticmethod
    def step(layer: Layer) -> Step:
        stride = int(layer.stride)
        return Step(None, range((-(layer.look_back or 0) // stride) * stride, int(layer.look_ahead) + 1), stride)

    def _guarded(self, _: int) -> None:
        try:
            self._make_frame(next(self._times))
        except BaseException as error:  # it cannot pass through native code, so the stream raises it afterwards
            self.error = self.error or error

    def _make_frame(self, time: int) -> None:
        layer = self._layer
        back = -self._offsets[0]
        first, end = max(0, back - time), self._frames_arrived() - time + back  # it treats the true edges itself
        inputs = tuple(window[first:end].copy() for window in self._windows)
        layout = Layout.of([len(inputs[0])], resets=not (layer.carries_state and time))
        outputs = tuple(Device().zeros(k.rows, width) for k, width in zip(layer.set_layout(layout), layer.dim_out))
        layer.init(layout.rows)
        layer.propagate(inputs, outputs)
        self._y[0] = np.concatenate([output[(back - first) // int(layer.stride)] for output in outputs])


def _cut(row: Matrix, widths: Sequence[int]) -> list[Matrix]:
    return [row[:, end - width : end] for end, width in zip(itertools.accumulate(widths), widths)]
