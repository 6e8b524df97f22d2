import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nervpy import cumat
from nervpy.core import Criterion, Layout, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value
from nervpy.cumat.matrix import require_ctc_classes
from nervpy.errors import NervpyError


@register_layer("ctc")
class CTCLayer(Criterion):
    """Connectionist temporal classification. y = -log p(target | softmax(x)), one row for each utterance.

    Class 0 is the blank, and the target is a sequence of the other classes, perhaps empty. An utterance with too
    few frames for its target gets no gradient, is left out of the mean, and is counted as `skipped`.
    """

    has_memory = True
    takes_logits = replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([6, 1], {}), ([2, 1], {}))

    def setup(self, **options: Any) -> None:
        super().setup(**options)
        if self.dim_in[0] < 2 or self.dim_in[1] != 1:
            raise NervpyError(f"needs scores for a blank and its classes, then class numbers, not widths {self.dim_in}")
        self.expect_classes()

    def example_layouts(self, layout: Layout) -> Sequence[Layout]:
        return [layout, Layout.of(layout.lengths * 2 // 3)]

    def example_input(self, port: int, usual: Matrix, rng: np.random.Generator) -> Matrix:
        return np.maximum(usual, 1) if port else usual

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [self.scored_layout(layouts[0])]

    def scored_layout(self, prediction: Layout) -> Layout:
        return prediction.pooled()

    def unusable(self, layouts: Sequence[Layout], targets: Callable[[], Sequence[Matrix]]) -> dict[int, str]:
        transcripts = targets()
        if transcripts:  # a replayed step cannot check this
            require_ctc_classes(np.concatenate(transcripts), self.dim_in[0])
        # A blank must separate equal neighbours.
        needs = [len(target) + np.count_nonzero(target[1:] == target[:-1]) for target in transcripts]
        return {
            k: f"its transcript needs {need} frames of output for CTC, and it has {frames}; subsample less"
            for k, (need, frames) in enumerate(zip(needs, layouts[0].lengths.tolist()))
            if need > frames
        }

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout, (rows, classes) = self.layout_of(input), input[0].shape
        log_posteriors = self.work.matrix("log posteriors", rows, classes)
        _log_softmax(input[0], out=log_posteriors)
        scores = output[0] if output else self.work.matrix("scores", layout.streams, 1)
        occupancy = self.work.matrix("occupancy", rows, classes) if self.training else None
        self.usable = self.work.matrix("usable", layout.streams, 1)
        lengths, counts = (
            self.layout_of(input, k).on_device(self.device, Layout.own_lengths, as_indices=True) for k in (0, 1)
        )
        cumat.ctc(scores, self.usable, occupancy, log_posteriors, lengths, input[1], counts)
        _is_not(self.usable, out=(skipped := self.work.matrix("skipped", layout.streams, 1)))
        self.count(layout.pooled(), scores, frames=self.usable, skipped=skipped)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        shape, weights = input[0].shape, self.work.matrix("weights", len(input[0]), 1)
        _times(
            self.usable, bp_err[0] if bp_err else 1, out=(of_streams := self.work.matrix("each", *self.usable.shape))
        )
        cumat.assign(self.layout_of(input).by_step(weights), of_streams)
        buffers = (self.work.matrix(name, *shape) for name in ("log posteriors", "occupancy"))
        _gradient(*buffers, weights, out=next_bp_err[0])


_is_not = cumat.rowwise(lambda flag: 1 - flag)
_times = cumat.rowwise(operator.mul)


@cumat.rowwise
def _log_softmax(x: Value) -> Value:
    return x - cumat.log_sum_exp(x)


@cumat.rowwise
def _gradient(log_posterior: Value, occupancy: Value, weight: Value) -> Value:
    return (cumat.exp(log_posterior) - occupancy) * weight
