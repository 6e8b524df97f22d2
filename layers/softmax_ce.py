import math
from typing import Any

import numpy as np

from nervpy import cumat
from nervpy.core import Criterion, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, columns_of, equal, row_max, row_sum, where
from nervpy.errors import NervpyError
from nervpy.validation import Fraction, Positive


@register_layer("softmax_ce")
class SoftmaxCELayer(Criterion):
    """y = sum(t * log(softmax(x))), the log-likelihood. The gradient is that of the loss, -y: softmax(x) - t.

    A target of width 1 holds class numbers (Nerv's `compressed`), and any other the distribution t itself.
    `smoothing` moves that share of t evenly onto all classes, in training only. `class_weights` multiply each
    frame's score by its target's weight; the last one serves any remaining classes.
    """

    loss_sign = -1
    takes_logits = replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([7, 1], {}), ([20, 1], {"smoothing": 0.1}), ([5, 5], {}), ([4, 1], {"class_weights": [0.5, 3.0]}))

    def setup(
        self,
        *,
        compressed: bool | None = None,
        smoothing: Fraction = 0.0,
        class_weights: list[Positive] | None = None,
        **options: Any,
    ) -> None:
        super().setup(**options)
        classes, given = self.dim_in
        self.compressed, self.smoothing = given == 1 if compressed is None else compressed, smoothing
        if classes < 2 or given != (1 if self.compressed else classes):
            raise NervpyError(
                f"needs two or more scores and a class number or a distribution, not widths {self.dim_in}"
            )

        self.class_weights = self.weights_of_classes(class_weights) if class_weights else None
        if self.compressed:
            self.expect_classes()

    def example_input(self, port: int, usual: Matrix, rng: np.random.Generator) -> Matrix:
        return rng.dirichlet(np.ones(self.dim_in[0]), len(usual)) if port and not self.compressed else usual

    def propagate(self, input: Matrices, output: Matrices) -> None:
        scores, rows = self.scores(input, output), len(input[0])
        normalizer, correct = self.work.matrix("normalizer", rows, 1), self.work.matrix("correct", rows, 1)
        _forward(
            input[0], self.target(input), self._smoothing, out=(scores, normalizer, correct), compressed=self.compressed
        )
        self._weigh(scores, input, scores)
        self.count(self.layout_of(input), scores, correct=correct)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        normalizer, weights = self.work.matrix("normalizer", len(input[0]), 1), self.frame_weights(bp_err, input)
        weights = self._weigh(weights, input, self.work.matrix("weights", len(weights), 1))
        args = input[0], self.target(input), self._smoothing, normalizer, weights
        _backward(*args, out=next_bp_err[0], compressed=self.compressed)

    def _weigh(self, column: Matrix, input: Matrices, out: Matrix) -> Matrix:
        if self.class_weights is None:
            return column
        _weighed(column, self.class_weights, self.target(input), out=out, compressed=self.compressed)
        return out

    @property
    def _smoothing(self) -> float:
        return self.smoothing if self.training else 0.0

    @property
    def total_ce(self) -> float:
        return self.statistics()["loss"]

    @property
    def total_correct(self) -> int:
        return round(self.statistics().get("correct", 0))


def _distribution(x: Value, target: Value, smoothing: Value, compressed: bool) -> Value:
    wanted = where(equal(columns_of(x), target), 1, 0) if compressed else target
    return wanted * (1 - smoothing) + smoothing * (1 / cumat.width_of(x))


def _first_largest(x: Value) -> Value:
    return -row_max(where(equal(x, row_max(x)), -columns_of(x), -math.inf))


@cumat.rowwise
def _forward(x: Value, target: Value, smoothing: Value, *, compressed: bool) -> tuple[Value, ...]:
    normalizer, t = cumat.log_sum_exp(x), _distribution(x, target, smoothing, compressed)
    likelihood = row_sum(where(t, t * (x - row_max(x)), 0)) - (normalizer - row_max(x)) * row_sum(t)
    if compressed:  # a class that does not exist must not pass for a perfect score
        likelihood = where(equal(row_max(where(equal(columns_of(x), target), 1, 0)), 1), likelihood, math.nan)
    correct = equal(_first_largest(x), target if compressed else _first_largest(target))
    return likelihood, normalizer, where(correct, 1, 0)


@cumat.rowwise
def _backward(
    x: Value, target: Value, smoothing: Value, normalizer: Value, weight: Value, *, compressed: bool
) -> Value:
    return (cumat.exp(x - normalizer) - _distribution(x, target, smoothing, compressed)) * weight


@cumat.rowwise
def _weighed(x: Value, weights: Value, target: Value, *, compressed: bool) -> Value:
    return x * row_sum(weights * (equal(columns_of(weights), target) if compressed else target))
