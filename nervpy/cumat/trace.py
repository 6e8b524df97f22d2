"""Arithmetic on rows, recorded rather than run.

A cell, an activation or an update rule is an ordinary function of `Value`s. Calling it leaves an expression graph,
which can be differentiated, run on arrays, or compiled. So each formula is written once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from nervpy.errors import NervpyError

SCALAR = 0  # the width of a value that is one number a row, which spreads over any other width
COMPARISONS = ("less", "equal")
REDUCTIONS = ("row_sum", "row_max")
Operand: TypeAlias = "Value | float"


class Slot(NamedTuple):
    """Block `index` of a named matrix whose columns are cut into `count` equal blocks."""

    buffer: str
    block: int = 0
    blocks: int = 1

    def part(self, block: int, blocks: int) -> Slot:
        return Slot(self.buffer, self.block * blocks + block, self.blocks * blocks)


def _operator(op: str, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda a, b: elementwise(op, b, a) if swapped else elementwise(op, a, b)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A row of `width` numbers for each stream. Make one with `node`, so that equal values are one object."""

    op: str
    args: tuple[Value, ...]
    width: int
    detail: Any

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)

    __array_ufunc__ = None  # so that NumPy's scalars defer to these operators, and its functions refuse

    def __ge__(self, other: Operand) -> Value:
        return elementwise("where", self < other, 0, 1)

    def __le__(self, other: Operand) -> Value:
        return elementwise("where", self > other, 0, 1)

    def __abs__(self) -> Value:
        return elementwise("where", self < 0, -self, self)

    def __pow__(self, power: int) -> Value:
        if not isinstance(power, int) or power < 1:
            raise TypeError("a traced value takes whole powers from 1; use cumat.sqrt, or exp and log")
        result = self
        for _ in range(power - 1):
            result = self * result
        return result

    def __neg__(self) -> Value:
        return 0.0 - self

    def __matmul__(self, weights: Weights) -> Value:
        if weights.rows != self.width:
            raise NervpyError(f"cannot multiply {self.width} values by {weights.name}, which has {weights.rows} rows")
        return node("product", (as_value(self),), weights.columns, Slot(weights.name))

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value; choose with cumat.where(condition, a, b)")


class Weights(NamedTuple):
    """The right side of a product."""

    name: str
    rows: int
    columns: int


_interned: dict[Hashable, Value] = {}


def node(op: str, args: tuple[Value, ...], width: int, detail: Hashable = None) -> Value:
    return _interned.setdefault((op, args, width, detail), Value(op, args, width, detail))


def load(slot: Slot, width: int) -> Value:
    return node("load", (), width, slot)


def as_value(operand: Operand) -> Value:
    """The operand as numbers. A comparison becomes 1 or 0."""
    if not isinstance(operand, Value):
        return node("constant", (), SCALAR, float(operand))
    return elementwise("where", operand, 1, 0) if operand.op in COMPARISONS else operand


def elementwise(op: str, *operands: Operand) -> Value:
    if op != "where":
        args = tuple(map(as_value, operands))
    elif isinstance(condition := operands[0], Value) and condition.op in COMPARISONS:
        args = (condition, *map(as_value, operands[1:]))
    else:
        return elementwise(op, elementwise("equal", condition, 0), operands[2], operands[1])
    widths = {arg.width for arg in args} - {SCALAR}
    if len(widths) > 1:
        raise NervpyError(f"cannot {op} values of widths {' and '.join(map(str, sorted(widths)))}")
    return node(op, args, max(widths, default=SCALAR))


def spread(x: Operand, width: int) -> Value:
    """`x` repeated across `width` columns, if it is a scalar."""
    value = as_value(x)
    return value if value.width == width else node("spread", (value,), width)


def in_order(values: Iterable[Value], stop: Callable[[Value], bool] = lambda _: False) -> list[Value]:
    """`values` and all that they need, each after its arguments, without looking behind those that `stop`."""
    seen: dict[Value, None] = {}
    # A stack of its own, since a long sum is deeper than Python's. The flag says that the arguments are done.
    pending = [(value, False) for value in reversed(list(values))]
    while pending:
        value, is_ready = pending.pop()
        if value in seen:
            continue
        if is_ready or stop(value):
            seen[value] = None
        else:
            pending.append((value, True))
            pending += [(arg, False) for arg in reversed(value.args)]
    return list(seen)


def substitute(values: list[Value], replacements: dict[Value, Value]) -> list[Value]:
    new = dict(replacements)
    for value in in_order(values, replacements.__contains__):
        if value not in new:
            new[value] = node(value.op, tuple(new[arg] for arg in value.args), value.width, value.detail)
    return [new[value] for value in values]


def split(x: Value, blocks: int) -> list[Value]:
    """The columns of `x` in equal blocks, such as a cell's gates."""
    if x.width % blocks:
        raise NervpyError(f"cannot split {x.width} values into {blocks} equal blocks")
    parts: dict[Value, list[Value]] = {}
    for value in in_order([x], stop=lambda value: value.width == SCALAR or value.op == "product"):
        width = value.width // blocks
        if value.width == SCALAR:
            parts[value] = [value] * blocks
        elif value.op in ("load", "product"):
            parts[value] = [node(value.op, value.args, width, value.detail.part(k, blocks)) for k in range(blocks)]
        elif value.args:
            parts[value] = [node(value.op, args, width) for args in zip(*(parts[arg] for arg in value.args))]
        else:
            raise NervpyError("split a value before taking its columns or its mean")
    return parts[x]
