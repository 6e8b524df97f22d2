from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nervpy import cumat
from nervpy.core import Criterion, Layout, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, where
from nervpy.validation import Fraction


@register_layer("sigmoid_ce")
class SigmoidCELayer(Criterion):
    """y = -mean(t * log(sigmoid(x)) + (1 - t) * log(1 - sigmoid(x))), for targets t from 0 to 1.

    `smoothing` moves t that share of the way to a half, in training only. The accuracy counts each column.
    """

    takes_logits = replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([21, 21], {}), ([1, 1], {"smoothing": 0.2}))

    def setup(self, *, smoothing: Fraction = 0.0, **options: Any) -> None:
        super().setup(**options)
        self.require_equal_widths()
        self.smoothing = smoothing
        if self.dim_in[1] == 1:
            self.traits = self.traits._replace(class_counts={1: 2})

    def example_input(self, port: int, usual: Matrix, rng: np.random.Generator) -> Matrix:
        return rng.random(usual.shape) if port else 3 * usual

    def unusable(self, layouts: Sequence[Layout], targets: Callable[[], Sequence[Matrix]]) -> dict[int, str]:
        strays = [k for k, target in enumerate(targets()) if np.abs(target - 0.5).max(initial=0) > 0.5]
        return dict.fromkeys(strays, "its target for sigmoid_ce is not within 0 to 1") | super().unusable(
            layouts, targets
        )

    def propagate(self, input: Matrices, output: Matrices) -> None:
        scores, correct = self.scores(input, output), self.work.matrix("correct", len(input[0]), 1)
        _forward(input[0], self.target(input), self.smoothing * self.training, out=(scores, correct))
        self.count(self.layout_of(input), scores, correct=correct)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        _backward(input[0], self.target(input), self.smoothing, self.frame_weights(bp_err, input), out=next_bp_err[0])


def _smoothed(target: Value, smoothing: Value) -> Value:
    return target + smoothing * (0.5 - target)


@cumat.rowwise
def _forward(x: Value, target: Value, smoothing: Value) -> tuple[Value, Value]:
    # In this form, no exponential overflows.
    loss = cumat.relu(x) - x * _smoothed(target, smoothing) + cumat.log(1 + cumat.exp(where(x < 0, x, -x)))
    return cumat.row_mean(loss), cumat.row_mean(where(x * (target - 0.5) > 0, 1, 0))


@cumat.rowwise
def _backward(x: Value, target: Value, smoothing: Value, weight: Value) -> Value:
    return (cumat.sigmoid(x) - _smoothed(target, smoothing)) * (weight / cumat.width_of(x))
