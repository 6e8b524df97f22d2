"""A vector of int16 times a matrix of int8, summed in int32.

Written as neighbouring pairs in LLVM's generic vectors, it becomes a widening multiply-add, or VNNI where present.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nervpy.cumat.cpu.compiler import helper
from nervpy.cumat.cpu.simd import INT32, INT64, INTS, LANES, splat
from nervpy.cumat.cpu.tiles import instruction
from nervpy.cumat.device import Device, Matrix

VECTORS = 8  # sums in flight, which hides the latency of each
PANEL = VECTORS * LANES


def pack(weights: Matrix) -> Matrix:
    """From outputs x inputs to [panel][pair of inputs][output][2], padded with zeros."""
    padded = np.pad(weights, ((0, -len(weights) % PANEL), (0, weights.shape[1] % 2)))
    panels = padded.reshape(-1, PANEL, padded.shape[1] // 2, 2).transpose(0, 2, 1, 3)
    packed = Device().zeros(1, panels.size // 4).view(np.int8).reshape(len(panels), -1, 2 * PANEL)  # for its alignment
    packed[...] = panels.reshape(packed.shape)
    return packed


@instruction
def _multiply_panel(builder: Any, pairs: Any, x: Any, panel: Any, out: Any) -> None:
    def at(address: Any, kind: Any, index: Any) -> Any:
        return builder.gep(builder.inttoptr(address, kind.as_pointer()), [index])

    bytes_, shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (8, 16, 32))
    halves = [INTS(list(range(first, 2 * LANES, 2))) for first in (0, 1)]
    sums = [cgutils.alloca_once_value(builder, INTS([0] * LANES)) for _ in range(VECTORS)]
    with cgutils.for_range(builder, pairs) as loop:
        pair = builder.sext(
            builder.bitcast(splat(builder, builder.load(at(x, INT32, loop.index), align=2)), shorts), wide
        )
        for k, total in enumerate(sums):
            weights = builder.load(
                at(panel, bytes_, builder.add(builder.mul(loop.index, INT64(VECTORS)), INT64(k))), align=1
            )
            products = builder.mul(builder.sext(weights, wide), pair)
            even, odd = (builder.shuffle_vector(products, products, half) for half in halves)
            builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
    for k, total in enumerate(sums):
        builder.store(builder.load(total), at(out, INTS, INT64(k)), align=4)


@helper
def multiply(out: Matrix, packed: Matrix, values: Matrix, zero_point: int, centred: Matrix) -> None:
    """out = weights @ (values - zero_point). `out` has room for whole panels, and `centred` (int16) for whole pairs."""
    for k in range(len(values)):
        centred[k] = values[k] - zero_point
    x, weights, sums = np.int64(centred.ctypes.data), np.int64(packed.ctypes.data), np.int64(out.ctypes.data)
    for panel in range(len(packed)):
        _multiply_panel((packed.shape[1], x, weights + panel * packed.strides[0], sums + panel * PANEL * 4))
