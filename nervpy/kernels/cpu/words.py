"""The operands of a product, as words of 32 bits: one float32, or two bfloat16 that are neighbours in depth.

Sums are float32 either way, so tiles and panels have one shape for both.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from nervpy.kernels.cpu.narrow import narrowed
from nervpy.kernels.cpu.simd import (
    EMULATES_BFLOAT16,
    FLOATS,
    HAS_BFLOAT16,
    INT32,
    INT64,
    INTS,
    LANES,
    Address,
    Vector,
    assembly,
    lanes_below,
)

HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)
INTERLEAVED = ir.VectorType(INT32, 2 * LANES)([k // 2 + k % 2 * LANES for k in range(2 * LANES)])


class Float32:
    per_word = 1

    def multiply_add(self, total: Vector, a: Vector, b: Vector) -> Vector:
        return total + a * b

    def along(self, source: Address, count: Any = None) -> Vector:
        """Words from values that follow one another in depth. With a count, zeros come after so many."""
        return _load(source, 0, count)

    def down(self, source: Address, row: Any, rows: Any, mask: Any) -> Vector:
        """A word for each column, where depth runs down `rows` rows that are `row` bytes apart."""
        return source.load(mask)


class BFloat16(Float32):
    per_word = 2

    def multiply_add(self, total: Vector, a: Vector, b: Vector) -> Vector:
        if EMULATES_BFLOAT16:
            (a_low, a_high), (b_low, b_high) = _widened(a), _widened(b)
            return total + a_high * b_high + a_low * b_low
        return _assembly("vdpbf16ps $3, $2, $0", "=v,0,v,v", total, a, b)

    def along(self, source: Address, count: Any = None) -> Vector:
        return _rounded(_load(source, 0, count), _load(source, LANES, count))

    def down(self, source: Address, row: Any, rows: Any, mask: Any) -> Vector:
        builder = source.builder
        is_last = builder.icmp_signed("==", rows, INT64(1))
        below = source.plus(builder.select(is_last, INT64(0), row), 1).load(mask).replace(is_last, 0)
        halves = builder.bitcast(_rounded(source.load(mask), below).ir, HALVES)
        return Vector(builder, builder.bitcast(builder.shuffle_vector(halves, halves, INTERLEAVED), FLOATS))


def each_kind(builder: Any, per_word: Any) -> Iterator[Float32]:
    """The body of a loop over this is emitted for each kind of word, and runs for the one that `per_word` names."""
    for kind in (Float32(), BFloat16())[: 1 + HAS_BFLOAT16]:
        with builder.if_then(builder.icmp_signed("==", per_word, INT64(kind.per_word))):
            yield kind


def _load(source: Address, first: int, count: Any) -> Vector:
    return source.plus(first).load(None if count is None else lanes_below(source.builder, INT64(first), count))


def _rounded(first: Vector, second: Vector) -> Vector:
    if EMULATES_BFLOAT16:
        builder, in_order = first.builder, ir.VectorType(INT32, 2 * LANES)(list(range(2 * LANES)))
        return Vector(
            builder, builder.bitcast(builder.shuffle_vector(narrowed(first), narrowed(second), in_order), FLOATS)
        )
    return _assembly("vcvtne2ps2bf16 $1, $2, $0", "=v,v,v", first, second)


def _widened(words: Vector) -> list[Vector]:
    builder, bits = words.builder, words.builder.bitcast(words.ir, INTS)
    halves = builder.shl(bits, INTS([16] * LANES)), builder.and_(bits, INTS([-1 << 16] * LANES))
    return [Vector(builder, builder.bitcast(half, FLOATS)) for half in halves]


def _assembly(text: str, constraints: str, *operands: Vector) -> Vector:
    """LLVM's intrinsics for these take a type that llvmlite lacks."""
    builder = operands[0].builder
    return Vector(builder, assembly(builder, text, constraints, *(each.ir for each in operands)))
