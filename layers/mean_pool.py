import numpy as np

from nervpy.core import Layout, Matrices, register_layer
from nervpy.core.description import Description
from nervpy.core.pooling import PoolingLayer
from nervpy.cumat import Matrix, Value


@register_layer("mean_pool")
class MeanPoolLayer(PoolingLayer):
    """One frame for each utterance: the mean of its frames."""

    def describe(self, d: Description, x: Value) -> Value:
        """The mean so far."""
        frames, mean = d.state(0), d.state(x.width)
        return d.carry(mean, mean + (x - mean) / d.carry(frames, frames + 1))

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        output[0][...] = layout.by_step(input[0]).sum(0) * layout.on_device(self.device, _shares)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        layout.by_step(next_bp_err[0])[...] = bp_err[0] * layout.on_device(self.device, _shares)


def _shares(layout: Layout) -> Matrix:
    return 1 / np.maximum(layout.lengths, 1)[:, None]
