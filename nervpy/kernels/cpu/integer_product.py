"""A vector of int8 times a matrix of int8, summed in int32.

Each lane sums a group of neighbouring products. In generic vectors that is a pair of int16, which LLVM turns into a
widening multiply-add. With VNNI it is four bytes, the inputs made unsigned by adding 128, and with Arm's
`sdot` four signed bytes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nervpy.devices.device import Device, Matrix
from nervpy.kernels.cpu.compiler import helper
from nervpy.kernels.cpu.simd import HAS_SDOT, HAS_VNNI, INT32, INT64, INTS, LANES, assembly, call, splat
from nervpy.kernels.cpu.tiles import instruction

GROUP, OPERAND, OFFSET = (4, np.uint8, 128) if HAS_VNNI else (4, np.int8, 0) if HAS_SDOT else (2, np.int16, 0)
VECTORS = 8  # sums in flight, which hides the latency of each
PANEL = VECTORS * LANES


def pack(weights: Matrix) -> Matrix:
    """From outputs x inputs to a row for each panel: the outputs' sums of weights, then [group][output][GROUP]."""
    padded = np.pad(weights, ((0, -len(weights) % PANEL), (0, -weights.shape[1] % GROUP)))
    panels = len(padded) // PANEL
    groups = padded.reshape(panels, PANEL, -1, GROUP).transpose(0, 2, 1, 3).reshape(panels, -1)
    packed = Device().zeros(panels, PANEL + groups.shape[1] // 4).view(np.int8)  # for its alignment
    packed[...] = np.hstack([padded.sum(1, np.int32).reshape(panels, PANEL).view(np.int8), groups])
    return packed


def _add_products(builder: Any, total: Any, inputs: Any, weights: Any) -> Any:
    if HAS_VNNI:
        return call(
            builder,
            f"llvm.x86.avx512.vpdpbusd.{32 * LANES}",
            INTS,
            total,
            builder.bitcast(inputs, weights.type),
            weights,
        )
    if HAS_SDOT:
        text = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b"
        return assembly(builder, text, "=w,0,w,w", total, inputs, weights)
    shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    products = builder.mul(builder.sext(weights, wide), builder.sext(builder.bitcast(inputs, shorts), wide))
    even, odd = (builder.shuffle_vector(products, products, INTS(list(range(k, 2 * LANES, 2)))) for k in (0, 1))
    return builder.add(total, builder.add(even, odd))


@instruction
def _multiply_panel(builder: Any, groups: Any, x: Any, excess: Any, panel: Any, out: Any) -> None:
    """out = panel @ (x - excess)."""

    def at(address: Any, kind: Any, index: Any) -> Any:
        return builder.gep(builder.inttoptr(address, kind.as_pointer()), [index])

    factor, weights = splat(builder, builder.trunc(builder.neg(excess), INT32)), builder.add(panel, INT64(4 * PANEL))
    starts = [builder.mul(builder.load(at(panel, INTS, INT64(k)), align=1), factor) for k in range(VECTORS)]
    sums = [cgutils.alloca_once_value(builder, start) for start in starts]
    with cgutils.for_range(builder, groups) as loop:
        inputs = splat(builder, builder.load(at(x, INT32, loop.index), align=1))
        for k, total in enumerate(sums):
            place = builder.add(builder.mul(loop.index, INT64(VECTORS)), INT64(k))
            block = builder.load(at(weights, ir.VectorType(ir.IntType(8), GROUP * LANES), place), align=1)
            builder.store(_add_products(builder, builder.load(total), inputs, block), total)
    for k, total in enumerate(sums):
        builder.store(builder.load(total), at(out, INTS, INT64(k)), align=4)


@helper
def multiply(out: Matrix, packed: Matrix, values: Matrix, zero_point: int, operands: Matrix) -> None:
    """out = weights @ (values - zero_point). `out` has room for whole panels, and `operands` for whole groups."""
    for k in range(len(values)):
        operands[k] = values[k] + OFFSET
    x, weights, sums = np.int64(operands.ctypes.data), np.int64(packed.ctypes.data), np.int64(out.ctypes.data)
    groups, excess = (len(values) + GROUP - 1) // GROUP, np.int64(zero_point + OFFSET)
    for panel in range(len(packed)):
        _multiply_panel((groups, x, excess, weights + panel * packed.strides[0], sums + panel * PANEL * 4))
