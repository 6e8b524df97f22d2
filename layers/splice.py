from collections.abc import Sequence

from nervpy.core import Layer, Layout, Matrices, register_layer
from nervpy.core.context import FrameContext
from nervpy.validation import Count, Whole


@register_layer("splice")
class SpliceLayer(Layer):
    """y[t] = x[t * stride - left], ..., x[t * stride + right] side by side. An utterance's edge frames repeat.

    `right` defaults to `left`. `splice(0, 2, stride=3)` stacks frames in threes.
    """

    has_memory = True
    examples = (([3], {"left": 2}), ([4], {"left": 0, "right": 2, "stride": 3}), ([2], {"left": 9, "right": 0}))

    def setup(self, left: Whole, right: Whole | None = None, *, stride: Count = 1) -> None:
        self.look_ahead, self.stride = left if right is None else right, stride
        self.context = FrameContext(range(-left, int(self.look_ahead) + 1), stride, self.device)
        self.dim_out = [self.dim_in[0] * len(self.context.offsets)]

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0].subsampled(self.context.stride)]

    def propagate(self, input: Matrices, output: Matrices) -> None:
        self.context.gather(output[0], input[0], self.layout_of(input))

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        self.context.scatter(next_bp_err[0], bp_err[0], self.layout_of(input))
