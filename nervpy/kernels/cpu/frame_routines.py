"""A stream's routines for what traced arithmetic cannot say. Each turns the float32 row x into the row y."""

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import inlined
from nervpy.kernels.cpu.integer_lstm import Cell, Scratch, run_cell
from nervpy.kernels.cpu.integer_rows import Affine, affine_row
from nervpy.kernels.cpu.routine import ARGUMENTS, Routine
from nervpy.program.grid import Grid


class Lookup(Routine):
    """Native code cannot raise, so it counts the numbers that name no row."""

    def __init__(self, x: Matrix, y: Matrix, table: Matrix) -> None:
        self.bad_numbers = np.zeros(1, np.int64)
        super().__init__(_lookup, x[0], y[0], table, self.bad_numbers)


def depthwise(x: Matrix, y: Matrix, weights: Matrix, bias: Matrix | None) -> Routine:
    """x holds a frame for each row of `weights`."""
    return Routine(
        _depthwise, x.reshape(weights.shape), y[0], weights, np.zeros_like(y[0]) if bias is None else bias[0]
    )


def integer_lstm(x: Matrix, y: Matrix, grids: tuple[Grid, Grid], cell: Cell, state: tuple[Matrix, Matrix]) -> Routine:
    return Routine(_integer_lstm, *_ends(x, y, grids), cell, Scratch.of(cell), *state)


def integer_affine(x: Matrix, y: Matrix, grids: tuple[Grid, Grid], affine: Affine) -> Routine:
    return Routine(_integer_affine, *_ends(x, y, grids), affine, *affine.scratch(x.size))


def integer_table(x: Matrix, y: Matrix, grids: tuple[Grid, Grid], table: Matrix) -> Routine:
    return Routine(_integer_table, *_ends(x, y, grids), table)


def integer_mean(x: Matrix, y: Matrix, grids: tuple[Grid, Grid]) -> Routine:
    return Routine(_integer_mean, *_ends(x, y, grids), np.zeros(x.size, np.int64), np.zeros(1, np.int64))


End = tuple[Matrix, Matrix, float, int]  # a row's values, its integers, and their grid


def _ends(x: Matrix, y: Matrix, grids: tuple[Grid, Grid]) -> list[End]:
    return [(row[0], np.zeros((1, *row.shape), np.int8), float(k.scale), k.zero_point) for row, k in zip((x, y), grids)]


@inlined
def _to_integers(end: End) -> None:
    """As `Grid.integers` does."""
    values, integers, scale, zero = end[0], end[1][0, 0], np.float32(end[2]), np.float32(end[3])
    for j in range(len(values)):
        integers[j] = min(max(np.rint(values[j] / scale) + zero, np.float32(-128)), np.float32(127))


@inlined
def _to_values(end: End) -> None:
    values, integers, scale, zero = end[0], end[1][0, 0], np.float32(end[2]), np.float32(end[3])
    for j in range(len(values)):
        values[j] = (np.float32(integers[j]) - zero) * scale


def _lookup(address: int) -> None:
    x, y, table, bad_numbers = ARGUMENTS(address)
    is_class = 0 <= x[0] < len(table) and x[0] == int(x[0])
    bad_numbers[0] += not is_class
    for j in range(len(y)):
        y[j] = table[int(x[0]), j] if is_class else np.nan


def _depthwise(address: int) -> None:
    x, y, weights, bias = ARGUMENTS(address)
    for j in range(len(y)):
        y[j] = bias[j]
    for k in range(len(weights)):
        for j in range(len(y)):
            y[j] += x[k, j] * weights[k, j]


def _integer_lstm(address: int) -> None:
    x, y, cell, scratch, h, c = ARGUMENTS(address)
    _to_integers(x)
    run_cell(cell, scratch, x[1], h, c, y[1])
    _to_values(y)


def _integer_affine(address: int) -> None:
    x, y, affine, sums, operands = ARGUMENTS(address)
    _to_integers(x)
    affine_row(y[1][0, 0], x[1][0, 0], affine, sums, operands)
    _to_values(y)


def _integer_table(address: int) -> None:
    x, y, table = ARGUMENTS(address)
    _to_integers(x)
    for j, integer in enumerate(x[1][0, 0]):
        y[1][0, 0, j] = table[integer + 128]
    _to_values(y)


def _integer_mean(address: int) -> None:
    x, y, sums, count = ARGUMENTS(address)
    count[0] += 1
    _to_integers(x)
    for j, integer in enumerate(x[1][0, 0]):
        sums[j] += integer
        y[1][0, 0, j] = (2 * sums[j] + count[0]) // (2 * count[0])
    _to_values(y)
