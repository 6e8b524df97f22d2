"""The fixed-point arithmetic of LiteRT's integer LSTM, bit for bit. Every value is an int64; `>>` floors."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel, helper, inlined

SIGMOID = -1  # in place of tanh's number of integer bits
TABLE_ZERO = 1 << 15  # the place of the input 0 in a table
EXP_FACTORS = (25520, 19875, 12055, 4435, 600, 11, 0)  # exp(-2**t) for t = -2...4, in 15 fractional bits


@inlined
def saturate(value: int, bits: int) -> int:
    return min(max(value, -(1 << (bits - 1))), (1 << (bits - 1)) - 1)


@inlined
def shift_rounding(value: int, places: int) -> int:
    """value / 2**places, with ties away from zero."""
    return (value + ((1 << places) >> 1) - ((value < 0) & (places > 0))) >> places


@inlined
def multiply16(a: int, b: int) -> Any:
    return saturate((a * b + (1 << 14)) >> 15, 16)


@inlined
def multiply32(a: int, b: int) -> Any:
    return saturate((a * b + (1 << 30)) >> 31, 32)


@inlined
def rescale(value: int, mantissa: int, exponent: int) -> Any:
    """value * mantissa * 2**(exponent - 31). It rounds twice, as LiteRT does."""
    return shift_rounding(multiply32(value << max(exponent, 0), mantissa), max(-exponent, 0))


@inlined
def divide(a: int, b: int) -> int:
    """Towards zero."""
    return a // b if a >= 0 else -(-a // b)


@helper
def _exp_negative(a: int, integer_bits: int) -> int:
    """exp(a) for a <= 0: a polynomial over the last quarter, times a factor for each higher bit."""
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last = (a & (quarter - 1)) - quarter
    u = saturate(last << integer_bits, 16) + 4096
    u2 = multiply16(u, u)
    higher = shift_rounding(multiply16(shift_rounding(multiply16(u2, u2), 2) + multiply16(u2, u), 10923) + u2, 1)
    y = saturate(28918 + multiply16(28918, u + higher), 16)
    for t in range(-2, min(integer_bits - 1, 4) + 1):
        if ((last - a) >> (fraction_bits + t)) & 1:
            y = multiply16(y, EXP_FACTORS[t + 2])
    if integer_bits > 5 and a < -(32 << fraction_bits):
        return 0
    return 32767 if a == 0 else int(y)


@helper
def _reciprocal(y: int) -> int:
    """2 / (1 + y) in 13 fractional bits, by three Newton steps."""
    half = (y + 32768) >> 1
    v = 23130 + multiply16(half, -15420)
    for _ in range(3):
        v += saturate(4 * multiply16(v, 8192 - multiply16(half, v)), 16)
    return int(v)


def _fill_table(table: Matrix, integer_bits: int) -> None:
    for place in range(len(table)):
        a = place - TABLE_ZERO
        if integer_bits == SIGMOID:
            p = saturate(2 * _reciprocal(_exp_negative(-abs(a), 3)), 16)
            table[place] = p if a > 0 else 16384 if a == 0 else 32767 - p
        else:
            table[place] = np.sign(a) * saturate(4 * (_reciprocal(_exp_negative(-abs(a), integer_bits + 1)) - 8192), 16)


@cache
def activation_table(integer_bits: int) -> Matrix:
    """tanh of every int16 with so many integer bits, or SIGMOID of those with 3, in 15 fractional bits."""
    table = np.empty(2 * TABLE_ZERO, np.int16)
    _table_kernel()(table, integer_bits)
    return table


@cache
def _table_kernel() -> Any:
    return compile_kernel(_fill_table, types.void(types.int16[::1], types.int64))


@helper
def inverse_sqrt(value: int) -> tuple[int, int]:
    """As a mantissa and an exponent for `rescale`."""
    if value <= 1:
        return (1 << 31) - 1, 0
    shift = 11
    while value >= 1 << 29:
        value, shift = value >> 2, shift + 1
    while value < 1 << 27:
        value, shift = value << 2, shift - 1
    half, y = shift_rounding(value >> 1, 1), 1 << 28
    for _ in range(5):
        cube = saturate(64 * multiply32(multiply32(y, y), y), 32)
        y = saturate(8 * (multiply32(3 << 27, y) - multiply32(half, cube)), 32)
    mantissa = multiply32(y, 1518500250)
    return (mantissa << -shift, 0) if shift < 0 else (mantissa, -shift)


@helper
def layer_norm(a: Matrix, gain: Matrix, bias: Matrix, mantissa: int, exponent: int, least_variance: int) -> None:
    """Normalise a row of int16 values in place, to the scale 2**-12."""
    size, total, squares = len(a), 0, 0
    for j in range(size):
        total += a[j]
        squares += np.int64(a[j]) * a[j]
    mean = divide(1024 * total, size)
    variance = divide(squares * ((1 << 20) // size) - mean * mean, 1 << 20)  # inexact, and LiteRT's
    root_mantissa, root_exponent = inverse_sqrt(variance if variance >= 1 else least_variance)
    for j in range(size):
        scaled = rescale(1024 * a[j] - mean, root_mantissa, root_exponent) * gain[j] + bias[j]
        a[j] = saturate(rescale(shift_rounding(scaled, 10), mantissa, exponent + 12), 16)
