"""LLVM's vector instructions, behind Python's operators."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, codegen

_FEATURES = (codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES).split(
    ","
)
IS_X86 = binding.get_process_triple().startswith("x86_64")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
HAS_VNNI = {16: "+avx512vnni", 8: "+avxvnni"}.get(LANES) in _FEATURES
# LLVM does not list this among an Arm host's features, so NumPy is asked.
_EXTENSIONS: dict[str, Any] = dict(np.show_config("dicts")["SIMD Extensions"])
HAS_SDOT = "ASIMDDP" in (*_EXTENSIONS.get("baseline", ()), *_EXTENSIONS.get("found", ()))
# For tests: any processor then trains as Zen 4 does, slowly.
EMULATES_BFLOAT16 = os.environ.get("NERVPY_EMULATE_BFLOAT16") == "1"
HAS_BFLOAT16 = EMULATES_BFLOAT16 or (LANES == 16 and "+avx512bf16" in _FEATURES)
# Intel's cores are slower with that instruction than with the two that it replaces. SSE4a tells AMD's from them.
GAINS_BY_BFLOAT16 = EMULATES_BFLOAT16 or (HAS_BFLOAT16 and "+sse4a" in _FEATURES)
REGISTERS = 16 if IS_X86 and LANES < 16 else 32
FLOAT_BYTES = 4

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)


def call(builder: Any, name: str, returns: Any, *args: Any, fastmath: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, fastmath=fastmath)


def assembly(builder: Any, text: str, constraints: str, *args: Any) -> Any:
    """An instruction whose intrinsic cannot be used. Its result has the type of its first argument."""
    binding.initialize_native_asmparser()
    kind = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.asm(kind, text, constraints, args, side_effect=False)


def call_at(builder: Any, address: Any, *integers: Any) -> None:
    """Call a routine that was compiled apart, and returns nothing."""
    kind = ir.FunctionType(ir.VoidType(), [INT64] * len(integers))
    builder.call(builder.inttoptr(address, kind.as_pointer()), integers)


def pause(builder: Any) -> None:
    """Tell the processor that this is a loop that waits."""
    if IS_X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())


def splat(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(None)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, INT32(0)), empty, INTS([0] * LANES))


def _arithmetic(instruction: str, swapped: bool = False) -> Callable[[Vector, Vector | float], Vector]:
    def apply(a: Vector, b: Vector | float) -> Vector:
        operands = (a.like(b).ir, a.ir) if swapped else (a.ir, a.like(b).ir)
        # Fusing a multiply with an add is the only liberty taken, so NaN and infinity keep their meaning.
        return Vector(a.builder, getattr(a.builder, instruction)(*operands, flags=("contract",)))

    return apply


class Vector:
    """LANES float32 values in a register."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", swapped=True)

    @staticmethod
    def constant(builder: Any, number: float) -> Vector:
        return Vector(builder, FLOATS([float(number)] * LANES))

    def like(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else Vector.constant(self.builder, other)

    def compare(self, relation: str, other: Vector | float) -> Any:
        return self.builder.fcmp_ordered(relation, self.ir, self.like(other).ir)

    def replace(self, mask: Any, other: Vector | float) -> Vector:
        """`other` in the lanes of `mask`, and this vector in the rest."""
        return Vector(self.builder, self.builder.select(mask, self.like(other).ir, self.ir))

    def clamp(self, low: float, high: float) -> Vector:
        raised = self.replace(self.compare("<", low), low)
        return raised.replace(raised.compare(">", high), high)

    def apply(self, intrinsic: str) -> Vector:
        return Vector(self.builder, call(self.builder, f"llvm.{intrinsic}.v{LANES}f32", FLOATS, self.ir))

    def fold(self, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """All the lanes combined, in every lane."""
        total, distance = self, LANES // 2
        while distance:
            swapped = self.builder.shuffle_vector(total.ir, total.ir, INTS([k ^ distance for k in range(LANES)]))
            total, distance = combine(total, Vector(self.builder, swapped)), distance // 2
        return total


class Address:
    """A place in memory that holds float32 values. A mask confines a load or store to some lanes."""

    value_bytes = FLOAT_BYTES

    def __init__(self, builder: Any, place: Any) -> None:
        self.builder, self.place = builder, place

    def plus(self, count: Any, stride: Any = None) -> Self:
        """`count` strides further on; a stride is in bytes, and by default one value's."""
        stride = self.value_bytes if stride is None else stride
        count, stride = (INT64(x) if isinstance(x, int) else x for x in (count, stride))
        pointer = self.builder.gep(self._as(ir.IntType(8)), [self.builder.mul(count, stride)])
        return type(self)(self.builder, pointer)

    def load(self, mask: Any = None) -> Vector:
        return Vector(self.builder, self._read(FLOATS, "f32", mask))

    def store(self, vector: Vector, mask: Any = None) -> None:
        self._write(vector.ir, "f32", mask)

    def broadcast(self) -> Vector:
        return Vector(self.builder, splat(self.builder, self.builder.load(self._as(FLOAT))))

    def store_first(self, vector: Vector) -> None:
        self.builder.store(self.builder.extract_element(vector.ir, INT32(0)), self._as(FLOAT))

    def prefetch(self) -> None:
        """Start bringing this line to the second-level cache. Any address is safe."""
        read, second_level, data = INT32(0), INT32(2), INT32(1)
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), self._as(ir.IntType(8)), read, second_level, data)

    def as_integer(self) -> Any:
        return self.builder.ptrtoint(self._as(FLOAT), INT64)

    def _read(self, kind: Any, lane_type: str, mask: Any) -> Any:
        if mask is None:
            return self.builder.load(self._as(kind), align=self.value_bytes)
        arguments = self._as(kind), INT32(self.value_bytes), mask, kind(None)
        return call(self.builder, f"llvm.masked.load.v{LANES}{lane_type}.p0", kind, *arguments)

    def _write(self, lanes: Any, lane_type: str, mask: Any) -> None:
        if mask is None:
            self.builder.store(lanes, self._as(lanes.type), align=self.value_bytes)
        else:
            arguments = lanes, self._as(lanes.type), INT32(self.value_bytes), mask
            call(self.builder, f"llvm.masked.store.v{LANES}{lane_type}.p0", ir.VoidType(), *arguments)

    def _as(self, kind: Any) -> Any:
        convert = self.builder.inttoptr if self.place.type == INT64 else self.builder.bitcast
        return convert(self.place, kind.as_pointer())


class Variable:
    """A vector that a loop updates."""

    def __init__(self, start: Vector) -> None:
        self.builder, self.cell = start.builder, cgutils.alloca_once_value(start.builder, start.ir)

    def get(self) -> Vector:
        return Vector(self.builder, self.builder.load(self.cell))

    def set(self, vector: Vector) -> None:
        self.builder.store(vector.ir, self.cell)


def lane_numbers(builder: Any, first: Any) -> Any:
    return builder.add(splat(builder, builder.trunc(first, INT32)), INTS(list(range(LANES))))


def lanes_below(builder: Any, first: Any, end: Any) -> Any:
    """The mask of those of the columns first, first + 1... that come before `end`."""
    return builder.icmp_signed("<", lane_numbers(builder, first), splat(builder, builder.trunc(end, INT32)))


def across(builder: Any, width: Any, body: Callable[[Any, Any], None]) -> None:
    """Emit `body(column, mask)` for each vector of a row. Only the last, partial one has a mask."""
    whole = builder.and_(width, INT64(-LANES))
    with cgutils.for_range_slice(builder, INT64(0), whole, INT64(LANES)) as (column, _):
        body(column, None)
    with builder.if_then(builder.icmp_signed("<", whole, width)):
        body(whole, lanes_below(builder, whole, width))


@contextmanager
def denormals_flushed(builder: Any) -> Iterator[None]:
    """Vanishing gradients become denormal numbers, on which some x86 processors are a hundred times slower."""
    if not IS_X86:
        yield
        return
    flush_to_zero, denormals_are_zero = 0x8000, 0x40
    before, during = cgutils.alloca_once(builder, INT32), cgutils.alloca_once(builder, INT32)
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), before)
    builder.store(builder.or_(builder.load(before), INT32(flush_to_zero | denormals_are_zero)), during)
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), during)
    yield
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), before)
