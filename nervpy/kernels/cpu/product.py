"""The float32 matrix product.

It is not BLAS's because the time loop needs weights that are packed once for all steps, and because BLAS's own
threads would fight with the shards'. A row's result also does not depend on the rows beside it.
"""

import threading
from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.devices.device import CACHE_LINE, Device, Matrix
from nervpy.kernels.cpu.compiler import compile_callback, compile_kernel, helper
from nervpy.kernels.cpu.handoff import await_python, leave_python
from nervpy.kernels.cpu.simd import FLOAT_BYTES, LANES
from nervpy.kernels.cpu.tiles import (
    PANEL,
    PANEL_BYTES,
    TILE_ROWS,
    clear_panel_row,
    copy_panel_row,
    copy_tile_column,
    copy_value,
    multiply_tile,
    transpose_square,
)
from nervpy.parallel import threads

# A block of the right side is packed at a time. It must stay in the second-level cache.
BLOCK_DEPTH = 256
BLOCK_VALUES = 256 * (512 if LANES == 16 else 192)
THREADED_FROM = 2**24  # multiply-adds; below this, waking a thread costs more than it saves
FEW = 32  # with fewer rows, or less depth, the time goes on memory and falls no further
ZEROS = Device().zeros(1, PANEL)

MATRIX = types.Array(types.float32, 2, "A", readonly=True)


@helper
def _pack(b: int, b_row: int, b_column: int, depth: int, columns: int, packed: int) -> None:
    panel_size = depth * PANEL_BYTES
    whole = columns // PANEL if FLOAT_BYTES in (b_row, b_column) else 0
    squares = 0 if b_column == FLOAT_BYTES else depth // LANES * LANES
    if b_column == FLOAT_BYTES:
        for k in range(depth):
            for panel in range(whole):
                copy_panel_row((b + k * b_row + panel * PANEL_BYTES, packed + panel * panel_size + k * PANEL_BYTES))
    else:
        for column in range(0, whole * PANEL, LANES):
            target = packed + column // PANEL * panel_size + column % PANEL * FLOAT_BYTES
            for k in range(0, squares, LANES):
                transpose_square((b + column * b_column + k * b_row, b_column, target + k * PANEL_BYTES))
    for panel in range(whole if b_column == FLOAT_BYTES else 0, (columns + PANEL - 1) // PANEL):
        for k in range(squares if panel < whole else 0, depth):
            target = packed + panel * panel_size + k * PANEL_BYTES
            clear_panel_row((target,))
            for j in range(min(PANEL, columns - panel * PANEL)):
                copy_value((b + k * b_row + (panel * PANEL + j) * b_column, target + j * FLOAT_BYTES))


def _multiply_packed(a: int, a_row: int, packed: int, c: int, c_row: int, rows: int, columns: int, depth: int) -> None:
    """c = a @ packed, for the few rows of one time step. Each panel is used up while the next is fetched."""
    panel_size, tiles = depth * PANEL_BYTES, (rows + TILE_ROWS - 1) // TILE_ROWS
    stride = min(CACHE_LINE, PANEL_BYTES // max(tiles, 1))
    for column in range(0, columns, PANEL):
        panel, width = packed + column // PANEL * panel_size, min(PANEL, columns - column)
        for tile in range(tiles):
            row = tile * TILE_ROWS
            left, result = a + row * a_row, c + row * c_row + column * FLOAT_BYTES
            height, upcoming = min(TILE_ROWS, rows - row), panel + panel_size + tile * depth * stride
            zeros = np.int64(ZEROS.ctypes.data)
            multiply_tile(
                (height, width, depth, left, a_row, FLOAT_BYTES, panel, zeros, 0, result, c_row, upcoming, stride)
            )


def _multiply(a: Matrix, b: Matrix, start: Matrix, c: Matrix, work: Matrix, handoff: int) -> None:
    """c = start + a @ b, where `start` has c's shape, or one row, or none."""
    leave_python(handoff)
    (rows, depth), columns = a.shape, b.shape[1]
    a_row, a_column = a.strides
    b_row, b_column = b.strides
    c_row = c.strides[0]
    a_data, b_data, c_data = np.int64(a.ctypes.data), np.int64(b.ctypes.data), np.int64(c.ctypes.data)
    packed = np.int64(work.ctypes.data)
    tile_copy, zeros = packed + BLOCK_VALUES * FLOAT_BYTES, np.int64(ZEROS.ctypes.data)
    blocks = (depth + BLOCK_DEPTH - 1) // BLOCK_DEPTH
    block_depth = ((depth + blocks - 1) // blocks + LANES - 1) // LANES * LANES
    block_width = BLOCK_VALUES // block_depth // PANEL * PANEL
    for first in range(0, columns, block_width):
        last = min(columns, first + block_width)
        for k in range(0, depth, block_depth):
            deep = min(block_depth, depth - k)
            _pack(b_data + k * b_row + first * b_column, b_row, b_column, deep, last - first, packed)
            addend, addend_row, addend_column = c_data, c_row, FLOAT_BYTES
            if k == 0 and len(start):
                addend, addend_row = np.int64(start.ctypes.data), start.strides[0] if len(start) > 1 else 0
            elif k == 0:
                addend, addend_row, addend_column = zeros, 0, 0
            for row in range(0, rows, TILE_ROWS):
                height = min(TILE_ROWS, rows - row)
                left, left_row, left_column = a_data + row * a_row + k * a_column, a_row, a_column
                if a_row == FLOAT_BYTES and height == TILE_ROWS:
                    # Walking down a transposed matrix would keep hitting the same few cache sets.
                    for i in range(deep):
                        copy_tile_column((left + i * a_column, tile_copy + i * TILE_ROWS * FLOAT_BYTES))
                    left, left_column = tile_copy, TILE_ROWS * FLOAT_BYTES
                for column in range(first, last, PANEL):
                    multiply_tile(
                        (
                            height,
                            min(PANEL, last - column),
                            deep,
                            left,
                            left_row,
                            left_column,
                            packed + (column - first) // PANEL * deep * PANEL_BYTES,
                            addend + row * addend_row + column * addend_column,
                            addend_row,
                            c_data + row * c_row + column * FLOAT_BYTES,
                            c_row,
                            left,
                            0,
                        )
                    )
    await_python(handoff)


def _pack_whole(b: Matrix, packed: Matrix, handoff: int) -> None:
    leave_python(handoff)
    _pack(np.int64(b.ctypes.data), b.strides[0], b.strides[1], b.shape[0], b.shape[1], np.int64(packed.ctypes.data))
    await_python(handoff)


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.memory = Device().zeros(1, BLOCK_VALUES + BLOCK_DEPTH * TILE_ROWS)


_workspace = _Workspace()


def multiply(a: Matrix, b: Matrix, start: Matrix | None, c: Matrix) -> None:
    """c = start + a @ b. The caller has checked the shapes, and that the rows of `start` and `c` are contiguous."""
    kernel, (rows, depth), columns = _multiply_kernel(), a.shape, b.shape[1]
    addend = c[:0] if start is None else start
    if max(rows, FEW) * max(depth, FEW) * columns < THREADED_FROM or threads.available() == 1:
        kernel(a, b, addend, c, _workspace.memory, threads.IN_PYTHON_ADDRESS)
    elif columns >= PANEL * threads.available():
        parts = threads.cut(columns, threads.available(), PANEL)
        threads.parallel_map(
            lambda p: kernel(a, b[:, p], addend[:, p], c[:, p], _workspace.memory, threads.IN_PYTHON_ADDRESS), parts
        )
    else:
        parts = threads.cut(rows, threads.available(), TILE_ROWS)
        threads.parallel_map(
            lambda p: kernel(
                a[p], b, addend[p] if len(addend) > 1 else addend, c[p], _workspace.memory, threads.IN_PYTHON_ADDRESS
            ),
            parts,
        )


def pack(weights: Matrix, packed: Matrix | None) -> Matrix:
    """`weights` in the order that the time loop reads them, reusing an earlier result's memory."""
    if packed is None:
        packed = Device().zeros(1, len(weights) * -(-weights.shape[1] // PANEL) * PANEL)
    kernel, (depth, columns) = _pack_kernel(), weights.shape
    if FEW * weights.size < THREADED_FROM:
        kernel(weights, packed, threads.IN_PYTHON_ADDRESS)
    else:
        threads.parallel_map(
            lambda p: kernel(weights[:, p], packed[:, p.start * depth :], threads.IN_PYTHON_ADDRESS),
            threads.cut(columns, threads.available(), PANEL),
        )
    return packed


@cache
def step_product() -> Any:
    return compile_callback(_multiply_packed, types.void(*[types.int64] * 8))


@cache
def _multiply_kernel() -> Any:
    return compile_kernel(_multiply, types.void(*[MATRIX] * 5, types.int64))


@cache
def _pack_kernel() -> Any:
    return compile_kernel(_pack_whole, types.void(MATRIX, MATRIX, types.int64))
