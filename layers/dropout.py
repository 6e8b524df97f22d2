from collections.abc import Sequence

from nervpy import cumat
from nervpy.core import FormulaLayer, Matrices, register_layer
from nervpy.core.description import Description
from nervpy.cumat import Matrix, Value
from nervpy.validation import Fraction


@register_layer("dropout")
class DropoutLayer(FormulaLayer):
    """In training, each value is zeroed with probability `rate` and the rest are divided by 1 - rate."""

    keeps_values = is_identity = True
    examples = (([21], {"rate": 0.3}),)

    def setup(self, rate: Fraction = 0.5) -> None:
        self.rate = rate

    def extras(self, input: Matrices) -> Sequence[Matrix | float]:
        layout, rate = self.layout_of(input), self.rate if self.training else 0.0
        return rate, self.random_key(), layout.row_streams(self.device), layout.row_steps(self.device)

    def describe(self, d: Description, x: Value) -> Value:
        return x

    def formula(self, x: Value, rate: Value, *keys: Value) -> Value:
        return x * cumat.dropout_mask(x, rate, *keys)
