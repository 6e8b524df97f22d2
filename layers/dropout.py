from collections.abc import Sequence

from nervpy import cumat
from nervpy.core import Description, FormulaLayer, Matrices, randomness, register_layer
from nervpy.cumat import Matrix, Value
from nervpy.validation import Fraction


@register_layer("dropout")
class DropoutLayer(FormulaLayer):
    """In training, each value is zeroed with probability `rate` and the rest are divided by 1 - rate."""

    replayable = True
    traits = FormulaLayer.traits
    examples = (([21], {"rate": 0.3}),)

    def setup(self, rate: Fraction = 0.5) -> None:
        self.rate = rate

    def extras(self, input: Matrices) -> Sequence[Matrix | float]:
        layout, rate = self.layout_of(input), self.rate if self.training else 0.0
        return (
            rate,
            randomness.step_key(self.gconf, self.id),
            layout.row_streams(self.device),
            layout.row_steps(self.device),
        )

    def describe(self, d: Description, x: Value) -> Value:
        return x

    def formula(self, x: Value, rate: Value, *keys: Value) -> Value:
        return x * cumat.dropout_mask(x, rate, *keys)
