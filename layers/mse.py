from typing import Any

from nervpy import cumat
from nervpy.core import Criterion, Matrices, register_layer
from nervpy.cumat import Value


@cumat.rowwise
def mean_square(x: Value, target: Value) -> Value:
    return cumat.row_mean((x - target) * (x - target))


@register_layer("mse")
class MSELayer(Criterion):
    """y = sum((x - target)**2) / width, so the gradient is 2 / width * (x - target), times the row's `bp_err`."""

    examples = (([5, 5], {}), ([1, 1], {}))
    _gradient = mean_square.gradient(0)

    def setup(self, **options: Any) -> None:
        super().setup(**options)
        self.require_equal_widths()

    def propagate(self, input: Matrices, output: Matrices) -> None:
        scores = self.scores(input, output)
        mean_square(input[0], self.target(input), out=scores)
        self.count(self.layout_of(input), scores)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        self._gradient(self.frame_weights(bp_err, input), input[0], self.target(input), out=next_bp_err[0])

    @property
    def total_mse(self) -> float:
        return self.statistics()["loss"]
