"""The functions that traced arithmetic may call, beside Python's operators."""

from collections.abc import Callable
from typing import Literal

from nervpy.program.values import SCALAR, Operand, Value, as_value, elementwise, node

HASH_RANGE = 2**24  # every whole number below this is exact in float32


def sigmoid(x: Value) -> Value:
    return elementwise("sigmoid", x)


def tanh(x: Value) -> Value:
    return elementwise("tanh", x)


def exp(x: Value) -> Value:
    return elementwise("exp", x)


def log(x: Value) -> Value:
    return elementwise("log", x)


def sqrt(x: Value) -> Value:
    return elementwise("sqrt", x)


def equal(a: Operand, b: Operand) -> Value:
    return elementwise("equal", a, b)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """`a` where the comparison holds or the value is not zero, else `b`."""
    return elementwise("where", condition, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return where(as_value(a) < b, b, a)


def relu(x: Value) -> Value:
    return maximum(x, 0)


def is_finite(x: Value) -> Value:
    return equal(x * 0, 0)  # x - x could be fused with a product in x, and leave its rounding error


def finite_or_zero(x: Value) -> Value:
    return where(is_finite(x), x, 0)


def clamp(x: Value, limit: Operand) -> Value:
    return where(x > limit, limit, where(x < -limit, -limit, x))


def row_sum(x: Value) -> Value:
    return as_value(x) if x.width == SCALAR else _reduced("row_sum", x)


def row_max(x: Value) -> Value:
    return as_value(x) if x.width == SCALAR else _reduced("row_max", x)


def _reduced(op: str, x: Value) -> Value:
    return node(op, (as_value(x),), SCALAR, None, x.grid)


def row_mean(x: Value) -> Value:
    return row_sum(x * (1 / width_of(x)))


def stream_sum(x: Value) -> Value:
    """Each column's sum over the streams of a step, padding included. On a GPU it takes the plain path."""
    return elementwise("stream_sum", x)


def shared(x: Value) -> Value:
    """`x`, which is the same in every stream, so that a kernel works it out once a step. No gradient passes it."""
    return elementwise("shared", x)


def stream_standardized(x: Value, live: Value) -> Value:
    """`x`, which has been standardised over the `live` streams, with the gradient that passes through those statistics.

    They are the mean and the n - 1 variance. With fewer than two streams they count as constants.
    """
    return elementwise("stream_standardized", x, live)


def width_of(x: Value) -> Value:
    """The width of `x` as a run-time value, so that one kernel serves every width."""
    return as_value(1) if x.width == SCALAR else node("width", (), x.width)


def columns_of(x: Value) -> Value:
    """0, 1, 2... across the columns of `x`."""
    return as_value(0) if x.width == SCALAR else node("column", (), x.width)


def log_sum_exp(x: Value) -> Value:
    top = row_max(x)
    return top + log(row_sum(exp(x - top)))


def row_softmax(x: Value) -> Value:
    weights = exp(x - row_max(x))
    return weights * (1 / row_sum(weights))


def standardize(x: Value, epsilon: float = 1e-5) -> Value:
    """Each row at zero mean and unit variance."""
    centred = x - row_mean(x)
    return centred * (1 / sqrt(row_mean(centred * centred) + epsilon))


def uniform(key: Value, *more_keys: Value) -> Value:
    """A random number in [0, 1) that depends on nothing but its keys, whole numbers below HASH_RANGE."""
    for other in more_keys:
        key = elementwise("hash", key, other)
    return key * (1 / HASH_RANGE)


def dropout_mask(like: Value, rate: Value, *keys: Value) -> Value:
    """For each column of `like`, 0 with probability `rate`, or else 1 / (1 - rate)."""
    return where(uniform(*keys, columns_of(like)) < rate, 0, 1 / (1 - rate))


def _elu(x: Value, alpha: float) -> Value:
    return where(x < 0, alpha * (exp(where(x < 0, x, 0)) - 1), x)


Activation = Literal[
    "sigmoid", "tanh", "relu", "linear", "leaky", "relie", "ramp", "loggy", "elu", "selu", "hardtan", "gelu"
]
ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "sigmoid": sigmoid,
    "tanh": tanh,
    "relu": relu,
    "linear": lambda x: x,
    "leaky": lambda x: where(x < 0, 0.1 * x, x),
    "relie": lambda x: where(x < 0, 0.01 * x, x),
    "ramp": lambda x: relu(x) + 0.1 * x,
    "loggy": lambda x: 2 * sigmoid(x) - 1,
    "elu": lambda x: _elu(x, 1),
    "selu": lambda x: 1.0507 * _elu(x, 1.6732),
    "hardtan": lambda x: clamp(x, 1),
    "gelu": lambda x: 0.5 * x * (1 + tanh(0.797885 * x + 0.035677 * x**3)),
}
