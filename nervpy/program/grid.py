"""The real values that integers stand for."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SMALLEST_RANGE = 1e-6  # keeps the scale of an all-zero tensor positive
LARGEST_BIAS = 2**30  # half of int32's range is left for the product that the bias is added to


class Grid(NamedTuple):
    """value = scale * (integer - zero_point). Zero is always on the grid, so padding is too."""

    scale: float
    zero_point: int
    bits: int = 8

    @staticmethod
    def covering(low: float, high: float) -> "Grid":
        """In 8 bits."""
        low, high = min(low, 0), max(high, 0)
        scale = float(np.float32(max(high - low, SMALLEST_RANGE) / 255))
        return Grid(scale, min(max(round(-128 - low / scale), -128), 127))

    @property
    def limits(self) -> tuple[int, int]:
        """32 bits keep one spare, so that a sum of two cannot overflow."""
        top = 1 << (self.bits - 1 - (self.bits >= 32))
        return -top, top - 1

    @property
    def dtype(self) -> str:
        return f"int{self.bits}"

    def integers(self, values: Array) -> Array:
        """Exact for values that are on the grid."""
        steps = np.rint(values.astype(np.float32) / np.float32(self.scale)) + np.float32(self.zero_point)
        return np.asarray(np.nan_to_num(steps.astype(np.float64)).clip(*self.limits), self.dtype)

    def values(self, integers: Array) -> Array:
        return (integers.astype(np.float32) - np.float32(self.zero_point)) * np.float32(self.scale)


WHOLE = Grid(1.0, 0, 32)  # the steps of a calculation, which stand for nothing by themselves


def symmetric(values: Array, dtype: Any = np.int8) -> tuple[Array, float]:
    """Integers and their scale, with no zero point."""
    scale = float(np.float32(max(float(np.abs(values).max()), SMALLEST_RANGE) / np.iinfo(dtype).max))
    return np.rint(values / scale).astype(dtype), scale


def weights_and_bias(weights: Array, bias: Array, x_scale: float, axis: int | None = None) -> tuple[Array, Array, Any]:
    """int8 weights, the int32 bias of their product, and the weights' scale, which is never too fine for the bias.

    With the axis 0, each column has a scale of its own.
    """
    for_weights = np.maximum(np.abs(weights).max(axis), SMALLEST_RANGE) / 127
    for_bias = np.abs(bias).max(axis) / (x_scale * LARGEST_BIAS)
    scale = np.maximum(for_weights, for_bias).astype(np.float32)
    return np.rint(weights / scale).astype(np.int8), bias_integers(bias, scale.astype(np.float64) * x_scale), scale


def bias_integers(values: Array, scale: float | Array) -> Array:
    return np.asarray(np.rint(values.astype(np.float64) / scale).clip(-LARGEST_BIAS, LARGEST_BIAS), np.int32)
