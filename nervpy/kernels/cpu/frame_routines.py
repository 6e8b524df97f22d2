"""A stream's routines for the operations that are more than a loop over a row."""

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu import integer_product
from nervpy.kernels.cpu.integer_lstm import Cell, Scratch, run_cell
from nervpy.kernels.cpu.integer_product import multiply
from nervpy.kernels.cpu.routine import ARGUMENTS, Routine, copy


def lookup(x: Matrix, y: Matrix, table: Matrix, bad_numbers: Matrix) -> Routine:
    """Native code cannot raise, so it counts the numbers that name no row."""
    return Routine(_lookup, x, y, table, bad_numbers)


def filtered(x: Matrix, y: Matrix, weights: Matrix) -> Routine:
    return Routine(_filter, x.reshape(weights.shape), y, weights)


def integer_affine(x: Matrix, y: Matrix, packed: Matrix) -> Routine:
    """`y` must have room for whole panels."""
    return Routine(_integer_affine, x, y, packed, np.zeros(len(x) + integer_product.GROUP, integer_product.OPERAND))


def integer_lstm(cell: Cell, x: Matrix, h: Matrix, c: Matrix, new_h: Matrix, new_c: Matrix) -> Routine:
    shapes = ((1, 1, len(x)), np.int8), ((1, len(h)), np.int8), ((1, len(c)), np.int16), ((1, 1, len(h)), np.int8)
    narrow = tuple(np.zeros(*each) for each in shapes)
    return Routine(_integer_lstm, cell, Scratch.of(cell), (x, h, c, new_h, new_c), narrow)


def _lookup(address: int) -> None:
    x, y, table, bad_numbers = ARGUMENTS(address)
    is_class = 0 <= x[0] < len(table) and x[0] == int(x[0])
    bad_numbers[0] += not is_class
    copy(y, table[int(x[0]) if is_class else 0])


def _filter(address: int) -> None:
    x, y, weights = ARGUMENTS(address)
    for j in range(len(y)):
        y[j] = 0
    for k in range(len(weights)):
        for j in range(len(y)):
            y[j] += x[k, j] * weights[k, j]


def _integer_affine(address: int) -> None:
    x, y, packed, operands = ARGUMENTS(address)
    multiply(y, packed, x, 0, operands)


def _integer_lstm(address: int) -> None:
    cell, scratch, (given_x, given_h, given_c, new_h, new_c), (x, h, c, y) = ARGUMENTS(address)
    copy(x[0, 0], given_x)
    copy(h[0], given_h)
    copy(c[0], given_c)
    run_cell(cell, scratch, x, h, c, y)
    copy(new_h, h[0])
    copy(new_c, c[0])
