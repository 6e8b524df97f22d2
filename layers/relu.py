from nervpy import cumat
from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import Value


@register_layer("relu")
class ReLULayer(FormulaLayer):
    """y = max(x, 0)."""

    def formula(self, x: Value) -> Value:
        return cumat.relu(x)
