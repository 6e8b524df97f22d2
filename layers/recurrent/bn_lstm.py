from typing import Any

import numpy as np

from nervpy.core import Layout, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, sqrt, stream_sum, where
from nervpy.errors import NervpyError
from nervpy.layers.batch_norm import EPSILON, roll
from nervpy.layers.recurrent.base import Direction
from nervpy.layers.recurrent.lstm import LSTMLayer
from nervpy.layers.recurrent.params import CellParams
from nervpy.parallel import ranks
from nervpy.validation import Count, Fraction

PRODUCTS = ("w", "r")


@register_layer("bn_lstm")
class BatchNormLSTMLayer(LSTMLayer):
    """Darknet's batch-normalised LSTM: a = bn_w(x @ w) + bn_r(h @ r) + b_r, and the rest as in `lstm`.

    Each bn has the parameters `scale`, `mean` and `variance`, as in `w_scale`. In training each time step is
    normalised by the mean and n - 1 variance of its n live streams, and moves the rolling values once; a step with
    fewer than two uses the rolling values from before the batch. Outside training, or when the layer is frozen,
    they are folded into w, r and b.
    """

    whole_batch = True
    replayable = False
    traits = Traits("fused", plain_reason="batch normalisation needs all the streams of a step together")
    examples = (([5], {"size": 6}), ([3], {"size": 4, "direction": "both", "peephole": True, "projection": 3}))

    def setup(self, size: Count, *, momentum: Fraction = 0.95, **options: Any) -> None:
        if options.get("layer_norm"):
            raise NervpyError("normalises over the batch, so it takes no layer_norm")
        self.momentum, self._unfolded = momentum, True
        super().setup(size, **options)
        for param in (param for param in self.get_params() if param.id.endswith(("_mean", "_variance"))):
            param.frozen = True
        unfolded, self._unfolded = self.directions, False
        self._paths = {True: unfolded, False: [Direction(self, each.prefix, each.loop.reverse) for each in unfolded]}
        self._choose_path()

    def gate_sums(self, p: CellParams, x: Value, h: Value, width: int) -> Value:
        if not self._unfolded:
            return super().gate_sums(p, x, h, width)
        products = p.product("w", x, width), p.recurrent("r", h, width)
        return sum((_normalized(p, name, z) for name, z in zip(PRODUCTS, products)), p.vector("b_r", width))

    def set_training(self, training: bool) -> None:
        super().set_training(training)
        self._choose_path()

    def propagate(self, input: Matrices, output: Matrices) -> None:
        self._choose_path()
        if self._unfolded and ranks.size() > 1:
            raise NervpyError(f"layer {self.id} cannot train on several ranks, as {self.traits.plain_reason}")
        super().propagate(input, output)

    describe = LSTMLayer.describe  # of the folded layer

    def _choose_path(self) -> None:
        self._unfolded = self.training and not all(param.frozen for param in self._params.values())
        self.directions = self._paths[self._unfolded]

    def constants(self, direction: Direction, layout: Layout) -> dict[str, Matrix]:
        constants = super().constants(direction, layout)
        if not self._unfolded:
            constants["param.b"] = constants["param.b"] + self._trans(direction, "b_r")
            for name in PRODUCTS:
                scale, mean, variance = (self._trans(direction, f"{name}_{k}") for k in ("scale", "mean", "variance"))
                gain = scale * (variance + EPSILON) ** -0.5
                constants[f"param.{name}"] = constants[f"param.{name}"] * gain
                constants["param.b"] -= mean * gain
        return constants

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        super().update(bp_err, input, output)
        layout = self.layout_of(input)
        steps = range(int(np.sort(layout.lengths)[-2]) if layout.streams > 1 else 0)  # with two or more live streams
        for direction in self.directions:
            for name, recorded in direction.loop.recorded().items():
                rolling = self._trans(direction, name)
                for step in reversed(steps) if direction.loop.reverse else steps:
                    roll(rolling, recorded[step * layout.streams][None], 1 - self.momentum, out=rolling)

    def _trans(self, direction: Direction, name: str) -> Matrix:
        return self._params[direction.prefix + name].trans


def _normalized(p: CellParams, name: str, z: Value) -> Value:
    count = stream_sum(p.live)
    is_batch = count > 1
    mean = stream_sum(z * p.live) / where(is_batch, count, 1)
    variance = stream_sum((z - mean) * (z - mean) * p.live) / where(is_batch, count - 1, 1)
    p.record(f"{name}_mean", mean)
    p.record(f"{name}_variance", variance)
    mean = where(is_batch, mean, p.vector(f"{name}_mean", z.width))
    variance = where(is_batch, variance, p.vector(f"{name}_variance", z.width, 1.0))
    return (z - mean) / sqrt(variance + EPSILON) * p.vector(f"{name}_scale", z.width, 1.0)
