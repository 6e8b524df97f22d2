"""Fixed-point arithmetic on traced whole numbers. Nothing here overflows 32 bits if its arguments are within 2**30."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nervpy.program.functions import where
from nervpy.program.grid import WHOLE, Array, Grid
from nervpy.program.program import Linear, Tensor, row_value
from nervpy.program.values import Operand, Value, as_value, elementwise, node

type Multiplier = tuple[int, int]  # mantissa * 2**(exponent - 31)
TOP = 30  # bits of magnitude
SEGMENT_BITS = 8  # a table has an entry for every 2**8 of an int16's values: 514 bytes


def multiplier(ratio: float | np.floating[Any]) -> Multiplier:
    fraction, exponent = math.frexp(min(float(ratio), 2.0**128))  # validation refuses what float32 made infinite
    mantissa = math.floor(fraction * 2**31 + 0.5)
    if mantissa == 2**31:
        mantissa, exponent = 2**30, exponent + 1
    return (mantissa, exponent) if exponent >= -31 else (0, 0)


def whole(numbers: Any) -> Value:
    """A number, or one for each column."""
    given = np.asarray(numbers).reshape(-1)
    return as_value(int(given[0]), WHOLE) if (given == given[0]).all() else row_value(given.astype(np.int32), WHOLE)


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    return elementwise("clamp", x, low, high)


def saturated(x: Value, grid: Grid, limits: tuple[int, int] | None = None) -> Value:
    """The number as an integer of the grid."""
    low, high = limits or grid.limits
    return node("clamp", (x, whole(low), whole(high)), x.width, None, grid)


def high_multiply(a: Operand, b: Operand) -> Value:
    """a * b / 2**31, rounded."""
    return elementwise("high_multiply", a, b)


def product(op: str, x: Value, weights: Array, bias: Array | int, zero_point: int) -> Value:
    """An `affine` or a `filter` of x - zero_point, summed exactly."""
    start = bias - zero_point * weights.sum(0, np.int64, keepdims=True)
    return node(op, (x,), weights.shape[1], Linear(Tensor(weights), Tensor(start.astype(np.int32))), WHOLE)


def scaled_down(x: Value, mantissa: Operand, places: Operand) -> Value:
    """`high_multiply`, and then a division by 2**places with ties away from zero."""
    return elementwise("scale_down", x, mantissa, places)


def rescaled(x: Value, mantissas: Any, exponents: Any) -> Value:
    """x times a multiplier, or one for each column. It rounds twice, as LiteRT does."""
    left, right = np.clip(exponents, 0, TOP), np.maximum(np.negative(exponents), 0)
    if left.any():
        x = clamp(x, whole(-(2**TOP >> left)), whole(2**TOP >> left)) << whole(left)
    return scaled_down(x, whole(mantissas), whole(right))


def shifted(x: Value, exponent: int | Value, bits: int = TOP) -> Value:
    """x * 2**exponent, rounded or saturated. `bits` bounds x's magnitude."""
    if isinstance(exponent, Value):
        left, right = clamp(exponent, 0, TOP), clamp(-exponent, 0, TOP)
        return elementwise("round_right", clamp(x, -(2**TOP >> left), 2**TOP >> left) << left, right)
    places = min(abs(exponent), TOP)
    if exponent < 0:
        return elementwise("round_right", x, places)
    if bits + places > TOP:
        x = clamp(x, -(2**TOP >> places), 2**TOP >> places)
    return x << places if places else x


def onto(grid: Grid, x: Value, scale: float, bits: int = TOP) -> Value:
    """The grid's integer for the real value x * scale."""
    fraction, exponent = math.frexp(scale / grid.scale)
    steps = shifted(x, exponent - 1, bits) if fraction == 0.5 else rescaled(x, *multiplier(scale / grid.scale))
    return saturated(steps + grid.zero_point if grid.zero_point else steps, grid)


def normalized(x: Value) -> tuple[Value, Value]:
    """A positive x as a mantissa in [2**14, 2**15), and the exponent of two that it is multiplied by."""
    x, exponent = clamp(x, 1, 2**TOP - 1), whole(15)
    for places in (16, 8, 4, 2, 1):
        step = where(x < 1 << TOP - places, places, 0)
        x, exponent = x << step, exponent - step
    return x >> 15, exponent


def interpolated(x: Value, function: Callable[[Array], Array]) -> Value:
    """A smooth function of an int16, from a table of int16."""
    with np.errstate(all="ignore"):
        results = function(np.arange(-(2**15), 2**15 + 1, 2**SEGMENT_BITS, dtype=np.float64))
    table = row_value(np.rint(np.nan_to_num(results)).clip(-(2**15), 2**15 - 1).astype(np.int16), WHOLE)
    segment, first = x >> SEGMENT_BITS, 2**15 >> SEGMENT_BITS
    below, above = gathered(table, segment, first), gathered(table, segment, first + 1)
    return below + shifted((above - below) * (x & (2**SEGMENT_BITS - 1)), -SEGMENT_BITS)


def gathered(table: Value, places: Value, offset: int, grid: Grid = WHOLE) -> Value:
    """table[places + offset]."""
    return node("gather", (places, table), places.width, offset, grid)
