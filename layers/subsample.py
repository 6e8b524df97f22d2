from nervpy.core import register_layer
from nervpy.layers.splice import SpliceLayer
from nervpy.validation import Stride


@register_layer("subsample")
class SubsampleLayer(SpliceLayer):
    """y[t] = x[t * factor]."""

    examples = (([4], {"factor": 3}),)

    def setup(self, factor: Stride) -> None:  # type: ignore[override]
        super().setup(0, stride=factor)
