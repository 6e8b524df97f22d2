"""An affine transform in integers."""

import numpy as np

from nervpy.cumat.cpu.integer_product import pack
from nervpy.cumat.cpu.integer_rows import Affine, run_affine
from nervpy.cumat.device import Matrix
from nervpy.cumat.integer.grid import Grid
from nervpy.cumat.integer.tensors import multiplier


class QAffine:
    """int8 weights (inputs x outputs) on `scale`, and an int32 bias on that times the input's."""

    def __init__(self, weights: Matrix, bias: Matrix, scale: float, x: Grid, y: Grid) -> None:
        numbers = x.zero_point, y.zero_point, *multiplier(scale * x.scale / y.scale)
        self.prepared = Affine(pack(weights.T), np.array(bias, np.int32).reshape(weights.shape[1]), *numbers)
        self._inputs, self._outputs = weights.shape

    def run(self, x: Matrix) -> Matrix:
        y = np.empty((len(x), self._outputs), np.int8)
        run_affine(y, x.reshape(len(x), self._inputs).copy(), self.prepared)
        return y
