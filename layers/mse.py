from typing import Any

from nervpy import cumat
from nervpy.core import Criterion, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Value
from nervpy.validation import Positive

SILENCE = 1e-8  # added to a squared magnitude, since a root's slope is infinite at zero


@cumat.rowwise
def _mean_square(x: Value, target: Value, power: Value, *, compressed: bool) -> Value:
    if compressed:
        x, target = (cumat.exp(0.5 * power * cumat.log(each * each + SILENCE)) for each in (x, target))
    return cumat.row_mean((x - target) * (x - target))


_gradient = _mean_square.gradient(0)


@register_layer("mse")
class MSELayer(Criterion):
    """y = sum((x - target)**2) / width, so the gradient is 2 / width * (x - target), times the row's `bp_err`.

    With `power`, both sides are magnitudes and are first raised to it: 0.3 is usual for speech enhancement.
    """

    replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([5, 5], {}), ([1, 1], {}), ([19, 19], {"power": 0.3}))

    def setup(self, *, power: Positive | None = None, **options: Any) -> None:
        super().setup(**options)
        self.require_equal_widths()
        self.power = power

    def propagate(self, input: Matrices, output: Matrices) -> None:
        scores = self.scores(input, output)
        _mean_square(input[0], self.target(input), self.power or 1, out=scores, compressed=bool(self.power))
        self.count(self.layout_of(input), scores)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        args = self.frame_weights(bp_err, input), input[0], self.target(input), self.power or 1
        _gradient(*args, out=next_bp_err[0], compressed=bool(self.power))

    @property
    def total_mse(self) -> float:
        return self.statistics()["loss"]
