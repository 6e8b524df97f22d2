from nervpy.core import FormulaLayer, register_layer
from nervpy.core.layer import require_equal_widths
from nervpy.cumat import Value


@register_layer("add")
class AddLayer(FormulaLayer):
    """The sum of the inputs. A residual connection is `(_, _ >> lstm(n)) >> add()`."""

    inputs = None
    examples = (([5, 5], {}), ([18, 18, 18], {}))

    def setup(self) -> None:
        require_equal_widths(self)

    def formula(self, first: Value, *rest: Value) -> Value:
        return sum(rest, first)
