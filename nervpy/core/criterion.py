"""Layers that score a prediction against a target."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from nervpy.core.layer import Layer, Matrices, require_equal_widths
from nervpy.core.layout import Layout
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, assign, rowwise, to_host, where
from nervpy.cumat.matrix import tally
from nervpy.errors import NervpyError
from nervpy.validation import Positive


class Criterion(Layer):
    """Ports: prediction, target -> an optional column with each frame's score.

    `bp_err`, if there is one, weighs each frame's loss. The statistics ignore it, and stay on the device until read.
    A target of one frame a stream applies to all of the stream's frames, and one with a frame for each input frame
    follows the prediction's subsampling.
    """

    inputs = 2
    constant_inputs = (1,)
    traits = Traits("fused")
    takes_logits = False  # whether it turns scores into probabilities itself
    target_stride = 1  # how much lower the rate of the prediction is; its graph sets this
    loss_sign: ClassVar[int] = 1  # -1 where the output is a log-likelihood

    def setup(self, *, weight: Positive = 1.0) -> None:
        self.weight, self.dim_out = weight, [1]
        self._names, self._totals = list[str](), np.zeros(0)

    def init(self, batch_size: int) -> None:
        self.work.matrix("scores", batch_size, 1)

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0]] if layouts[1].steps == 1 or self._follows(layouts) else super().output_layouts(layouts)

    def require_equal_widths(self) -> None:
        require_equal_widths(self)

    def expect_classes(self) -> None:
        """In `setup`: the target is the number of one of the prediction's columns."""
        self.traits = self.traits._replace(class_counts={1: self.dim_in[0]})

    def example_layouts(self, layout: Layout) -> Sequence[Layout]:
        """For `check_layer`: a valid layout for each input, given the first's."""
        return [layout] * len(self.dim_in)

    def example_input(self, port: int, usual: Matrix, rng: np.random.Generator) -> Matrix:
        """For `check_layer`: valid random values, if the usual ones are not."""
        return usual

    def scored_layout(self, prediction: Layout) -> Layout:
        """The layout of the scores, over whose frames the loss is a mean."""
        return prediction

    def unusable(self, layouts: Sequence[Layout], targets: Callable[[], Sequence[Matrix]]) -> dict[int, str]:
        """The streams that cannot be scored, and why. `targets` gives each stream's frames, on the host."""
        made, wanted = (layout.lengths for layout in layouts)
        followed = -(-wanted // self.target_stride)
        wanted = followed if (followed == made).sum() > (wanted == made).sum() else wanted
        unequal = np.flatnonzero(made != wanted).tolist() if layouts[1].steps > 1 else []
        return {k: f"has {made[k]} frames of output for {wanted[k]} of its target" for k in unequal}

    def target(self, input: Matrices) -> Matrix:
        """The target, with a row for each row of the prediction."""
        if len(input[1]) == len(input[0]):
            return input[1]
        fitted = self.work.matrix("target", len(input[0]), self.dim_in[1])
        given = self.layout_of(input, 1).by_step(input[1])[:: self.target_stride]
        assign(fitted.reshape(-1, *given.shape[1:]), given)
        return fitted

    def _follows(self, layouts: Sequence[Layout]) -> bool:
        return self.target_stride > 1 and layouts[1].subsampled(self.target_stride).matches(layouts[0])

    def weights_of_classes(self, given: Sequence[float]) -> Matrix:
        """A row with a weight for each class. The last one given serves the remaining classes."""
        if len(given) > self.dim_in[0]:
            raise NervpyError(f"has {len(given)} class_weights for {self.dim_in[0]} classes")
        return self.device.from_host([[*given, *[given[-1]] * (self.dim_in[0] - len(given))]])

    def scores(self, input: Matrices, output: Matrices) -> Matrix:
        """Where to write each frame's score."""
        return output[0] if output else self.work.matrix("scores", len(input[0]), 1)

    def frame_weights(self, bp_err: Matrices, input: Matrices) -> Matrix:
        return bp_err[0] if bp_err else self.layout_of(input).counted(self.device)

    def count(self, layout: Layout, scores: Matrix, **more: Matrix) -> None:
        """Add columns of figures to the statistics, leaving out padding. `correct` makes an accuracy."""
        counted, xp = layout.counted(self.device), self.device.xp
        columns = {"score": scores, "frames": counted, **more}
        if not self._names:
            self._names, self._totals = list(columns), xp.zeros(len(columns), "float64")
        table = self.work.matrix("statistics", layout.rows, len(columns))
        _where_counted(counted, *columns.values(), out=tuple(table[:, k : k + 1] for k in range(len(columns))))
        tally(self._totals, table, only_finite=self.training)  # any other step is skipped

    def statistics(self) -> dict[str, float]:
        """Totals since the last reset: `loss`, `frames`, and any others. On a GPU this waits for them."""
        totals = {"score": 0.0, "frames": 0.0} | dict(zip(self._names, to_host(self._totals).tolist()))
        return {"loss": self.loss_sign * totals.pop("score"), **totals}

    def reset_statistics(self) -> None:
        self._totals.fill(0)

    @property
    def total_frames(self) -> int:
        return round(self.statistics()["frames"])


@rowwise
def _where_counted(counted: Value, *columns: Value) -> tuple[Value, ...]:
    return tuple(where(counted > 0, column, 0) for column in columns)
