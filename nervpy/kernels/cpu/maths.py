"""Elementary functions on vectors, each good to 5e-7."""

import math
from collections.abc import Sequence

from nervpy.kernels.cpu.simd import FLOATS, INTS, LANES, Vector
from nervpy.kernels.stores import HASH_ROUNDS, HASH_SPREAD

# The usual 13/6 rational approximation, in powers of x squared; float32's tanh is 1 beyond the limit.
TANH_LIMIT = 7.90531110763549805
TANH_ABOVE = (
    4.89352455891786e-03,
    6.37261928875436e-04,
    1.48572235717979e-05,
    5.12229709037114e-08,
    -8.60467152213735e-11,
    2.00018790482477e-13,
    -2.76076847742355e-16,
)
TANH_BELOW = (4.89352518554385e-03, 2.26843463243900e-03, 1.18534705686654e-04, 1.19825839466702e-06)
LN2_HIGH = 355 / 512  # few enough bits that its product with an exponent is exact
MANTISSA_BITS, EXPONENT_BIAS = 23, 127
ROUNDER = 1.5 * 2**MANTISSA_BITS + EXPONENT_BIAS  # adding this leaves no bits for a fraction


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def tanh(x: Vector) -> Vector:
    x = x.clamp(-TANH_LIMIT, TANH_LIMIT)
    return x * polynomial(x * x, TANH_ABOVE) / polynomial(x * x, TANH_BELOW)


def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


def exp(x: Vector) -> Vector:
    """2**n * exp(r), where x = n ln 2 + r. Beyond the clamp 2**n is 0 or infinity."""
    builder, x = x.builder, x.clamp(-88.0, 88.8)
    shifted = x * (1 / math.log(2)) + ROUNDER  # its lowest bits are now those of the exponent of 2**n
    n = shifted - ROUNDER
    r = x - n * LN2_HIGH - n * (math.log(2) - LN2_HIGH)
    power = builder.bitcast(builder.shl(builder.bitcast(shifted.ir, INTS), _ints(MANTISSA_BITS)), FLOATS)
    return polynomial(r, [1 / math.factorial(k) for k in range(7)]) * Vector(builder, power)


def log(x: Vector) -> Vector:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = 2**n * m and m is within a factor of sqrt 2 of 1."""
    builder, root_half = x.builder, 0x3F3504F3
    bits = builder.bitcast(x.ir, INTS)
    n = builder.ashr(builder.sub(bits, _ints(root_half)), _ints(MANTISSA_BITS))
    m = Vector(builder, builder.bitcast(builder.sub(bits, builder.shl(n, _ints(MANTISSA_BITS))), FLOATS))
    s = (m - 1) / (m + 1)
    y = Vector(builder, builder.sitofp(n, FLOATS)) * math.log(2) + s * polynomial(
        s * s, [2 / k for k in range(1, 11, 2)]
    )
    y = y.replace(x.compare("==", 0), -math.inf).replace(x.compare("==", math.inf), math.inf)
    return y.replace(builder.not_(x.compare(">=", 0)), math.nan)


def maximum(a: Vector, b: Vector) -> Vector:
    return a.replace(b.compare(">", a), b)


def hash_pair(a: Vector, b: Vector) -> Vector:
    builder = a.builder
    bits = builder.add(builder.mul(builder.fptosi(a.ir, INTS), _ints(HASH_SPREAD)), builder.fptosi(b.ir, INTS))
    for shift, factor in HASH_ROUNDS:
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _ints(shift))), _ints(factor))
    return Vector(builder, builder.sitofp(builder.lshr(bits, _ints(8)), FLOATS))


def _ints(number: int) -> object:
    return INTS([number] * LANES)
