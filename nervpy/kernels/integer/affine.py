"""An affine transform in integers."""

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.integer_product import pack
from nervpy.kernels.cpu.integer_rows import Affine, run_affine
from nervpy.kernels.integer.tensors import multiplier
from nervpy.program.grid import Grid


class QAffine:
    """int8 weights (inputs x outputs) on `scale`, and an int32 bias on that times the input's.

    With `depthwise`, the inputs are as many frames as the weights have rows, and each column has a filter of its own.
    """

    def __init__(self, weights: Matrix, bias: Matrix, scale: float, x: Grid, y: Grid, depthwise: bool = False) -> None:
        numbers = x.zero_point, y.zero_point, *multiplier(scale * x.scale / y.scale)
        self._inputs, self._outputs = weights.size if depthwise else len(weights), weights.shape[1]
        none = np.zeros((0, self._outputs), np.int8)
        packed, taps = (none, np.array(weights)) if depthwise else (pack(weights.T), none)
        self.prepared = Affine(packed, taps, np.array(bias, np.int32).reshape(self._outputs), *numbers)

    def run(self, x: Matrix) -> Matrix:
        y = np.empty((len(x), self._outputs), np.int8)
        run_affine(y, x.reshape(len(x), self._inputs).copy(), self.prepared)
        return y
