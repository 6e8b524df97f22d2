"""Takes slices and joins out of a step, so that a kernel's loops each run over one range of columns.

A slice moves down to what is loaded, and a join up to what is stored or reduced.
"""

from functools import reduce
from itertools import pairwise

from nervpy.kernels.stores import Store, Stores
from nervpy.program.functions import maximum
from nervpy.program.values import REDUCTIONS, SCALAR, Value, in_order, node, placed, spread


def in_pieces(stores: Stores) -> Stores:
    values = in_order(store.value for store in stores)
    if not any(value.op in ("slice", "concat") for value in values):
        return stores
    pieces = _Pieces(values, [store.value for store in stores])
    return tuple(
        Store(slot.part(part, value.width) if part else slot, pieces.made[value, part], accumulate)
        for slot, value, accumulate in stores
        for part in pieces.parts(value)
    )


class _Pieces:
    """`made` has the value for some columns of another. A scalar's columns are the empty range."""

    def __init__(self, values: list[Value], roots: list[Value]) -> None:
        self._seams: dict[Value, set[int]] = {}  # the columns at which one formula ends and another begins
        for value in values:
            self._seams[value] = self._seams_of(value)
        wanted: dict[Value, dict[range, None]] = {value: {} for value in values}
        for root in roots:
            wanted[root] |= dict.fromkeys(self.parts(root))
        for value in reversed(values):
            for part in wanted[value]:
                for arg, columns in self._sources(value, part):
                    wanted[arg][columns] = None
        self.made: dict[tuple[Value, range], Value] = {}
        for value in values:
            for part in wanted[value]:
                self.made[value, part] = _piece(value, part, [self.made[k] for k in self._sources(value, part)])

    def parts(self, value: Value) -> list[range]:
        return [range(*ends) for ends in pairwise([0, *sorted(self._seams[value]), value.width])]

    def _seams_of(self, value: Value) -> set[int]:
        if value.op == "product":
            return set()
        if value.op == "concat":
            seams = {at.start + seam for arg, at in placed(value.args) for seam in (0, *self._seams[arg])}
        else:
            first = value.detail if value.op == "slice" else 0
            seams = {seam - first for arg in value.args for seam in self._seams[arg]}
        return {seam for seam in seams if 0 < seam < value.width}

    def _sources(self, value: Value, part: range) -> list[tuple[Value, range]]:
        if value.op == "product" or value.op in REDUCTIONS:
            return [(value.args[0], each) for each in self.parts(value.args[0])]
        if value.op == "slice":
            return [(value.args[0], _moved(part, value.detail))]
        if value.op == "concat":
            return [(arg, _moved(part, -at.start)) for arg, at in placed(value.args) if part.start in at]
        return [(arg, range(0) if arg.width == SCALAR else part) for arg in value.args]


def _piece(value: Value, part: range, args: list[Value]) -> Value:
    width = len(part)
    match value.op:
        case "slice" | "concat":
            return args[0]
        case "load" | "product":
            return node(value.op, tuple(args), width, value.detail.part(part, value.width) if part else value.detail)
        case "row_sum" | "row_max":
            combine = Value.__add__ if value.op == "row_sum" else maximum
            return reduce(combine, (node(value.op, (arg,), SCALAR) for arg in args))
        case "width" if width < value.width:
            return node("width", (), width) * (value.width / width)
        case "column" if part.start:
            return node("column", (), width) + part.start
        case "add" if width and spread(0, width) in args:  # the gradient of a slice is mostly zeros
            args.remove(spread(0, width))
            return spread(args[0], width)
    return node(value.op, tuple(args), width, value.detail)


def _moved(part: range, by: int) -> range:
    return range(part.start + by, part.stop + by)
