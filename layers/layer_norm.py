from nervpy import cumat
from nervpy.core import FormulaLayer, register_layer
from nervpy.core.param import BIAS
from nervpy.cumat import Value


@register_layer("layer_norm")
class LayerNormLayer(FormulaLayer):
    """y = (x - mean) / sqrt(variance + 1e-5) * gain + bp, with each frame's own mean and variance."""

    examples = (([5], {}), ([37], {}))

    def setup(self) -> None:
        self.param("gain", (1, self.dim_in[0]), 1.0)
        self.param("bp", (1, self.dim_in[0]), kind=BIAS)

    def formula(self, x: Value, gain: Value, bp: Value) -> Value:
        return cumat.standardize(x) * gain + bp
