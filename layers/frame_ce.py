from typing import Any

import numpy as np

from nervpy import cumat
from nervpy.core import Criterion, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, columns_of, equal, row_max, row_sum, where
from nervpy.errors import NervpyError
from nervpy.validation import Positive


@register_layer("frame_ce")
class FrameCELayer(Criterion):
    """y = -w[t] * log(p), where p is softmax(x)[t], for a class number t at each frame. A frame with -1 is not counted.

    `class_weights` gives w, and its last serves any remaining classes. With `focal`, y is multiplied by 1 - p, so the
    few frames that are still wrong outweigh the many that are nearly right.
    """

    takes_logits = replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([2, 1], {}), ([19, 1], {"focal": True, "class_weights": [0.5, 3.0]}))

    def setup(self, *, focal: bool = False, class_weights: list[Positive] | None = None, **options: Any) -> None:
        super().setup(**options)
        if self.dim_in[0] < 2 or self.dim_in[1] != 1:
            raise NervpyError(f"needs two or more scores and a class number, not widths {self.dim_in}")
        self.focal, self.class_weights = focal, self.weights_of_classes(class_weights or [1.0])
        self.expect_classes()

    def example_input(self, port: int, usual: Matrix, rng: np.random.Generator) -> Matrix:
        return np.where(rng.random(usual.shape) < 0.2, -1, usual) if port else usual

    def propagate(self, input: Matrices, output: Matrices) -> None:
        scores, target = self.scores(input, output), self.target(input)
        is_sure, correct = (self.work.matrix(name, len(target), 1) for name in ("is sure", "correct"))
        _loss(input[0], target, self.class_weights, out=scores, focal=self.focal)
        _verdicts(input[0], target, out=(is_sure, correct))
        self.count(self.layout_of(input), scores, frames=is_sure, correct=correct)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        args = self.frame_weights(bp_err, input), input[0], self.target(input), self.class_weights
        _gradient(*args, out=next_bp_err[0], focal=self.focal)


@cumat.rowwise
def _loss(x: Value, target: Value, weights: Value, *, focal: bool) -> Value:
    is_target = equal(columns_of(x), target)
    log_p = row_sum(where(is_target, x - cumat.log_sum_exp(x), 0))
    loss = -row_sum(where(is_target, weights, 0)) * log_p
    return loss * (1 - cumat.exp(log_p)) if focal else loss


@cumat.rowwise
def _verdicts(x: Value, target: Value) -> tuple[Value, Value]:
    return where(target < 0, 0, 1), row_sum(where(equal(columns_of(x), target), equal(x, row_max(x)), 0))


_gradient = _loss.gradient(0)
