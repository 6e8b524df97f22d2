from typing import Any

import numpy as np

from nervpy import cumat
from nervpy.core import Criterion, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, columns_of, equal, row_max, row_sum, where
from nervpy.errors import NervpyError
from nervpy.validation import Positive

BACKGROUND = 2  # silence and unknown come first
TINY = 1e-6  # float32 cannot tell a probability that is nearer than this to 1 from 1


@register_layer("spotting_ce")
class SpottingCELayer(Criterion):
    """The max-pooling loss of a keyword spotter. It takes q, each class's peak probability: `softmax() >> max_pool()`.

    y = w[label] * (-log(q[label]) - the sum over the other keywords k of log(1 - q[k])). Classes 0 and 1 are silence
    and unknown, which may peak in any clip. w is `class_weights`, whose last serves the remaining classes.
    A clip is right if its keyword, and no other, peaks above a half.
    """

    replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([5, 1], {}), ([3, 1], {"class_weights": [0.5, 1.0, 3.0]}))

    def setup(self, *, class_weights: list[Positive] | None = None, **options: Any) -> None:
        super().setup(**options)
        if self.dim_in[0] <= BACKGROUND or self.dim_in[1] != 1:
            raise NervpyError(
                f"needs peaks for silence, unknown and each keyword, and a label; not widths {self.dim_in}"
            )
        self.class_weights = self.weights_of_classes(class_weights or [1.0])
        self.expect_classes()

    def example_input(self, port: int, usual: Matrix, rng: np.random.Generator) -> Matrix:
        return usual if port else rng.uniform(0.1, 0.9, usual.shape)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        scores, correct = self.scores(input, output), self.work.matrix("correct", len(input[0]), 1)
        _loss(input[0], self.target(input), self.class_weights, out=scores)
        _is_right(input[0], self.target(input), out=correct)
        self.count(self.layout_of(input), scores, correct=correct)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        _gradient(
            self.frame_weights(bp_err, input), input[0], self.target(input), self.class_weights, out=next_bp_err[0]
        )


@cumat.rowwise
def _loss(q: Value, label: Value, weights: Value) -> Value:
    is_label = equal(columns_of(q), label)
    wanted = where(is_label, q, where(columns_of(q) < BACKGROUND, 1, 1 - q))
    return -row_sum(where(is_label, weights, 0)) * row_sum(cumat.log(wanted + TINY))


@cumat.rowwise
def _is_right(q: Value, label: Value) -> Value:
    is_wrong = where(equal(columns_of(q), label), q <= 0.5, q > 0.5)
    return 1 - row_max(where(columns_of(q) < BACKGROUND, 0, is_wrong))


_gradient = _loss.gradient(0)
