"""LiteRT's integer LSTM, bit for bit. This is its definition, and `kernels/cpu/integer_lstm.py` is held to it."""

from functools import cache

import numpy as np

from nervpy.program.description import Description
from nervpy.program.functions import row_sum, where
from nervpy.program.grid import WHOLE, Grid
from nervpy.program.integer.fixed_point import (
    clamp,
    gathered,
    high_multiply,
    multiplier,
    product,
    rescaled,
    saturated,
    scaled_down,
    whole,
)
from nervpy.program.integer.lstm_tensors import Tensors
from nervpy.program.program import converted
from nervpy.program.values import Operand, Value, as_value, elementwise, node, split

TABLE_ZERO = 1 << 15  # the place of the input 0 in a table
EXP_FACTORS = (25520, 19875, 12055, 4435, 600, 11, 0)  # exp(-2**t) for t = -2...4, in 15 fractional bits
LONG = Grid(1.0, 0, 64)


def lstm_operation(model: Tensors, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
    """The new h and c. `lstm_cell` is the second result of an `lstm`."""
    new_h = node("lstm", (x, h, c), h.width, model, h.grid)
    return new_h, node("lstm_cell", (new_h,), c.width, None, c.grid)


def describe_lstm(d: Description, model: Tensors, x: Value) -> Value:
    cells, outputs = model["r_f"].shape
    h, c = d.state(outputs, model.zero_point("h"), model.grid("h")), d.state(cells, 0, model.grid("c"))
    new_h, new_c = lstm_operation(model, converted(x, model.grid("x")), h, c)
    d.carry(c, new_c)
    return d.carry(h, new_h)


def lstm_arithmetic(model: Tensors, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
    def gate_products(kind: str, operand: Value, zero_point: int, bias: np.ndarray | int) -> Value:
        factors = np.repeat([model.product_multiplier(f"{kind}_{k}") for k in model.gates], c.width, 0)
        return rescaled(product("affine", operand, model.stacked(kind).T, bias, zero_point), *factors.T)

    from_x = gate_products("w", x, model.zero_point("x"), 0 if model.has_norm else model.stacked("b"))
    from_h = gate_products("r", h, model.zero_point("h"), 0)
    sums = dict(zip(model.gates, split(_int16(_int16(from_x) + from_h), len(model.gates))))

    def gate(name: str, c: Value) -> Value:
        a = sums[name]
        if f"p_{name}" in model.named:
            a = _int16(a + rescaled(whole(model[f"p_{name}"]) * c, *model.peephole_multiplier(name)))
        if model.has_norm:
            a = _layer_norm(model, name, a)
        return gathered(tanh_table(3) if name == "g" else sigmoid_table(), a, TABLE_ZERO)

    f = gate("f", c)
    added = (gate("i", c) if "i" in model.gates else 32767 - f) * gate("g", c)
    c = saturated(_divided(f * c, 15) + _divided(added, 30 + model.cell_exponent), model.grid("c"), model.cell_limits)
    m = gate("o", c) * gathered(tanh_table(15 + model.cell_exponent), c, TABLE_ZERO)
    m = saturated(rescaled(m, *model.hidden_multiplier()) + model.zero_point("m"), model.grid("m"))
    if not model.has_projection:
        return m, c
    projected = product("affine", m, model["w_p"].T, model.named.get("b_p", 0), model.zero_point("m"))
    h = rescaled(projected, *model.product_multiplier("w_p")) + model.zero_point("h")
    return saturated(h, model.grid("h"), model.output_limits), c


def _layer_norm(model: Tensors, gate: str, a: Value) -> Value:
    """To the scale 2**-12. The variance is inexact, as LiteRT's is."""
    long = a * as_value(1, LONG)
    mean = _towards_zero(1024 * row_sum(long), a.width)
    variance = _towards_zero(row_sum(long * long) * ((1 << 20) // a.width) - mean * mean, 1 << 20)
    root, places = _inverse_sqrt(where(variance < 1, model.least_variance(gate), variance))
    standardized = scaled_down(1024 * a - mean, root, places)
    scaled = _divided(standardized * whole(model[f"ln_{gate}"]) + whole(model[f"b_{gate}"]), 10)
    mantissa, exponent = multiplier(model.scale(f"ln_{gate}"))
    return saturated(rescaled(scaled, mantissa, exponent + 12), WHOLE, (-32768, 32767))


def _inverse_sqrt(given: Value) -> tuple[Value, Value]:
    """As a mantissa, and the places to shift right by."""
    is_large = as_value(given > (1 << 29) - 1)
    value, places = given >> 2 * is_large, 11 + is_large
    for pairs in (8, 4, 2, 1):
        step = where(value < 1 << 29 - 2 * pairs, pairs, 0)
        value, places = value << 2 * step, places - step
    half, y = _divided(value >> 1, 1), as_value(1 << 28, LONG)
    for _ in range(5):
        cube = _int32(64 * high_multiply(high_multiply(y, y), y))
        y = _int32(8 * (high_multiply(3 << 27, y) - high_multiply(half, cube)))
    mantissa = high_multiply(y, 1518500250) << elementwise("maximum", -places, 0)
    return where(given < 2, (1 << 31) - 1, mantissa), where(given < 2, 0, elementwise("maximum", places, 0))


@cache
def sigmoid_table() -> Value:
    """Of every int16 with 3 integer bits, in 15 fractional bits."""
    a = _every_int16()
    p = _int16(2 * _reciprocal(_exp_negative(-abs(a), 3)))
    return where(a > 0, p, where(a < 0, 32767 - p, 16384))


@cache
def tanh_table(integer_bits: int) -> Value:
    a = _every_int16()
    size = _int16(4 * (_reciprocal(_exp_negative(-abs(a), integer_bits + 1)) - 8192))
    return where(a > 0, size, where(a < 0, -size, 0))


def _every_int16() -> Value:
    return node("column", (), 2 * TABLE_ZERO, None, WHOLE) - TABLE_ZERO


def _exp_negative(a: Value, integer_bits: int) -> Value:
    """exp(a) for a <= 0: a polynomial over the last quarter, times a factor for each higher bit."""
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last = (a & (quarter - 1)) - quarter
    u = _int16(last << integer_bits) + 4096
    u2 = _multiply16(u, u)
    higher = _divided(_multiply16(_divided(_multiply16(u2, u2), 2) + _multiply16(u2, u), 10923) + u2, 1)
    y = _int16(28918 + _multiply16(u + higher, 28918))
    for t in range(-2, min(integer_bits - 1, 4) + 1):
        y = where(((last - a) >> (fraction_bits + t)) & 1, _multiply16(y, EXP_FACTORS[t + 2]), y)
    if integer_bits > 5:
        y = where(a < -(32 << fraction_bits), 0, y)
    return where(a < 0, y, 32767)


def _reciprocal(y: Value) -> Value:
    """2 / (1 + y) in 13 fractional bits, by three Newton steps."""
    half = (y + 32768) >> 1
    v = 23130 + _multiply16(half, -15420)
    for _ in range(3):
        v = v + _int16(4 * _multiply16(v, 8192 - _multiply16(half, v)))
    return v


def _multiply16(a: Value, b: Operand) -> Value:
    return _int16((a * b + (1 << 14)) >> 15)


def _divided(x: Value, places: int) -> Value:
    """By 2**places, with ties away from zero."""
    return elementwise("round_right", x - (x < 0), places)


def _towards_zero(a: Value, b: int) -> Value:
    return where(a < 0, -(-a // b), a // b)


def _int16(x: Value) -> Value:
    return clamp(x, -32768, 32767)


def _int32(x: Value) -> Value:
    return clamp(x, -(1 << 31), (1 << 31) - 1)
