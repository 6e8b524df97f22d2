"""The copies that put a product's operands in the order in which tiles read them.

Arguments are addresses and strides in bytes. One of a matrix's two strides is a single value's.
"""

from typing import Any

from numba.core import cgutils

from nervpy.devices.device import CACHE_LINE
from nervpy.kernels.cpu.compiler import inlined
from nervpy.kernels.cpu.simd import FLOAT_BYTES, INT64, INTS, LANES, Address, Vector, across
from nervpy.kernels.cpu.tiles import PANEL, PANEL_BYTES, TILE_ROWS, instruction
from nervpy.kernels.cpu.words import Float32, each_kind

TILE_COLUMN_BYTES = TILE_ROWS * FLOAT_BYTES
ROWS_AHEAD = 16  # the processor does not foresee a walk down a wide matrix


def copy_along(builder: Any, kind: Float32, source: Address, count: Any, target: Address) -> None:
    """A row of `count` values becomes words. The target has room for whole vectors."""
    step = kind.per_word * LANES
    whole, target_step = builder.and_(count, INT64(-step)), FLOAT_BYTES // kind.per_word
    with cgutils.for_range_slice(builder, INT64(0), whole, INT64(step)) as (k, _):
        target.plus(k, target_step).store(kind.along(source.plus(k)))
    with builder.if_then(builder.icmp_signed("<", whole, count)):
        target.plus(whole, target_step).store(kind.along(source.plus(whole), builder.sub(count, whole)))


@instruction
def _copy_along(builder: Any, per_word: Any, source: Any, count: Any, target: Any) -> None:
    for kind in each_kind(builder, per_word):
        copy_along(builder, kind, Address(builder, source), count, Address(builder, target))


@instruction
def _copy_down(builder: Any, per_word: Any, source: Any, row: Any, rows: Any, columns: Any, target: Any) -> None:
    """A word for each column. The target has room for whole vectors."""
    for kind in each_kind(builder, per_word):

        def copy(column: Any, mask: Any, kind: Float32 = kind) -> None:
            for ahead in range(ROWS_AHEAD, ROWS_AHEAD + kind.per_word):
                Address(builder, source).plus(column).plus(ahead, row).prefetch()
            words = kind.down(Address(builder, source).plus(column), row, rows, mask)
            Address(builder, target).plus(column).store(words)

        across(builder, columns, copy)


@instruction
def _transpose(builder: Any, per_word: Any, source: Any, line: Any, lines: Any, count: Any, target: Any) -> None:
    """Up to LANES words from each of up to LANES lines of `count` values go into a panel, a line to a column."""
    last, panel = builder.sub(lines, INT64(1)), Address(builder, target)
    numbers = [builder.select(builder.icmp_signed("<", last, INT64(k)), last, INT64(k)) for k in range(LANES)]
    starts = [Address(builder, source).plus(number, line) for number in numbers]
    for kind in each_kind(builder, per_word):
        with builder.if_else(builder.icmp_signed(">=", count, INT64(kind.per_word * LANES))) as (whole, edge):
            with whole:
                for k, words in enumerate(_transposed([kind.along(start) for start in starts])):
                    panel.plus(k, PANEL_BYTES).store(words)
            with edge:
                for k, words in enumerate(_transposed([kind.along(start, count) for start in starts])):
                    with builder.if_then(builder.icmp_signed(">", count, INT64(k * kind.per_word))):
                        panel.plus(k, PANEL_BYTES).store(words)


def _transposed(square: list[Vector]) -> list[Vector]:
    """By interleaving the two halves of the rows log2(LANES) times."""
    builder, rows, half = square[0].builder, [row.ir for row in square], LANES // 2
    orders = [INTS([first + k // 2 + k % 2 * LANES for k in range(LANES)]) for first in (0, half)]
    for _ in range(LANES.bit_length() - 1):
        rows = [builder.shuffle_vector(rows[k], rows[k + half], order) for k in range(half) for order in orders]
    return [Vector(builder, row) for row in rows]


@inlined
def pack_right(per_word: int, b: int, b_row: int, b_column: int, depth: int, columns: int, packed: int) -> None:
    """In panels. What lies beyond the last column is multiplied, but never stored."""
    panel_size, step = (depth + per_word - 1) // per_word * PANEL_BYTES, PANEL_BYTES // per_word
    if b_column == FLOAT_BYTES:
        for k in range(0, depth, per_word):
            source, target = b + k * b_row, packed + k * step
            for panel in range((columns + PANEL - 1) // PANEL):
                width = min(PANEL, columns - panel * PANEL)
                _copy_down(
                    (per_word, source + panel * PANEL_BYTES, b_row, depth - k, width, target + panel * panel_size)
                )
        return
    for column in range(0, columns, LANES):
        source, target = b + column * b_column, packed + column // PANEL * panel_size + column % PANEL * FLOAT_BYTES
        for k in range(0, depth, per_word * LANES):
            _transpose((per_word, source + k * FLOAT_BYTES, b_column, columns - column, depth - k, target + k * step))


def narrow_width(depth: int) -> int:
    """The words to set aside for a row of bfloat16."""
    return ((depth + 1) // 2 // LANES + 1) * LANES


_narrow_width = inlined(narrow_width)


@inlined
def pack_left(
    per_word: int, a: int, a_row: int, a_column: int, rows: int, depth: int, copy: int
) -> tuple[int, int, int, int]:
    """Returns where the words are, and the strides of their tiles, rows and columns."""
    words = (depth + per_word - 1) // per_word
    if a_column != FLOAT_BYTES:  # walking down a transposed matrix would keep hitting the same few cache sets
        tile_size = words * TILE_COLUMN_BYTES + CACHE_LINE
        for k in range(0, depth, per_word):
            source, target = a + k * a_column, copy + k * (TILE_COLUMN_BYTES // per_word)
            for tile in range((rows + TILE_ROWS - 1) // TILE_ROWS):
                first, height = source + tile * TILE_COLUMN_BYTES, min(TILE_ROWS, rows - tile * TILE_ROWS)
                _copy_down((per_word, first, a_column, depth - k, height, target + tile * tile_size))
        return copy, tile_size, FLOAT_BYTES, TILE_COLUMN_BYTES
    if per_word == 1:
        return a, TILE_ROWS * a_row, a_row, FLOAT_BYTES
    row_size = _narrow_width(depth) * FLOAT_BYTES
    for row in range(rows):
        _copy_along((per_word, a + row * a_row, depth, copy + row * row_size))
    return copy, TILE_ROWS * row_size, row_size, FLOAT_BYTES
