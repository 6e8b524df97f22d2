"""The innermost piece of a matrix product: a tile of the result in registers.

Arguments are addresses and strides in bytes. The right side is packed in panels, [panel][depth][PANEL].
Depth is counted in words.
"""

import itertools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nervpy.kernels.cpu.simd import FLOAT_BYTES, INT64, LANES, REGISTERS, Address, Variable, Vector, lanes_below
from nervpy.kernels.cpu.words import Float32, each_kind

# The sums take three quarters of the registers, and the operands the rest.
TILE_ROWS, TILE_VECTORS = 6, REGISTERS // 8
PANEL = TILE_VECTORS * LANES
PANEL_BYTES = PANEL * FLOAT_BYTES


def instruction(emit: Callable[..., None]) -> Any:
    """Make `emit(builder, *integers)` callable from a kernel, with the integers as one tuple."""

    def typed(context: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            emit(builder, *cgutils.unpack_tuple(builder, args[0]))

        return types.void(types.UniTuple(types.int64, len(arguments))), generate

    return intrinsic(typed)


@instruction
def multiply_tile(
    builder: Any,
    per_word: Any,
    rows: Any,
    columns: Any,
    depth: Any,
    a: Any,
    a_row: Any,
    a_column: Any,
    panel: Any,
    start: Any,
    start_row: Any,
    c: Any,
    c_row: Any,
    upcoming: Any,
    upcoming_stride: Any,
) -> None:
    """c = start + a @ panel, for up to TILE_ROWS rows and PANEL columns, prefetching from `upcoming` meanwhile."""
    left, right, addend, result, ahead = (Address(builder, number) for number in (a, panel, start, c, upcoming))

    def tile(kind: Float32, height: int, offsets: list[Any], mask: Any) -> None:
        sums = [[Variable(Vector.constant(builder, 0)) for _ in offsets] for _ in range(height)]
        for row, offset in itertools.product(range(height), offsets):  # they arrive while the sums are made
            result.plus(row, c_row).plus(offset).prefetch()
        with cgutils.for_range(builder, depth) as loop:
            ahead.plus(loop.index, upcoming_stride).prefetch()
            weights = [right.plus(loop.index, PANEL_BYTES).plus(offset).load() for offset in offsets]
            for row, totals in enumerate(sums):
                factor = left.plus(row, a_row).plus(loop.index, a_column).broadcast()
                for total, weight in zip(totals, weights):
                    total.set(kind.multiply_add(total.get(), factor, weight))
        for row, totals in enumerate(sums):
            before = [addend.plus(row, start_row).plus(offset).load(mask) for offset in offsets]
            for total, offset, value in zip(totals, offsets, before):
                result.plus(row, c_row).plus(offset).store(total.get() + value, mask)

    is_whole = builder.icmp_signed("==", columns, INT64(PANEL))
    for kind in each_kind(builder, per_word):
        for height in range(TILE_ROWS, 0, -1):
            with (
                builder.if_then(builder.icmp_signed("==", rows, INT64(height))),
                builder.if_else(is_whole) as (whole, edge),
            ):
                with whole:
                    tile(kind, height, list(range(0, PANEL, LANES)), None)
                with edge, cgutils.for_range_slice(builder, INT64(0), columns, INT64(LANES)) as (offset, _):
                    tile(kind, height, [offset], lanes_below(builder, offset, columns))
