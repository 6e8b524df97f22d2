from nervpy.core import FormulaLayer, register_layer
from nervpy.core.layer import require_equal_widths
from nervpy.cumat import Value


@register_layer("multiply")
class MultiplyLayer(FormulaLayer):
    """y = x1 * x2, value by value: a mask or a gate."""

    inputs = 2
    examples = (([21, 21], {}),)

    def setup(self) -> None:
        require_equal_widths(self)

    def formula(self, a: Value, b: Value) -> Value:
        return a * b
