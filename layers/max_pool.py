import math

from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.cumat import Value


@register_layer("max_pool")
class MaxPoolLayer(Layer):
    """One frame for each utterance: the largest value of each column. Frames that tie share the gradient."""

    replayable = True

    def describe(self, d: Description, x: Value) -> Value:
        return d.max_pool(x)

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
