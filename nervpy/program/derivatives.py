"""Reverse-mode derivatives of traced arithmetic."""

from collections.abc import Callable, Iterable

from nervpy.program.functions import equal, row_sum, stream_sum, where
from nervpy.program.values import SCALAR, Slot, Value, concat, in_order, node, placed, spread


def _padded(g: Value, y: Value, x: Value) -> tuple[Value]:
    before, after = y.detail, x.width - y.detail - y.width
    parts = (0, before), (g, y.width), (0, after)
    return (concat(*(spread(part, width) for part, width in parts if width)),)


def _parted(g: Value, y: Value, *parts: Value) -> tuple[Value, ...]:
    return tuple(spread(g, y.width)[at.start : at.stop] for _, at in placed(parts))


def _through_statistics(g: Value, y: Value, x: Value, live: Value) -> tuple[Value, None]:
    count = stream_sum(live)
    in_mean, in_variance = (where(count > 1, live / divisor, 0) for divisor in (count, count - 1))
    return g - in_mean * stream_sum(g) - in_variance * x * stream_sum(g * x), None


# From the gradient g at a result y, and y's arguments, the gradient at each argument.
RULES: dict[str, Callable[..., tuple[Value | None, ...]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -(g * y) / b),
    "where": lambda g, y, c, a, b: (None, where(c, g, 0), where(c, 0, g)),
    "sigmoid": lambda g, y, x: (g * (y * (1 - y)),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "exp": lambda g, y, x: (g * y,),
    "log": lambda g, y, x: (g / x,),
    "sqrt": lambda g, y, x: (0.5 * g / y,),
    "spread": lambda g, y, x: (g,),
    "row_sum": lambda g, y, x: (g,),
    "stream_sum": lambda g, y, x: (stream_sum(g),),
    "stream_standardized": _through_statistics,
    "shared": lambda g, y, x: (None,),
    "row_max": lambda g, y, x: (where(equal(x, y), g / row_sum(where(equal(x, y), 1, 0)), 0),),
    "slice": _padded,
    "concat": _parted,
    "hash": lambda g, y, a, b: (None, None),
}


class Gradients:
    """The gradient at every value behind `seeds`, which pair results with the gradients that reach them.

    Where the comparison `live` fails, gradients come out as zero even if the arithmetic there gave NaN.
    """

    def __init__(self, seeds: Iterable[tuple[Value, Value]], live: Value | None = None) -> None:
        self._live = live
        self.at: dict[Value, Value] = {}
        for value, gradient in seeds:
            self._add(value, gradient, gradient.width)
        for value in reversed(in_order(list(self.at))):
            if value.op == "product" and value in self.at:
                (operand,), back = value.args, Slot(transposed(value.detail.buffer))
                self._add(operand, node("product", (self.of(value),), operand.width, back), operand.width)
            elif value.args and value in self.at:
                for arg, share in zip(value.args, RULES[value.op](self.at[value], value, *value.args)):
                    if share is not None:
                        self._add(arg, share, value.width)

    def of(self, value: Value) -> Value:
        gradient = spread(self.at.get(value, 0.0), value.width)
        return gradient if self._live is None else where(self._live, gradient, 0)

    def _add(self, value: Value, gradient: Value, result_width: int) -> None:
        if value.width == SCALAR:
            gradient = row_sum(spread(gradient, result_width))
        self.at[value] = self.at[value] + gradient if value in self.at else gradient


def transposed(name: str) -> str:
    return f"{name}.T"
