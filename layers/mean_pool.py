import numpy as np

from nervpy.core import Description, Layer, Layout, Matrices, register_layer
from nervpy.cumat import Matrix, Value


@register_layer("mean_pool")
class MeanPoolLayer(Layer):
    """One frame for each utterance: the mean of its frames."""

    replayable = True

    def describe(self, d: Description, x: Value) -> Value:
        return d.mean_pool(x)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        output[0][...] = layout.by_step(input[0]).sum(0) * layout.on_device(self.device, _shares)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        layout.by_step(next_bp_err[0])[...] = bp_err[0] * layout.on_device(self.device, _shares)


def _shares(layout: Layout) -> Matrix:
    return 1 / np.maximum(layout.lengths, 1)[:, None]
