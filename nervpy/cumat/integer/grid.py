"""The real values that int8 stands for."""

from typing import Any, NamedTuple

import numpy as np

from nervpy.cumat.device import Matrix

SMALLEST_RANGE = 1e-6  # keeps the scale of an all-zero tensor positive
LARGEST_BIAS = 2**30  # half of int32's range is left for the product that the bias is added to


class Grid(NamedTuple):
    """value = scale * (integer - zero_point). Zero is always on the grid, so padding is too."""

    scale: float
    zero_point: int

    @staticmethod
    def covering(values: Matrix) -> "Grid":
        low, high = min(float(values.min()), 0), max(float(values.max()), 0)
        scale = float(np.float32(max(high - low, SMALLEST_RANGE) / 255))
        return Grid(scale, min(max(round(-128 - low / scale), -128), 127))

    def integers(self, values: Matrix) -> Matrix:
        """Exact for values that are on the grid."""
        steps = np.rint(values.astype(np.float32) / np.float32(self.scale)) + np.float32(self.zero_point)
        return np.asarray(np.fmin(np.fmax(steps, -128), 127), np.int8)

    def values(self, integers: Matrix) -> Matrix:
        return (integers.astype(np.float32) - np.float32(self.zero_point)) * np.float32(self.scale)


def symmetric(values: Matrix, dtype: Any = np.int8) -> tuple[Matrix, float]:
    """Integers and their scale, with no zero point."""
    scale = float(np.float32(max(float(np.abs(values).max()), SMALLEST_RANGE) / np.iinfo(dtype).max))
    return np.rint(values / scale).astype(dtype), scale


def weights_and_bias(weights: Matrix, bias: Matrix, x_scale: float) -> tuple[Matrix, Matrix, float]:
    """int8 weights, the int32 bias of their product, and the weights' scale, which is never too fine for the bias."""
    integers, scale = symmetric(weights)
    if (needed := float(np.float32(np.abs(bias).max() / (x_scale * LARGEST_BIAS)))) > scale:
        integers, scale = np.rint(weights / needed).astype(np.int8), needed
    return integers, bias_integers(bias, scale * x_scale), scale


def bias_integers(values: Matrix, scale: float) -> Matrix:
    return np.asarray(np.rint(values.astype(np.float64) / scale).clip(-LARGEST_BIAS, LARGEST_BIAS), np.int32)
