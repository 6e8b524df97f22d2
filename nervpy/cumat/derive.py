"""Reverse-mode derivatives of traced arithmetic."""

from collections.abc import Callable, Iterable

from nervpy.cumat.functions import equal, row_sum, stream_sum, where
from nervpy.cumat.program import Store
from nervpy.cumat.trace import SCALAR, Slot, Value, in_order, node, spread
from nervpy.errors import NervpyError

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
    "row_max": lambda g, y, x: (where(equal(x, y), g / row_sum(where(equal(x, y), 1, 0)), 0),),
    "hash": lambda g, y, a, b: (None, None),
}


class Gradients:
    """The gradient at every value behind `seeds`, which pair results with the gradients that reach them.

    Where the comparison `live` fails, gradients come out as zero even if the arithmetic there gave NaN.
    """

    def __init__(self, seeds: Iterable[tuple[Value, Value]], live: Value | None = None) -> None:
        self._live = live
        self.at: dict[Value, Value] = {}
        # For each product, as (operand, name of the weights): the gradient at each block of its result.
        self.at_products: dict[tuple[Value, str], tuple[Value, ...]] = {}
        for value, gradient in seeds:
            self._add(value, gradient, gradient.width)
        values = in_order(list(self.at))
        products: dict[tuple[Value, str], list[Value]] = {}
        for value in values:
            if value.op == "product":
                products.setdefault((value.args[0], value.detail.buffer), []).append(value)
        for value in reversed(values):
            if value.op == "product":
                blocks = products[value.args[0], value.detail.buffer]
                if value is blocks[0]:  # the last to be visited, so every block has its gradient by now
                    self._through_product(blocks)
            elif value.args and value in self.at:
                for arg, share in zip(value.args, RULES[value.op](self.at[value], value, *value.args)):
                    if share is not None:
                        self._add(arg, share, value.width)

    def of(self, value: Value) -> Value:
        gradient = spread(self.at.get(value, 0.0), value.width)
        return gradient if self._live is None else where(self._live, gradient, 0)

    def stores(self, whole: Value, target: str) -> list[Store]:
        """Write the gradient of a loaded matrix to `target`. If it was split, they add, so zero `target` first."""
        loads = [v for v in self.at if v.op == "load" and v.detail.buffer == whole.detail.buffer]
        is_split = any(value is not whole for value in loads)
        return [Store(value.detail._replace(buffer=target), self.of(value), is_split) for value in loads or [whole]]

    def _add(self, value: Value, gradient: Value, result_width: int) -> None:
        if value.width == SCALAR:
            gradient = row_sum(spread(gradient, result_width))
        self.at[value] = self.at[value] + gradient if value in self.at else gradient

    def _through_product(self, used: list[Value]) -> None:
        (operand,), slot, width = used[0].args, used[0].detail, used[0].width
        if any(block.width != width for block in used):
            raise NervpyError(f"the product with {slot.buffer} is split in two different ways")
        blocks = [node("product", (operand,), width, slot._replace(block=k)) for k in range(slot.blocks)]
        gradients = self.at_products[operand, slot.buffer] = tuple(self.of(block) for block in blocks)
        back = node("product", gradients, operand.width, Slot(transposed(slot.buffer)))
        self._add(operand, back, operand.width)


def transposed(name: str) -> str:
    return f"{name}.T"
