from nervpy import cumat
from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import Value


@register_layer("softmax")
class SoftmaxLayer(FormulaLayer):
    """y = exp(x) / sum(exp(x)), over each frame."""

    gives_probabilities = True

    def formula(self, x: Value) -> Value:
        return cumat.row_softmax(x)
