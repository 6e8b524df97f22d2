from nervpy import cumat
from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import Value


@register_layer("sigmoid")
class SigmoidLayer(FormulaLayer):
    """y = 1 / (1 + exp(-x))."""

    gives_probabilities = True

    def formula(self, x: Value) -> Value:
        return cumat.sigmoid(x)
