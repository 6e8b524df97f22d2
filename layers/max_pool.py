import math
from collections.abc import Sequence

from nervpy.core import Layer, Layout, Matrices, register_layer


@register_layer("max_pool")
class MaxPoolLayer(Layer):
    """One frame for each utterance: the largest value of each column. Frames that tie share the gradient."""

    has_memory = True
    stride = math.inf

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0].pooled()]

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        candidates = self.work.matrix("candidates", *input[0].shape)
        candidates[...] = input[0]
        layout.fill_padding(candidates, self.device, -math.inf)
        output[0][...] = layout.by_step(candidates).max(0)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        error = layout.by_step(next_bp_err[0])
        error[...] = layout.by_step(self.work.matrix("candidates", *input[0].shape)) == output[0]
        error *= bp_err[0] / error.sum(0).clip(1, None)
