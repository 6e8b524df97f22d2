import operator

import numpy as np

from nervpy import cumat
from nervpy.core import Description, Layer, Layout, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value


@register_layer("mean_pool")
class MeanPoolLayer(Layer):
    """One frame for each utterance: the mean of its frames."""

    replayable = True
    traits = Traits(is_taped=True)

    def describe(self, d: Description, x: Value) -> Value:
        return d.mean_pool(x)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        cumat.sum_steps(output[0], input[0])
        _times(output[0], self.layout_of(input).on_device(self.device, _shares), out=output[0])

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout, error = self.layout_of(input), self.work.matrix("error", *bp_err[0].shape)
        _times(bp_err[0], layout.on_device(self.device, _shares), out=error)
        cumat.assign(layout.by_step(next_bp_err[0]), error)


_times = cumat.rowwise(operator.mul)


def _shares(layout: Layout) -> Matrix:
    return 1 / np.maximum(layout.lengths, 1)[:, None]
