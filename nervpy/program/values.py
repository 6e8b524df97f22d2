"""Arithmetic on rows, recorded rather than run.

A cell, an activation or an update rule is an ordinary function of `Value`s. Calling it leaves an expression graph,
which can be differentiated, run on arrays, or compiled. So each formula is written once.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from nervpy.errors import NervpyError
from nervpy.program.grid import WHOLE, Grid

SCALAR = 0  # the width of a value that is one number a row, which spreads over any other width
COMPARISONS = ("less", "equal")
REDUCTIONS = ("row_sum", "row_max")
type Operand = Value | float


class Slot(NamedTuple):
    """`span` blocks, from `block` on, of a named matrix whose columns are cut into `blocks` equal ones.

    It says nothing of widths, so that one kernel serves them all.
    """

    buffer: str
    block: int = 0
    blocks: int = 1
    span: int = 1

    def columns(self, width: int) -> int:
        """Of the whole matrix, if the slot has so many."""
        return max(width, 1) // self.span * self.blocks

    def first(self, width: int) -> int:
        return max(width, 1) // self.span * self.block

    def part(self, columns: range, width: int) -> Slot:
        first, whole = self.first(width) + columns.start, self.columns(width)
        unit = math.gcd(first, len(columns), whole)
        return Slot(self.buffer, first // unit, whole // unit, len(columns) // unit)


def _operator(op: str, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda a, b: elementwise(op, b, a) if swapped else elementwise(op, a, b)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A row of `width` numbers for each stream. Make one with `node`, so that equal values are one object."""

    op: str
    args: tuple[Value, ...]
    width: int
    detail: Any
    grid: Grid | None  # if it is an integer

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    # For integers.
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right")
    __rlshift__, __rrshift__ = _operator("shift_left", swapped=True), _operator("shift_right", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", swapped=True)
    __and__ = _operator("bit_and")

    __array_priority__ = 1000  # so that NumPy's scalars defer to these operators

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

    def __getitem__(self, part: slice) -> Value:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("a traced value takes a range of its columns, as in x[2:5]")
        return columns(self, *part.indices(self.width)[:2])

    def __neg__(self) -> Value:
        return 0.0 - self

    def __matmul__(self, weights: Weights) -> Value:
        if weights.rows != self.width:
            raise NervpyError(f"cannot multiply {self.width} values by {weights.name}, which has {weights.rows} rows")
        return node("product", (as_value(self),), weights.columns, Slot(weights.name))

    def __iter__(self) -> Iterator[Value]:
        raise TypeError("a traced value cannot be unpacked; cut it with cumat.split")

    def __float__(self) -> float:
        raise TypeError("a traced value has no numbers yet; use the functions of nervpy.cumat, not of NumPy or math")

    def __array__(self, *_: Any, **__: Any) -> Any:
        return float(self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value; choose with cumat.where(condition, a, b)")


class Weights(NamedTuple):
    """The right side of a product."""

    name: str
    rows: int
    columns: int


_interned: WeakValueDictionary[Hashable, Value] = WeakValueDictionary()
_interning = threading.Lock()


def node(op: str, args: tuple[Value, ...], width: int, detail: Hashable = None, grid: Grid | None = None) -> Value:
    with _interning:
        return _interned.setdefault((op, args, width, detail, grid), Value(op, args, width, detail, grid))


def grid_of(integer: Value) -> Grid:
    assert integer.grid
    return integer.grid


def with_args(value: Value, args: Iterable[Value]) -> Value:
    return node(value.op, tuple(args), value.width, value.detail, value.grid)


def load(slot: Slot, width: int) -> Value:
    return node("load", (), width, slot)


def as_value(operand: Operand, grid: Grid | None = None) -> Value:
    """The operand as numbers. A comparison becomes 1 or 0. With a grid, a number stands for that integer."""
    if not isinstance(operand, Value):
        return node("constant", (), SCALAR, int(operand) if grid else float(operand), grid)
    return elementwise("where", operand, 1, 0) if operand.op in COMPARISONS else operand


def elementwise(op: str, *operands: Operand) -> Value:
    """On integers it is arithmetic on the whole numbers themselves, whatever they stand for."""
    bits = [operand.grid.bits for operand in operands if isinstance(operand, Value) and operand.grid]
    grid = WHOLE._replace(bits=max(WHOLE.bits, *bits)) if bits else None
    if op != "where":
        args = tuple(as_value(operand, grid) for operand in operands)
    elif isinstance(condition := operands[0], Value) and condition.op in COMPARISONS:
        args = (condition, *(as_value(operand, grid) for operand in operands[1:]))
    else:
        return elementwise(op, elementwise("equal", condition, 0), operands[2], operands[1])
    widths = {arg.width for arg in args} - {SCALAR}
    if len(widths) > 1:
        raise NervpyError(f"cannot {op} values of widths {' and '.join(map(str, sorted(widths)))}")
    return node(op, args, max(widths, default=SCALAR), None, grid)


def spread(x: Operand, width: int) -> Value:
    """`x` repeated across `width` columns, if it is a scalar."""
    value = as_value(x)
    return value if value.width == width else node("spread", (value,), width, None, value.grid)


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
            new[value] = with_args(value, map(new.__getitem__, value.args))
    return [new[value] for value in values]


def split(x: Value, blocks: int) -> list[Value]:
    """The columns of `x` in equal blocks, such as a cell's gates."""
    if x.width % blocks:
        raise NervpyError(f"cannot split {x.width} values into {blocks} equal blocks")
    if x.width == SCALAR:
        return [x] * blocks
    width = x.width // blocks
    return [columns(x, first, first + width) for first in range(0, x.width, width)]


def columns(x: Value, start: int, stop: int) -> Value:
    """The columns of `x` from `start` up to `stop`."""
    x = as_value(x)
    if not 0 <= start < stop <= x.width:
        raise NervpyError(f"{x.width} values have no columns from {start} to {stop}")
    if x.op == "slice":
        return columns(x.args[0], x.detail + start, x.detail + stop)
    if x.op == "concat":
        parts = [(part, overlap(range(start - at.start, stop - at.start), part)) for part, at in placed(x.args)]
        return concat(*(columns(part, used.start, used.stop) for part, used in parts if used))
    return x if stop - start == x.width else node("slice", (x,), stop - start, start, x.grid)


def concat(*values: Value) -> Value:
    """Side by side."""
    parts = tuple(spread(value, max(value.width, 1)) for value in values)
    return parts[0] if len(parts) == 1 else node("concat", parts, sum(k.width for k in parts), None, parts[0].grid)


def placed(parts: Iterable[Value]) -> Iterator[tuple[Value, range]]:
    """Each with its columns, when they stand side by side."""
    first = 0
    for part in parts:
        yield part, range(first, first := first + max(part.width, 1))


def overlap(wanted: range, value: Value) -> range:
    """Those of the columns that the value has."""
    return range(max(wanted.start, 0), min(wanted.stop, value.width))
