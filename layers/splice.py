from nervpy.core import Examples, register_layer
from nervpy.core.time_window import TimeWindowLayer
from nervpy.program.program import Window
from nervpy.validation import Reach, Stride


@register_layer("splice")
class SpliceLayer(TimeWindowLayer):
    """y[t] = x[t * stride - left], ..., x[t * stride + right] side by side. An utterance's edge frames repeat.

    `right` defaults to `left`. `splice(0, 2, stride=3)` stacks frames in threes.
    """

    examples: Examples = (
        ([3], {"left": 2}),
        ([4], {"left": 0, "right": 2, "stride": 3}),
        ([2], {"left": 9, "right": 0}),
    )

    def setup(self, left: Reach, right: Reach | None = None, *, stride: Stride = 1) -> None:
        super().setup(Window(range(-left, (left if right is None else right) + 1), stride, repeats_edges=True))
