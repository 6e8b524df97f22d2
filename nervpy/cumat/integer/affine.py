"""An affine transform in integers."""

import numpy as np

from nervpy.cumat.cpu.integer_product import pack
from nervpy.cumat.cpu.integer_rows import affine_kernel
from nervpy.cumat.device import Matrix
from nervpy.cumat.integer.grid import Grid
from nervpy.cumat.integer.tensors import multiplier


class QAffine:
    """int8 weights (inputs x outputs) on `scale`, and an int32 bias on that times the input's."""

    def __init__(self, weights: Matrix, bias: Matrix, scale: float, x: Grid, y: Grid) -> None:
        self._packed, self._bias = pack(weights.T), np.array(bias, np.int32).reshape(weights.shape[1])
        self._inputs, self._numbers = len(weights), (x.zero_point, y.zero_point, *multiplier(scale * x.scale / y.scale))

    def run(self, x: Matrix) -> Matrix:
        y = np.empty((len(x), len(self._bias)), np.int8)
        affine_kernel()(y, x.reshape(len(x), self._inputs).copy(), self._packed, self._bias, *self._numbers)
        return y
