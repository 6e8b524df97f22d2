"""What each operation on a frame means, in NumPy. Columns are the last axis, and every integer is an int64."""

import operator
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nervpy.errors import NervpyError
from nervpy.program.grid import Array
from nervpy.program.values import Value, in_order


def number_type(value: Value) -> type:
    return np.int64 if value.grid else np.float32


def _affine(value: Value, x: Array) -> Array:
    weights, bias, _ = value.detail
    exact = np.float64 if value.grid else np.float32  # so that BLAS multiplies integers too
    y = (x.astype(exact) @ weights.values.astype(exact, copy=False)).astype(number_type(value), copy=False)
    return np.asarray(y + bias.values[0] if bias else y)


def _filter(value: Value, x: Array) -> Array:
    weights, bias, _ = value.detail
    y = (x.reshape(*x.shape[:-1], *weights.values.shape) * weights.values).sum(-2)
    return np.asarray(y + bias.values[0] if bias else y)


def _lookup(value: Value, numbers: Array) -> Array:
    table = value.detail.values
    if not np.isin(numbers, np.arange(len(table))).all():
        raise NervpyError(f"a lookup takes whole numbers from 0 to {len(table) - 1}")
    return np.asarray(table[numbers[..., 0].astype(int)], number_type(value))


def _concat(value: Value, *parts: Array) -> Array:
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], -1)


def _convert(value: Value, x: Array) -> Array:
    """Between a float and an integer."""
    grid = value.grid or value.args[0].grid
    assert grid
    return grid.integers(x).astype(np.int64) if value.grid else grid.values(x)


def _rfft(value: Value, x: Array) -> Array:
    spectrum = np.fft.rfft(x)
    return np.concatenate([spectrum.real, spectrum.imag], -1)


def _irfft(value: Value, spectrum: Array) -> Array:
    real, imaginary = np.split(spectrum, 2, -1)
    return np.fft.irfft(real + 1j * imaginary, value.width)


def _round_right(x: Array, places: Array | int) -> Array:
    half = (1 << places) >> 1
    return np.asarray((x + half) >> places)


def _high_multiply(a: Array, b: Array) -> Array:
    return _round_right(a * b, 31)


def _scale_down(x: Array, mantissa: Array, places: Array) -> Array:
    high = _high_multiply(x, mantissa)
    return _round_right(high - ((high < 0) & (places > 0)), places)


# These need only their arguments.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "less": operator.lt,
    "equal": operator.eq,
    "where": np.where,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "row_sum": lambda x: x.sum(-1, keepdims=True),
    "row_max": lambda x: x.max(-1, keepdims=True),
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "bit_and": operator.and_,
    "floor_divide": operator.floordiv,
    "round_right": _round_right,
    "high_multiply": _high_multiply,
    "scale_down": _scale_down,
    "clamp": lambda x, low, high: np.minimum(np.maximum(x, low), high),
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "constant": lambda value: np.full(1, value.detail, number_type(value)),
    "row": lambda value: value.detail.values.reshape(-1).astype(number_type(value)),
    "width": lambda value: np.full(value.width, value.width, number_type(value)),
    "column": lambda value: np.arange(value.width, dtype=number_type(value)),
    "spread": lambda value, x: x.repeat(value.width, -1),
    "slice": lambda value, x: x[..., value.detail : value.detail + value.width],
    "gather": lambda value, places, table: table.take(places + value.detail, mode="clip"),
    "concat": _concat,
    "affine": _affine,
    "filter": _filter,
    "lookup": _lookup,
    "convert": _convert,
    "rfft": _rfft,
    "irfft": _irfft,
}

_constants: WeakKeyDictionary[Value, Array] = WeakKeyDictionary()


def computed(value: Value, *args: Array) -> Array:
    if value.op not in FUNCTIONS and value.op not in OPERATIONS:
        raise NervpyError(f"its operation {value.op} is for training alone")
    with np.errstate(all="ignore"):  # `where` computes the side that it does not take, too
        result: Array = FUNCTIONS[value.op](*args) if value.op in FUNCTIONS else OPERATIONS[value.op](value, *args)
    return result


def constant(value: Value) -> Array:
    """The vector of a value that depends on no input or state."""
    if value not in _constants:
        found: dict[Value, Array] = {}
        for each in in_order([value]):
            found[each] = computed(each, *map(found.__getitem__, each.args))
        _constants[value] = found[value]
    return _constants[value]
