"""Runs a list of vector instructions. It is compiled once and serves every model, in float and in integers.

An instruction is one operation over a row. Rows have room for whole vectors, a single number fills one vector, and an
integer or a comparison's mask lies in the 32 bits of a float.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nervpy.kernels.cpu import emit, maths
from nervpy.kernels.cpu.routine import ARGUMENTS, Routine
from nervpy.kernels.cpu.simd import (
    FLOATS,
    INT32,
    INT64,
    INTS,
    LANES,
    Address,
    Variable,
    Vector,
    across,
    call,
    call_at,
    denormals_flushed,
    splat,
)
from nervpy.kernels.cpu.tiles import instruction

LONGS, DOUBLES = ir.VectorType(INT64, LANES), ir.VectorType(ir.DoubleType(), LANES)


class Instruction(NamedTuple):
    """`out`, `a`, `b` and `c` are addresses. A step is the bytes from column to column: none for a single number."""

    code: Any
    width: Any
    out: Any
    a: Any = 0
    a_step: Any = 0
    b: Any = 0
    b_step: Any = 0
    c: Any = 0
    c_step: Any = 0


type Emitter = Callable[[Any, Instruction], None]


def _each_vector(count: int, function: Callable[..., Vector]) -> Emitter:
    def emitter(builder: Any, given: Instruction) -> None:
        operands = [(given.a, given.a_step), (given.b, given.b_step), (given.c, given.c_step)][:count]
        with cgutils.for_range_slice(builder, INT64(0), given.width, INT64(LANES)) as (column, _):
            vectors = [Address(builder, address).plus(column, step).load() for address, step in operands]
            Address(builder, given.out).plus(column).store(function(*vectors))

    return emitter


def _on_integers(function: Callable[..., Any]) -> Callable[..., Vector]:
    """`function` takes the builder, and LLVM's vectors of int32."""

    def on_floats(*vectors: Vector) -> Vector:
        builder = vectors[0].builder
        return _as_floats(builder, function(builder, *(builder.bitcast(vector.ir, INTS) for vector in vectors)))

    return on_floats


def _as_floats(builder: Any, integers: Any) -> Vector:
    is_mask = integers.type != INTS
    return Vector(builder, builder.bitcast(builder.sext(integers, INTS) if is_mask else integers, FLOATS))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _high_multiply(builder: Any, a: Any, b: Any) -> Any:
    rounded = builder.add(builder.mul(builder.sext(a, LONGS), builder.sext(b, LONGS)), LONGS([1 << 30] * LANES))
    return builder.trunc(builder.ashr(rounded, LONGS([31] * LANES)), INTS)


def _round_right(builder: Any, x: Any, places: Any) -> Any:
    one = INTS([1] * LANES)
    return builder.ashr(builder.add(x, builder.lshr(builder.shl(one, places), one)), places)


def _scale_down(builder: Any, x: Any, mantissa: Any, places: Any) -> Any:
    high = _high_multiply(builder, x, mantissa)
    is_lowered = builder.and_(builder.icmp_signed("<", high, INTS(None)), builder.icmp_signed(">", places, INTS(None)))
    return _round_right(builder, builder.add(high, builder.sext(is_lowered, INTS)), places)


def _floor_divide(builder: Any, a: Any, b: Any) -> Any:
    """In doubles, which is exact, and cannot trap on the lanes beyond a row."""
    quotient = builder.fdiv(builder.sitofp(a, DOUBLES), builder.sitofp(b, DOUBLES))
    return builder.fptosi(call(builder, f"llvm.floor.v{LANES}f64", DOUBLES, quotient), INTS)


def _quantize(x: Vector, scale: Vector, zero_point: Vector) -> Vector:
    steps = ((x / scale).apply("rint") + zero_point).clamp(-(2.0**30), 2.0**30)
    return _as_floats(x.builder, x.builder.fptosi(steps.like(0).replace(steps.compare("==", steps), steps).ir, INTS))


def _dequantize(x: Vector, scale: Vector, zero_point: Vector) -> Vector:
    return (Vector(x.builder, x.builder.sitofp(x.builder.bitcast(x.ir, INTS), FLOATS)) - zero_point) * scale


def _reduction(start: Callable[[Any], Vector], combine: Callable[[Vector, Vector], Vector]) -> Emitter:
    def emitter(builder: Any, given: Instruction) -> None:
        total = Variable(start(builder))

        def include(column: Any, mask: Any) -> None:
            after = combine(total.get(), Address(builder, given.a).plus(column).load(mask))
            total.set(after if mask is None else total.get().replace(mask, after))

        across(builder, given.width, include)
        Address(builder, given.out).store(total.get().fold(combine))

    return emitter


def _copy(builder: Any, given: Instruction) -> None:
    """It writes nothing beyond the width, so that rows can be laid side by side."""

    def move(column: Any, mask: Any) -> None:
        Address(builder, given.out).plus(column).store(
            Address(builder, given.a).plus(column, given.a_step).load(), mask
        )

    across(builder, given.width, move)


def _gather(builder: Any, given: Instruction) -> None:
    """From the table at `b`, whose last place is `b_step`, at the places `a` plus the number `c`."""
    table = builder.inttoptr(given.b, INT32.as_pointer())
    last, offset = (splat(builder, builder.trunc(number, INT32)) for number in (given.b_step, given.c))

    def found(builder: Any, places: Any) -> Any:
        places, entries = _smaller(builder, _larger(builder, builder.add(places, offset), INTS(None)), last), INTS(None)
        for lane in map(INT32, range(LANES)):
            entry = builder.load(builder.gep(table, [builder.extract_element(places, lane)]))
            entries = builder.insert_element(entries, entry, lane)
        return entries

    _each_vector(1, _on_integers(found))(builder, given)


def _float_comparison(op: str) -> Emitter:
    return _each_vector(2, lambda a, b: _as_floats(a.builder, emit.OPERATIONS[op](a, b)))


def _integer_fold(start: int, combine: Callable[..., Any]) -> Emitter:
    return _reduction(lambda builder: _as_floats(builder, INTS([start] * LANES)), _on_integers(combine))


def _float_fold(start: float, combine: Callable[[Vector, Vector], Vector]) -> Emitter:
    return _reduction(lambda builder: Vector.constant(builder, start), combine)


INTEGER_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": ir.IRBuilder.add,
    "sub": ir.IRBuilder.sub,
    "mul": ir.IRBuilder.mul,
    "shift_left": ir.IRBuilder.shl,
    "shift_right": ir.IRBuilder.ashr,
    "bit_and": ir.IRBuilder.and_,
    "less": lambda builder, a, b: builder.icmp_signed("<", a, b),
    "equal": lambda builder, a, b: builder.icmp_signed("==", a, b),
    "maximum": _larger,
    "minimum": _smaller,
    "round_right": _round_right,
    "high_multiply": _high_multiply,
    "floor_divide": _floor_divide,
}
EMITTERS: dict[str, Emitter] = {
    **{op: _each_vector(2, emit.OPERATIONS[op]) for op in ("add", "sub", "mul", "div")},
    **{op: _each_vector(1, emit.OPERATIONS[op]) for op in ("sigmoid", "tanh", "exp", "log", "sqrt")},
    **{op: _float_comparison(op) for op in ("less", "equal")},
    **{op: _float_fold(*fold) for op, fold in emit.FOLDS.items()},
    "maximum": _each_vector(2, maths.maximum),
    "minimum": _each_vector(2, lambda a, b: a.replace(b.compare("<", a), b)),
    **{f"integer {op}": _each_vector(2, _on_integers(function)) for op, function in INTEGER_OPERATIONS.items()},
    "integer clamp": _each_vector(3, _on_integers(lambda b, x, low, high: _smaller(b, _larger(b, x, low), high))),
    "integer scale_down": _each_vector(3, _on_integers(_scale_down)),
    "integer row_sum": _integer_fold(0, ir.IRBuilder.add),
    "integer row_max": _integer_fold(-(1 << 31), _larger),
    "where": _each_vector(3, _on_integers(lambda b, mask, x, y: b.select(b.icmp_signed("<", mask, INTS(None)), x, y))),
    "quantize": _each_vector(3, _quantize),
    "dequantize": _each_vector(3, _dequantize),
    "gather": _gather,
    "copy": _copy,
    # The routine at `c` multiplies `c_step` rows at `a`, of `a_step` values, by the packed weights at `b`.
    # Those rows are `b_step` bytes apart, and so are the results.
    "product": lambda b, k: call_at(b, k.c, k.a, k.b_step, k.b, k.out, k.b_step, k.c_step, k.width, k.a_step),
    "call": lambda builder, given: call_at(builder, given.a, given.b),
}
CODES = {name: code for code, name in enumerate(EMITTERS)}


@instruction
def _execute(builder: Any, first: Any, count: Any) -> None:
    fields = len(Instruction._fields)
    with denormals_flushed(builder), cgutils.for_range(builder, count) as loop:
        words = builder.gep(builder.inttoptr(first, INT64.as_pointer()), [builder.mul(loop.index, INT64(fields))])
        given = Instruction(*(builder.load(builder.gep(words, [INT64(k)])) for k in range(fields)))
        done = builder.append_basic_block("done")
        switch = builder.switch(given.code, done)
        for code, emitter in enumerate(EMITTERS.values()):
            switch.add_case(INT64(code), block := builder.append_basic_block())
            builder.position_at_end(block)
            emitter(builder, given)
            builder.branch(done)
        builder.position_at_end(done)


def _run(address: int) -> None:
    (table,) = ARGUMENTS(address)
    _execute((np.int64(table.ctypes.data), len(table)))


def routine(instructions: Sequence[Instruction]) -> Routine:
    """Whoever holds it must keep alive all that the instructions point to."""
    return Routine(_run, np.array(instructions, np.int64).reshape(-1, len(Instruction._fields)))
