"""The time loop of the integer LSTM."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel, inlined
from nervpy.kernels.cpu.fixed_point import layer_norm, rescale, saturate, shift_rounding
from nervpy.kernels.cpu.integer_product import OPERAND, PANEL, multiply
from nervpy.program.integer.lstm import TABLE_ZERO

INPUT, RECURRENT, PEEPHOLE, NORM = range(4)


class Cell(NamedTuple):
    """All that the loop needs. Gates are i, f, g, o, or f, g, o with CIFG; an absent tensor has no rows."""

    w: Matrix  # packed
    r: Matrix
    w_p: Matrix
    bias: Matrix  # [gate, cell]
    peephole: Matrix
    gain: Matrix
    b_p: Matrix
    multipliers: Matrix  # [gate, INPUT...NORM, (mantissa, exponent)]
    least_variance: Matrix  # [gate]
    sigmoid: Matrix
    tanh_gate: Matrix
    tanh_cell: Matrix
    hidden_multiplier: tuple[int, int]
    projection_multiplier: tuple[int, int]
    z_x: int
    z_h: int
    z_m: int
    cell_exponent: int
    cell_limits: tuple[int, int]
    output_limits: tuple[int, int]


@inlined
def _gate(cell: Cell, k: int, from_x: Matrix, from_h: Matrix, c: Matrix, table: Matrix, out: Matrix) -> None:
    size, bias, factors, is_normalized = len(c), cell.bias[k], cell.multipliers[k], len(cell.gain) > 0
    x, h, bias_share = from_x[k * size :], from_h[k * size :], 0 if is_normalized else 1
    x_mantissa = factors[INPUT, 0]
    x_exponent = factors[INPUT, 1]
    h_mantissa = factors[RECURRENT, 0]
    h_exponent = factors[RECURRENT, 1]
    for j in range(size):
        a = saturate(rescale(x[j] + bias_share * bias[j], x_mantissa, x_exponent), 16)
        out[j] = saturate(a + rescale(np.int64(h[j]), h_mantissa, h_exponent), 16)
    if len(cell.peephole) and factors[PEEPHOLE, 0]:
        peephole, mantissa, exponent = cell.peephole[k], factors[PEEPHOLE, 0], factors[PEEPHOLE, 1]
        for j in range(size):
            out[j] = saturate(out[j] + rescale(np.int64(peephole[j]) * c[j], mantissa, exponent), 16)
    if is_normalized:
        layer_norm(out, cell.gain[k], bias, factors[NORM, 0], factors[NORM, 1], cell.least_variance[k])
    for j in range(size):
        out[j] = table[np.uint16(out[j] + TABLE_ZERO)]


class Scratch(NamedTuple):
    from_x: Matrix
    from_h: Matrix
    operands: Matrix
    gates: Matrix
    m: Matrix

    @staticmethod
    def of(cell: Cell) -> "Scratch":
        size, longest = cell.bias.shape[1], max(cell.w.shape[1], cell.r.shape[1], cell.w_p.shape[1])
        sums = np.zeros((2, max(len(cell.w), len(cell.w_p)) * PANEL), np.int32)
        return Scratch(
            sums[0],
            sums[1],
            np.zeros(longest // PANEL, OPERAND),
            np.zeros((4, size), np.int16),
            np.zeros(size, np.int8),
        )


@inlined
def run_cell(cell: Cell, scratch: Scratch, x: Matrix, h: Matrix, c: Matrix, y: Matrix) -> None:
    """Fill y from x, and leave the final state in h and c."""
    (gates, size), (from_x, from_h, operands, values, m) = cell.bias.shape, scratch
    i, f, g, o = values[0], values[1], values[2], values[3]
    for t in range(len(x)):
        for stream in range(x.shape[1]):
            state, output = c[stream], h[stream]
            multiply(from_x, cell.w, x[t, stream], cell.z_x, operands)
            multiply(from_h, cell.r, output, cell.z_h, operands)
            _gate(cell, gates - 3, from_x, from_h, state, cell.sigmoid, f)
            _gate(cell, gates - 2, from_x, from_h, state, cell.tanh_gate, g)
            if gates == 4:
                _gate(cell, 0, from_x, from_h, state, cell.sigmoid, i)
            else:
                for j in range(size):
                    i[j] = 32767 - f[j]
            for j in range(size):
                kept = shift_rounding(np.int64(f[j]) * state[j], 15)
                added = shift_rounding(np.int64(i[j]) * g[j], 30 + cell.cell_exponent)
                state[j] = min(max(kept + added, cell.cell_limits[0]), cell.cell_limits[1])
            _gate(cell, gates - 1, from_x, from_h, state, cell.sigmoid, o)
            for j in range(size):
                g[j] = cell.tanh_cell[np.uint16(state[j] + TABLE_ZERO)]
            for j in range(size):
                hidden = rescale(np.int64(o[j]) * g[j], cell.hidden_multiplier[0], cell.hidden_multiplier[1])
                m[j] = saturate(hidden + cell.z_m, 8)
            _project(cell, m, output, from_h, operands)
            for j in range(len(output)):
                y[t, stream, j] = output[j]


@inlined
def _project(cell: Cell, m: Matrix, h: Matrix, sums: Matrix, operands: Matrix) -> None:
    if not len(cell.w_p):
        for j in range(len(h)):
            h[j] = m[j]
        return
    multiply(sums, cell.w_p, m, cell.z_m, operands)
    for j in range(len(h)):
        value = rescale(np.int64(sums[j]) + cell.b_p[j], cell.projection_multiplier[0], cell.projection_multiplier[1])
        h[j] = min(max(value + cell.z_h, cell.output_limits[0]), cell.output_limits[1])


def _run(cell: Cell, scratch: Scratch, x: Matrix, h: Matrix, c: Matrix, y: Matrix) -> None:
    run_cell(cell, scratch, x, h, c, y)


def kernel_for(cell: Cell) -> Any:
    return _kernel(typeof(cell), typeof(Scratch.of(cell)))


@cache
def _kernel(cell: Any, scratch: Any) -> Any:
    frames = types.int8[:, :, ::1]
    return compile_kernel(_run, types.void(cell, scratch, frames, types.int8[:, ::1], types.int16[:, ::1], frames))
