"""What each operation on grids means: arithmetic on 32-bit whole numbers, which every back end does alike.

An operation's result is its real one, rounded to its grid and saturated. 16-bit and 32-bit grids have no zero point
and a scale that is a power of two, so most steps are shifts.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from nervpy.program.arithmetic import FUNCTIONS
from nervpy.program.description import Description
from nervpy.program.functions import row_sum, where
from nervpy.program.grid import WHOLE, Array
from nervpy.program.integer import fixed_point, lstm
from nervpy.program.integer.fixed_point import TOP, high_multiply, interpolated, normalized, onto, saturated, shifted
from nervpy.program.program import Program
from nervpy.program.simplifying import with_running_pools
from nervpy.program.values import Value, grid_of

NARROW = 15  # bits of an int16's magnitude


def in_whole_numbers(program: Program, keeps_lstm: bool = False) -> Program:
    """With `keeps_lstm`, LiteRT's LSTM stays one operation, for a back end that has a kernel for it."""
    if not any(value.grid for value in program.values):
        return program
    cells: dict[Value, Value] = {}

    def rule(old: Value, value: Value) -> Value:
        if value.op == "lstm" and not keeps_lstm:
            h, cells[old] = lstm.lstm_arithmetic(value.detail, *value.args)
            return h
        if value.op == "lstm_cell" and not keeps_lstm:
            return cells[old.args[0]]
        is_on_grids = value.grid not in (None, WHOLE) and all(arg.grid for arg in value.args)
        return EXPANSIONS[value.op](value, *value.args) if is_on_grids and value.op in EXPANSIONS else value

    return _with_exact_pools(program).rewritten(rule)


def _with_exact_pools(program: Program) -> Program:
    def running_mean(d: Description, x: Value) -> Value:
        """Kept as a quotient and a remainder, since a sum would overflow within a day. Halves round up."""
        frames, mean, rest = (d.state(width, 0, WHOLE) for width in (0, x.width, x.width))
        count, excess = d.carry(frames, frames + 1), rest + x - mean
        step = excess // count
        below, remainder = d.carry(mean, mean + step), d.carry(rest, excess - step * count)
        return saturated(below + where(remainder < count - remainder, 0, 1), grid_of(x))

    return with_running_pools(program, running_mean)


def _bits(value: Value) -> int:
    return min(grid_of(value).bits - 1, TOP)


def _exponent(value: Value) -> int:
    return round(math.log2(grid_of(value).scale))


def _convert(y: Value, x: Value) -> Value:
    scale, zero_point, _ = grid_of(x)
    return onto(grid_of(y), x - zero_point if zero_point else x, scale, _bits(x) + bool(zero_point))


def _product(y: Value, x: Value) -> Value:
    weights, bias, scales = (tensor.values for tensor in y.detail)
    ratios = scales.astype(np.float64) * grid_of(x).scale / grid_of(y).scale
    sums = fixed_point.product(y.op, x, weights, bias, grid_of(x).zero_point)
    steps = fixed_point.rescaled(sums, *zip(*map(fixed_point.multiplier, ratios.reshape(-1))))
    return saturated(steps + grid_of(y).zero_point if grid_of(y).zero_point else steps, grid_of(y))


def _sum(y: Value, a: Value, b: Value) -> Value:
    """The terms meet on the result's grid, unless one of them would not fit there."""
    exponent = max(_exponent(y), *(_exponent(term) + _bits(term) - (TOP - 1) for term in (a, b)))
    a, b = (shifted(term, _exponent(term) - exponent, _bits(term)) for term in (a, b))
    return onto(grid_of(y), a + b if y.op == "add" else a - b, 2.0**exponent)


def _widened(x: Value) -> tuple[Value, int]:
    """With all 30 bits in use, and its exponent."""
    return shifted(x, TOP - _bits(x), _bits(x)), _exponent(x) - TOP + _bits(x)


def _multiply(y: Value, a: Value, b: Value) -> Value:
    if _bits(a) + _bits(b) <= TOP:
        return onto(grid_of(y), a * b, grid_of(a).scale * grid_of(b).scale)
    (a, a_exponent), (b, b_exponent) = _widened(a), _widened(b)
    return onto(grid_of(y), high_multiply(a, b), 2.0 ** (a_exponent + b_exponent + 31))


def _divide(y: Value, a: Value, b: Value) -> Value:
    (wide, a_exponent), (mantissa, exponent) = _widened(a), normalized(where(b < 0, -b, b))
    reciprocal = (2**TOP // mantissa) << 14  # 2**44 / mantissa
    quotient = high_multiply(wide, where(b < 0, -reciprocal, reciprocal))
    return saturated(shifted(quotient, (a_exponent - _exponent(b) - _exponent(y) + 31 - 44) - exponent), grid_of(y))


def _sqrt(y: Value, x: Value) -> Value:
    mantissa, exponent = normalized(x)
    exponent = exponent + _exponent(x)
    is_odd = exponent & 1
    root = interpolated(mantissa >> is_odd, lambda m: np.sqrt(m * 2**14))  # sqrt(m) * 2**7
    return saturated(where(x > 0, shifted(root, ((exponent + is_odd) >> 1) - (7 + _exponent(y))), 0), grid_of(y))


def _log(y: Value, x: Value) -> Value:
    mantissa, exponent = normalized(x)
    fraction = interpolated(mantissa, lambda m: np.log(m / 2**NARROW) * 2**NARROW)
    return onto(
        grid_of(y), fraction + (exponent + (NARROW + _exponent(x))) * round(math.log(2) * 2**NARROW), 2.0**-NARROW
    )


def _tabled(function: Callable[[Array], Array], y: Value, x: Value) -> Value:
    return saturated(interpolated(x, lambda k: function(k * grid_of(x).scale) / grid_of(y).scale), grid_of(y))


def _row_sum(y: Value, x: Value) -> Value:
    spare = max(0, _bits(x) + (x.width - 1).bit_length() - TOP)
    return onto(grid_of(y), row_sum(shifted(x, -spare)), grid_of(x).scale * 2**spare)


# The other operations move or compare integers of one grid, and stay as they are.
EXPANSIONS: dict[str, Callable[..., Value]] = {
    "convert": _convert,
    "affine": _product,
    "filter": _product,
    "add": _sum,
    "sub": _sum,
    "mul": _multiply,
    "div": _divide,
    "sqrt": _sqrt,
    "log": _log,
    **{name: partial(_tabled, FUNCTIONS[name]) for name in ("sigmoid", "tanh", "exp")},
    "row_sum": _row_sum,
}
