"""Products of many rows with int8 weights: all in integers, or between floats for cells whose gates stay float."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import carray, typeof, types
from numba.extending import intrinsic

from nervpy.devices.device import CACHE_LINE, Device, Matrix
from nervpy.kernels.cpu.compiler import compile_callback, compile_kernel, inlined
from nervpy.kernels.cpu.fixed_point import rescale, saturate
from nervpy.kernels.cpu.integer_product import GROUP, OPERAND, PANEL, multiply, pack
from nervpy.program.grid import symmetric


class Affine(NamedTuple):
    packed: Matrix
    taps: Matrix  # in place of `packed`, a row of weights for each frame of x, if each column has a filter of its own
    bias: Matrix
    z_x: int
    z_y: int
    mantissa: int
    exponent: int

    def scratch(self, inputs: int) -> tuple[Matrix, Matrix]:
        return np.zeros(len(self.bias) + PANEL, np.int32), np.zeros(inputs + GROUP, OPERAND)


@inlined
def _filter(sums: Matrix, taps: Matrix, x: Matrix, z_x: int) -> None:
    width = taps.shape[1]
    for j in range(width):
        sums[j] = 0
    for k in range(len(taps)):
        frame = x[k * width :]
        for j in range(width):
            sums[j] += (frame[j] - z_x) * taps[k, j]


@inlined
def affine_row(y: Matrix, x: Matrix, affine: Affine, sums: Matrix, operands: Matrix) -> None:
    packed, taps, bias, z_x, z_y, mantissa, exponent = affine
    if len(taps):
        _filter(sums, taps, x, z_x)
    else:
        multiply(sums, packed, x, z_x, operands)
    for j in range(len(bias)):
        y[j] = saturate(rescale(np.int64(sums[j]) + bias[j], mantissa, exponent) + z_y, 8)


def _affine(y: Matrix, x: Matrix, affine: Affine, sums: Matrix, operands: Matrix) -> None:
    for row in range(len(x)):
        affine_row(y[row], x[row], affine, sums, operands)


def run_affine(y: Matrix, x: Matrix, affine: Affine) -> None:
    arguments = y, x, affine, *affine.scratch(x.shape[1])
    _affine_kernel(typeof(arguments))(*arguments)


@cache
def _affine_kernel(kinds: Any) -> Any:
    return compile_kernel(_affine, types.void(*kinds))


def pack_with_scale(weights: Matrix) -> Matrix:
    """Float weights, inputs x outputs, as int8 for `step_product`. Their scale takes the first cache line."""
    integers, scale = symmetric(weights)
    panels = pack(integers.T).reshape(-1)
    packed = Device().zeros(1, (CACHE_LINE + len(panels)) // 4)
    packed[0, 0], packed.view(np.int8)[0, CACHE_LINE:] = scale, panels
    return packed


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    """An integer as what `numba.carray` takes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate


def _step_product(a: int, a_row: int, packed: int, c: int, c_row: int, rows: int, columns: int, depth: int) -> None:
    """c = a @ packed. Each row of `a` is made int8 on a scale of its own, so rows do not affect each other."""
    panels, padded_depth = (columns + PANEL - 1) // PANEL, (depth + GROUP - 1) // GROUP * GROUP
    weights = carray(_pointer(packed + CACHE_LINE), (panels, (4 + padded_depth) * PANEL), np.int8)
    weight_scale = carray(_pointer(packed), 1, np.float32)[0]
    sums = np.empty(panels * PANEL, np.int32)
    operands = np.zeros(depth + GROUP, OPERAND)
    integers = np.empty(depth, np.int8)
    for row in range(rows):
        x = carray(_pointer(a + row * a_row), depth, np.float32)
        y = carray(_pointer(c + row * c_row), columns, np.float32)
        largest = np.float32(1e-20)
        for k in range(depth):
            largest = max(largest, abs(x[k]))
        for k in range(depth):
            integers[k] = np.rint(x[k] * (np.float32(127) / largest))
        multiply(sums, weights, integers, 0, operands)
        for j in range(columns):
            y[j] = np.float32(sums[j]) * (weight_scale * largest / np.float32(127))


@cache
def step_product() -> Any:
    return compile_callback(_step_product, types.void(*[types.int64] * 8))


def multiply_floats(out: Matrix, x: Matrix, packed: Matrix) -> None:
    """out = x @ packed, for float32 matrices with contiguous rows, whose shapes the caller has checked."""
    left, result = (x.ctypes.data, x.strides[0]), (out.ctypes.data, out.strides[0])
    step_product().ctypes(*left, packed.ctypes.data, *result, *out.shape, x.shape[1])
