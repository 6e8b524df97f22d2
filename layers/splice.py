from collections.abc import Sequence

from nervpy import cumat
from nervpy.core import Examples, Layer, Layout, Matrices, register_layer
from nervpy.core.operations import Window
from nervpy.validation import Reach, Stride


@register_layer("splice")
class SpliceLayer(Layer):
    """y[t] = x[t * stride - left], ..., x[t * stride + right] side by side. An utterance's edge frames repeat.

    `right` defaults to `left`. `splice(0, 2, stride=3)` stacks frames in threes.
    """

    keeps_values = True
    has_memory = True
    stride: int
    examples: Examples = (
        ([3], {"left": 2}),
        ([4], {"left": 0, "right": 2, "stride": 3}),
        ([2], {"left": 9, "right": 0}),
    )

    def setup(self, left: Reach, right: Reach | None = None, *, stride: Stride = 1) -> None:
        self.offsets = range(-left, (left if right is None else right) + 1)
        self.look_back, self.look_ahead, self.stride = left, self.offsets[-1], stride
        self.dim_out = [self.dim_in[0] * len(self.offsets)]

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0].subsampled(self.stride)]

    def operation(self) -> Window:
        return Window(self.offsets, self.stride, repeats_edges=True)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        cumat.take_rows(output[0], input[0], self.layout_of(input).neighbours(self.offsets, self.stride, self.device))

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        rows = self.layout_of(input).neighbours(self.offsets, self.stride, self.device)
        next_bp_err[0].fill(0)
        cumat.add_to_rows(next_bp_err[0], bp_err[0], rows)
