"""Memory that holds bfloat16, read and written as float32 with instructions that every processor has."""

import math
from typing import Any

from llvmlite import ir

from nervpy.kernels.cpu.simd import FLOATS, INTS, LANES, Address, Vector

SHORTS, SIXTEEN = ir.VectorType(ir.IntType(16), LANES), INTS([16] * LANES)


def narrowed(vector: Vector) -> Any:
    """The bits of the nearest bfloat16, or of two the even one."""
    builder = vector.builder
    bits = builder.bitcast(vector.like(math.nan).replace(vector.compare("==", vector), vector).ir, INTS)
    half = builder.add(INTS([0x7FFF] * LANES), builder.and_(builder.lshr(bits, SIXTEEN), INTS([1] * LANES)))
    return builder.trunc(builder.lshr(builder.add(bits, half), SIXTEEN), SHORTS)


class NarrowAddress(Address):
    value_bytes = 2

    def load(self, mask: Any = None) -> Vector:
        builder, shorts = self.builder, self._read(SHORTS, "i16", mask)
        return Vector(builder, builder.bitcast(builder.shl(builder.zext(shorts, INTS), SIXTEEN), FLOATS))

    def store(self, vector: Vector, mask: Any = None) -> None:
        self._write(narrowed(vector), "i16", mask)
