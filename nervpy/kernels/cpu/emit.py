"""Turns the phases of a step into LLVM vector code."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numba.core import cgutils

from nervpy.kernels.cpu import maths
from nervpy.kernels.cpu.packing import copy_along
from nervpy.kernels.cpu.simd import (
    FLOAT,
    FLOATS,
    HAS_BFLOAT16,
    INT64,
    Address,
    Variable,
    Vector,
    across,
    call_at,
    lane_numbers,
    splat,
)
from nervpy.kernels.cpu.words import BFloat16
from nervpy.kernels.schedule import Loop, Product
from nervpy.kernels.stores import SHARED_PREFIX
from nervpy.program.values import REDUCTIONS, SCALAR, Slot, Value, in_order

# A comparison gives an LLVM mask; everything else a Vector.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "less": lambda a, b: a.compare("<", b),
    "equal": lambda a, b: a.compare("==", b),
    "where": lambda mask, a, b: b.replace(mask, a),
    "spread": lambda x: x,
    "stream_standardized": lambda x, live: x,
    "sqrt": lambda x: x.apply("sqrt"),
    "sigmoid": maths.sigmoid,
    "tanh": maths.tanh,
    "exp": maths.exp,
    "log": maths.log,
    "hash": maths.hash_pair,
}
FOLDS: dict[str, tuple[float, Callable[[Vector, Vector], Vector]]] = {
    "row_sum": (0.0, operator.add),
    "row_max": (-math.inf, maths.maximum),
}


class Rows(NamedTuple):
    """The rows of a matrix at the current step."""

    first: Address
    stride: Any
    columns: Any


class ProductCall(NamedTuple):
    routine: Any
    narrow: Any  # room for an operand in bfloat16, or 0 if the routine takes float32
    narrow_stride: Any


class StepEmitter:
    def __init__(self, builder: Any, matrices: Mapping[str, Rows], streams: Any, products: ProductCall) -> None:
        self.builder, self.matrices, self.streams, self.products = builder, matrices, streams, products

    def emit(self, phase: Product | Loop) -> None:
        if isinstance(phase, Product):
            self._product(*(self.matrices[name] for name in phase))
        else:
            with cgutils.for_range(self.builder, INT64(1) if phase.is_shared else self.streams) as stream:
                self._row(phase, stream.index)

    def clear(self, name: str) -> None:
        row, zero = self.matrices[name], Vector.constant(self.builder, 0)
        across(self.builder, row.columns, lambda column, mask: row.first.plus(column).store(zero, mask))

    def _product(self, operand: Rows, weights: Rows, result: Rows) -> None:
        builder, (routine, narrow, narrow_stride) = self.builder, self.products
        a, packed, c = (rows.first.as_integer() for rows in (operand, weights, result))
        a_row, depth = operand.stride, operand.columns
        if HAS_BFLOAT16:
            is_narrow = builder.icmp_signed("!=", narrow, INT64(0))
            with builder.if_then(is_narrow), cgutils.for_range(builder, self.streams) as stream:
                target = Address(builder, narrow).plus(stream.index, narrow_stride)
                copy_along(builder, BFloat16(), operand.first.plus(stream.index, a_row), depth, target)
            narrowed = narrow, narrow_stride, builder.lshr(builder.add(depth, INT64(1)), INT64(1))
            a, a_row, depth = (builder.select(is_narrow, *pair) for pair in zip(narrowed, (a, a_row, depth)))
        call_at(builder, routine, a, a_row, packed, c, result.stride, self.streams, result.columns, depth)

    def _row(self, loop: Loop, stream: Any) -> None:
        builder, width = self.builder, self._width(loop.extent)
        roots = [store.value.args[0] if store.value.op in REDUCTIONS else store.value for store in loop.stores]
        values = in_order(roots)
        slots = [store.slot for store in loop.stores] + [value.detail for value in values if value.op == "load"]
        places = {slot: self._address(slot, stream) for slot in slots}
        scalars: dict[Value, Any] = {}
        for value in values:
            if value.width == SCALAR:
                scalars[value] = (
                    places[value.detail].broadcast() if value.op == "load" else self._compute(value, scalars)
                )
        totals = {
            value: Variable(Vector.constant(builder, FOLDS[value.op][0]))
            for _, value, _ in loop.stores
            if value.op in REDUCTIONS
        }

        def vector_at(column: Any, mask: Any) -> None:
            found = dict(scalars)
            for value in values:
                if value in found:
                    continue
                if value.op == "load":
                    found[value] = places[value.detail].plus(column).load(mask)
                elif value.op == "column":
                    found[value] = Vector(builder, builder.sitofp(lane_numbers(builder, column), FLOATS))
                elif value.op == "width":
                    found[value] = Vector(builder, splat(builder, builder.sitofp(width, FLOAT)))
                else:
                    found[value] = self._compute(value, found)
            for (slot, value, accumulate), root in zip(loop.stores, roots):
                if value in totals:
                    before = totals[value].get()
                    after = FOLDS[value.op][1](before, found[root])
                    totals[value].set(after if mask is None else before.replace(mask, after))
                else:
                    place = places[slot].plus(column)
                    place.store(place.load(mask) + found[root] if accumulate else found[root], mask)

        if roots[0].width != SCALAR:
            across(builder, width, vector_at)
        for slot, value, accumulate in loop.stores:
            if value.width == SCALAR:
                result = totals[value].get().fold(FOLDS[value.op][1]) if value in totals else scalars[value]
                places[slot].store_first(places[slot].broadcast() + result if accumulate else result)

    def _compute(self, value: Value, found: Mapping[Value, Any]) -> Any:
        if value.op == "constant":
            return Vector.constant(self.builder, value.detail)
        return OPERATIONS[value.op](*(found[arg] for arg in value.args))

    def _width(self, slot: Slot) -> Any:
        return self._blocks(slot, slot.span)

    def _blocks(self, slot: Slot, count: int) -> Any:
        block = self.builder.udiv(self.matrices[slot.buffer].columns, INT64(slot.blocks))
        return self.builder.mul(block, INT64(count))

    def _address(self, slot: Slot, stream: Any) -> Address:
        rows = self.matrices[slot.buffer]
        row = rows.first if slot.buffer.startswith(SHARED_PREFIX) else rows.first.plus(stream, rows.stride)
        return row.plus(self._blocks(slot, slot.block))
