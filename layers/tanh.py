from nervpy import cumat
from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import Value


@register_layer("tanh")
class TanhLayer(FormulaLayer):
    """y = tanh(x)."""

    def formula(self, x: Value) -> Value:
        return cumat.tanh(x)
