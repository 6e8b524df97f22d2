from typing import Any

import numpy as np

from nervpy.core import Layout, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, add, rowwise, sqrt, stream_sum, where
from nervpy.errors import NervpyError
from nervpy.layers.batch_norm import EPSILON
from nervpy.layers.recurrent.base import Direction
from nervpy.layers.recurrent.lstm import LSTMLayer
from nervpy.layers.recurrent.params import CellParams
from nervpy.parallel import ranks
from nervpy.program.functions import finite_or_zero, shared, stream_standardized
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
    traits = Traits("fused", is_taped=True, plain_reason="batch normalisation needs all the streams of a step together")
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
            bias = self.work.matrix((direction, "b"), *constants["param.b"].shape)
            add(bias, [constants["param.b"], self._trans(direction, "b_r")])
            for name in PRODUCTS:
                scale, mean, variance = (self._trans(direction, f"{name}_{k}") for k in ("scale", "mean", "variance"))
                weights = self.work.matrix((direction, name), *constants[f"param.{name}"].shape)
                _plus_scaled(0, constants[f"param.{name}"], 1, scale, variance, out=weights)
                _plus_scaled(bias, mean, -1, scale, variance, out=bias)
                constants |= {f"param.{name}": weights, "param.b": bias}
        return constants

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        super().update(bp_err, input, output)
        layout = self.layout_of(input)
        for direction in self.directions:
            shares = layout.on_device(self.device, _shares, self.momentum, direction.loop.reverse)
            for name, recorded in direction.loop.recorded().items():
                rolling = self._trans(direction, name)
                change = self.work.zeros("change", *rolling.shape)
                _share_of_change(recorded[:: layout.streams], rolling, shares[:: layout.streams], add_to=change)
                add(rolling, [rolling, change])

    def _trans(self, direction: Direction, name: str) -> Matrix:
        return self._params[direction.prefix + name].trans


def _shares(layout: Layout, momentum: float, reverse: bool) -> Matrix:
    """Each row's step's share of the rolling values, which steps with two or more live streams move in turn."""
    count, shares = int(np.sort(layout.lengths)[-2]) if layout.streams > 1 else 0, np.zeros(layout.steps)
    shares[:count] = ((1 - momentum) * momentum ** np.arange(count))[:: 1 if reverse else -1]
    return shares.repeat(layout.streams)[:, None]


@rowwise
def _share_of_change(current: Value, rolling: Value, share: Value) -> Value:
    return share * finite_or_zero(current - rolling)


@rowwise
def _plus_scaled(start: Value, x: Value, sign: Value, scale: Value, variance: Value) -> Value:
    return start + sign * x * scale / sqrt(variance + EPSILON)


def _normalized(p: CellParams, name: str, z: Value) -> Value:
    count = stream_sum(p.live)
    is_batch = count > 1
    mean = stream_sum(z * p.live) / count
    mean = shared(where(is_batch, mean, p.vector(f"{name}_mean", z.width)))
    variance = stream_sum((z - mean) * (z - mean) * p.live) / (count - 1)
    variance = shared(where(is_batch, variance, p.vector(f"{name}_variance", z.width, 1.0)))
    p.record(f"{name}_mean", mean)
    p.record(f"{name}_variance", variance)
    standard = stream_standardized((z - mean) * shared(1 / sqrt(variance + EPSILON)), p.live)
    return standard * p.vector(f"{name}_scale", z.width, 1.0)
