import math

from nervpy.core import Matrices, register_layer
from nervpy.core.description import Description
from nervpy.core.operations import Maximum
from nervpy.core.pooling import PoolingLayer
from nervpy.cumat import Value, where


@register_layer("max_pool")
class MaxPoolLayer(PoolingLayer):
    """One frame for each utterance: the largest value of each column. Frames that tie share the gradient."""

    keeps_values = True

    def describe(self, d: Description, x: Value) -> Value:
        """The largest so far."""
        largest = d.state(x.width, -math.inf)
        return d.carry(largest, where(x < largest, largest, x))

    def operation(self) -> Maximum:
        return Maximum()

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        candidates = self.work.matrix("candidates", *input[0].shape)
        candidates[...] = input[0]
        layout.fill_padding(candidates, self.device, -math.inf)
        output[0][...] = layout.by_step(candidates).max(0) if layout.steps else 0

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        error = layout.by_step(next_bp_err[0])
        error[...] = layout.by_step(self.work.matrix("candidates", *input[0].shape)) == output[0]
        error *= bp_err[0] / error.sum(0).clip(1, None)
