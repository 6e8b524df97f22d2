"""The matrix product, with float32 or bfloat16 operands and float32 sums.

It is not BLAS's because the time loop needs weights that are packed once for all steps, and because BLAS's own
threads would fight with the shards'. A row's result also does not depend on the rows beside it.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.devices import context
from nervpy.devices.device import CACHE_LINE, Device, Matrix
from nervpy.kernels.cpu.compiler import compile_callback
from nervpy.kernels.cpu.launch import MATRIX, Kernel, scratch
from nervpy.kernels.cpu.packing import pack_left, pack_right
from nervpy.kernels.cpu.routine import ARGUMENTS
from nervpy.kernels.cpu.simd import FLOAT_BYTES, HAS_BFLOAT16, LANES
from nervpy.kernels.cpu.tiles import PANEL, PANEL_BYTES, TILE_ROWS, multiply_tile
from nervpy.parallel import threads

# A block of the right side is packed at a time, in so many words. It must stay in the second-level cache.
BLOCK_DEPTH = 384
BLOCK_WORDS = 256 * (512 if LANES == 16 else 192)
BLOCK_ROWS = 8 * TILE_ROWS  # of the left side: whole cache lines, if it is transposed
WORK_WORDS = BLOCK_WORDS + (BLOCK_DEPTH + LANES) * BLOCK_ROWS
MULTIPLY_ADDS_A_VALUE = 64  # in the time that other kernels spend on one
FEW = 32  # with fewer rows, or less depth, the time goes on memory and falls no further
ZEROS = Device().zeros(1, PANEL)

PER_WORD = 1  # each compiled copy of a kernel gets its own


def per_word() -> int:
    """How many values share a word in this step's products."""
    return 2 if HAS_BFLOAT16 and context.current().precision == "bfloat16" else 1


def _multiply_packed(a: int, a_row: int, packed: int, c: int, c_row: int, rows: int, columns: int, depth: int) -> None:
    """c = a @ packed, in words, for the few rows of a time step. Each panel is used up while the next is fetched."""
    panel_size, tiles = depth * PANEL_BYTES, (rows + TILE_ROWS - 1) // TILE_ROWS
    stride = min(CACHE_LINE, PANEL_BYTES // max(tiles, 1))
    for column in range(0, columns, PANEL):
        panel, width = packed + column // PANEL * panel_size, min(PANEL, columns - column)
        for tile in range(tiles):
            row = tile * TILE_ROWS
            left, result = a + row * a_row, c + row * c_row + column * FLOAT_BYTES
            height, upcoming = min(TILE_ROWS, rows - row), panel + panel_size + tile * depth * stride
            operands = depth, left, a_row, FLOAT_BYTES, panel
            results = np.int64(ZEROS.ctypes.data), 0, result, c_row
            multiply_tile((PER_WORD, height, width, *operands, *results, upcoming, stride))


def _multiply(address: int) -> None:
    """c = start + a @ b, where `start` has c's shape, or one row, or none."""
    a, b, start, c, work = ARGUMENTS(address)
    (rows, depth), columns = a.shape, b.shape[1]
    a_row, a_column = a.strides
    b_row, b_column = b.strides
    c_row = c.strides[0]
    a_data, b_data, c_data = np.int64(a.ctypes.data), np.int64(b.ctypes.data), np.int64(c.ctypes.data)
    packed = np.int64(work.ctypes.data)
    copy, zeros = packed + BLOCK_WORDS * FLOAT_BYTES, np.int64(ZEROS.ctypes.data)
    blocks, unit = (depth - 1) // (PER_WORD * BLOCK_DEPTH) + 1, PER_WORD * LANES
    block_depth = ((depth - 1) // (blocks * unit) + 1) * unit
    block_width = PER_WORD * BLOCK_WORDS // block_depth // PANEL * PANEL
    for first in range(0, columns, block_width):
        last = min(columns, first + block_width)
        for k in range(0, depth, block_depth):
            deep = min(block_depth, depth - k)
            words = (deep + PER_WORD - 1) // PER_WORD
            pack_right(PER_WORD, b_data + k * b_row + first * b_column, b_row, b_column, deep, last - first, packed)
            addend, addend_row, addend_column = c_data, c_row, FLOAT_BYTES
            if k == 0 and len(start):
                addend, addend_row = np.int64(start.ctypes.data), start.strides[0] if len(start) > 1 else 0
            elif k == 0:
                addend, addend_row, addend_column = zeros, 0, 0
            for top in range(0, rows, BLOCK_ROWS):
                bottom, source = min(rows, top + BLOCK_ROWS), a_data + top * a_row + k * a_column
                left, tile, left_row, left_column = pack_left(
                    PER_WORD, source, a_row, a_column, bottom - top, deep, copy
                )
                for row in range(top, bottom, TILE_ROWS):
                    for column in range(first, last, PANEL):
                        shape = min(TILE_ROWS, rows - row), min(PANEL, last - column), words
                        operands = left, left_row, left_column, packed + (column - first) * words * FLOAT_BYTES
                        before = addend + row * addend_row + column * addend_column, addend_row
                        after = c_data + row * c_row + column * FLOAT_BYTES, c_row
                        multiply_tile((PER_WORD, *shape, *operands, *before, *after, left, 0))
                    left += tile


def _pack_whole(address: int) -> None:
    b, packed = ARGUMENTS(address)
    source, target = np.int64(b.ctypes.data), np.int64(packed.ctypes.data)
    pack_right(PER_WORD, source, b.strides[0], b.strides[1], b.shape[0], b.shape[1], target)


def multiply(a: Matrix, b: Matrix, start: Matrix | None, c: Matrix) -> None:
    """c = start + a @ b. The caller has checked the shapes, and that the rows of `start` and `c` are contiguous."""
    kernel, (rows, depth), columns = _multiply_kernel(per_word()), a.shape, b.shape[1]
    a, b = _packable(a), _packable(b)
    addend = c[:0] if start is None else start

    def part(rows: slice, columns: slice) -> None:
        added = addend[rows, columns] if len(addend) > 1 else addend[:, columns]
        kernel(a[rows], b[:, columns], added, c[rows, columns], scratch().matrix("product", 1, WORK_WORDS))

    count, every = threads.worth(max(rows, FEW) * max(depth, FEW) * columns // MULTIPLY_ADDS_A_VALUE), slice(None)
    if count == 1:
        part(every, every)
    elif columns >= PANEL * count:
        threads.parallel_map(lambda own: part(every, own), threads.cut(columns, count, PANEL))
    else:
        threads.parallel_map(lambda own: part(own, every), threads.cut(rows, count, TILE_ROWS))


def pack(weights: Matrix, packed: Matrix | None, per_word: int = 1) -> Matrix:
    """`weights` in the order that the time loop reads them, reusing an earlier result's memory."""
    kernel, weights, columns = _pack_kernel(per_word), _packable(weights), weights.shape[1]
    words = -(-len(weights) // per_word)
    size = words * -(-columns // PANEL) * PANEL
    if packed is None or packed.size != size:
        packed = Device().zeros(1, size)
    parts = threads.cut(columns, threads.worth(weights.size // 2), PANEL)
    threads.parallel_map(lambda own: kernel(weights[:, own], packed[:, own.start * words :]), parts)
    return packed


def _packable(matrix: Matrix) -> Matrix:
    return matrix if FLOAT_BYTES in matrix.strides else matrix.copy()


@cache
def step_product(per_word: int) -> Any:
    return compile_callback(_multiply_packed, types.void(*[types.int64] * 8), str(per_word), PER_WORD=per_word)


@cache
def _multiply_kernel(per_word: int) -> Kernel:
    return Kernel(_multiply, *[MATRIX] * 5, variant=str(per_word), PER_WORD=per_word)


@cache
def _pack_kernel(per_word: int) -> Kernel:
    return Kernel(_pack_whole, MATRIX, MATRIX, variant=str(per_word), PER_WORD=per_word)
