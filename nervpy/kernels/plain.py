"""The plain path: a program run with array operations, on any device and in any precision."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from nervpy.devices.device import Matrix, array_module
from nervpy.kernels.stores import HASH_ROUNDS, HASH_SPREAD, Stores
from nervpy.program.arithmetic import FUNCTIONS
from nervpy.program.values import Slot, Value, in_order

OPERATORS = ("add", "sub", "mul", "div", "less", "equal")  # the same for any array module


class PlainRunner:
    def __init__(self, program: Stores) -> None:
        self.program = program
        self.values = in_order(store.value for store in program)
        self.weights: Mapping[str, Matrix] = {}

    def set_weights(self, weights: Mapping[str, Matrix]) -> None:
        self.weights = weights

    def run(self, buffers: Mapping[str, Matrix], steps: int, streams: int, reverse: bool = False) -> None:
        for step in reversed(range(steps)) if reverse else range(steps):
            rows = slice(step * streams, (step + 1) * streams)
            with np.errstate(all="ignore"):  # `where` computes the side that it does not take, too
                self._step({name: m[rows] if len(m) > streams else m for name, m in buffers.items()}, streams)

    def _step(self, buffers: Mapping[str, Matrix], streams: int) -> None:
        like = buffers[self.program[0].slot.buffer]
        xp = array_module(like)
        found: dict[Value, Any] = {}
        products: dict[Hashable, Matrix] = {}
        for value in self.values:
            if value.op == "load":
                found[value] = _columns(buffers[value.detail.buffer], value.detail).copy()
            elif value.op == "product":
                if (key := (value.args, value.detail.buffer)) not in products:
                    pieces = [xp.broadcast_to(found[arg], (streams, arg.width)) for arg in value.args]
                    products[key] = xp.concatenate(pieces, 1) @ self.weights[value.detail.buffer]
                found[value] = _columns(products[key], value.detail)
            elif value.op == "stream_sum":
                found[value] = _sum_of_rows(xp, found[value.args[0]], streams)
            else:
                found[value] = _compute(xp, like.dtype, value, *(found[arg] for arg in value.args))
        for slot, value, accumulate in self.program:
            target = _columns(buffers[slot.buffer], slot)
            if not accumulate:
                target[...] = found[value]
            elif len(target) == streams:
                target += found[value]
            else:
                target += _sum_of_rows(xp, found[value], streams)


def _sum_of_rows(xp: Any, matrix: Matrix, streams: int) -> Any:
    return xp.broadcast_to(matrix, (streams, matrix.shape[1])).sum(0, keepdims=True)


def _columns(matrix: Matrix, slot: Slot) -> Matrix:
    width = matrix.shape[1] // slot.blocks
    return matrix[:, slot.block * width : (slot.block + slot.span) * width]


def _compute(xp: Any, dtype: Any, value: Value, *args: Any) -> Any:
    match value.op:
        case "constant":
            return xp.full((1, 1), value.detail, dtype)
        case "width":
            return xp.full((1, value.width), value.width, dtype)
        case "column":
            return xp.arange(value.width, dtype=dtype)[None]
        case "spread":
            return xp.broadcast_to(args[0], (len(args[0]), value.width))
        case "shared" | "stream_standardized":
            return args[0]
        case "sigmoid":
            return 1 / (1 + xp.exp(-args[0]))
        case "row_sum":
            return args[0].sum(1, keepdims=True)
        case "row_max":
            return args[0].max(1, keepdims=True)
        case "hash":
            bits = args[0].astype("uint32") * HASH_SPREAD + args[1].astype("uint32")
            for shift, factor in HASH_ROUNDS:
                bits = (bits ^ (bits >> shift)) * factor
            return (bits >> 8).astype(dtype)
        case op if op in OPERATORS:
            return FUNCTIONS[op](*args)
        case op:
            return getattr(xp, op)(*args)
