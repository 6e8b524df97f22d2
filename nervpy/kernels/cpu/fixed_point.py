"""The arithmetic of `program/integer/lstm.py`, for its kernel. Every value is an int64; `>>` floors."""

from typing import Any

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import helper, inlined


@inlined
def saturate(value: int, bits: int) -> int:
    return min(max(value, -(1 << (bits - 1))), (1 << (bits - 1)) - 1)


@inlined
def shift_rounding(value: int, places: int) -> int:
    """value / 2**places, with ties away from zero."""
    return (value + ((1 << places) >> 1) - ((value < 0) & (places > 0))) >> places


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
