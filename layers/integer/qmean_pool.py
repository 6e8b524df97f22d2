import math

import numpy as np

from nervpy.core import Layout, register_layer
from nervpy.core.integer_layer import Calibration, IntegerForm, IntegerLayer
from nervpy.core.operations import IntegerMean
from nervpy.cumat import Matrix
from nervpy.layers.mean_pool import MeanPoolLayer
from nervpy.program.grid import Grid


@register_layer("qmean_pool")
class QMeanPoolLayer(IntegerLayer):
    """`mean_pool` as an integer sum and a division that rounds halves up. The result is on the input's grid."""

    has_memory = True
    stride = math.inf
    examples = (([5], {"type": "mean_pool"}),)

    @classmethod
    def convert(cls, seen: Calibration) -> IntegerForm | None:
        return IntegerForm({"x": seen.grid}, seen.grid) if type(seen.layer) is MeanPoolLayer else None

    def setup(self, *, x: Grid) -> None:
        self.x = x

    def operation(self) -> IntegerMean:
        return IntegerMean(self.x, self.x)

    def compute(self, x: Matrix, layout: Layout) -> Matrix:
        steps = self.x.integers(x).astype(np.int64) - self.x.zero_point
        sums, counts = layout.by_step(steps).sum(0), np.maximum(layout.lengths, 1)
        return self.x.values((2 * sums + counts[:, None]) // (2 * counts[:, None]) + self.x.zero_point)
