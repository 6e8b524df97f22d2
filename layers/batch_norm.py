from nervpy import cumat
from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.param import BIAS
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value
from nervpy.cumat.matrix import is_first_shard
from nervpy.program.functions import finite_or_zero
from nervpy.validation import Fraction

EPSILON = 1e-5


@register_layer("batch_norm")
class BatchNormLayer(Layer):
    """y = (x - mean) / sqrt(variance + 1e-5) * scale + bp, for each column.

    Training uses the mean and, like Darknet, the n - 1 variance of the batch's n real frames, on all ranks; each
    `update` keeps `momentum` of the rolling values and takes the rest from these. The rolling values serve outside
    training, for a single frame, and when `scale` is frozen.
    """

    replayable = True
    traits = Traits("fused", is_taped=True, adds_up=True)
    whole_batch = True
    examples = (([5], {}), ([19], {"momentum": 0.5}))

    def setup(self, *, momentum: Fraction = 0.95) -> None:
        self.momentum, row = momentum, (1, self.dim_in[0])
        self.scale, self.bp = self.param("scale", row, 1.0), self.param("bp", row, kind=BIAS)
        self.rolling = self.param("mean", row), self.param("variance", row, 1.0)
        for param in self.rolling:
            param.frozen = True

    def describe(self, d: Description, x: Value) -> Value:
        mean, variance = (param.trans for param in self.rolling)
        scale = (variance + EPSILON) ** -0.5 * self.scale.trans
        return x * d.row(scale) + d.row(self.bp.trans - mean * scale)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        self.is_measuring = self.training and not self.scale.frozen
        self.mean, self.variance = (param.trans for param in self.rolling)
        if self.is_measuring:
            live, self.frames = layout.live(self.device), self.work.matrix("frames", 1, 1)
            cumat.colsum(self.frames, live)
            cumat.add_up(self.frames)
            self.mean = self._measured("mean", _share_of_mean, input[0], live, self.frames)
            self.variance = self._measured("variance", _share_of_variance, input[0], self.mean, live, self.frames)
        self.factor, self.gain = (self.work.matrix(name, 1, self.dim_in[0]) for name in ("factor", "gain"))
        _factor_and_gain(self.variance, self.scale.trans, out=(self.factor, self.gain))
        _normalize(input[0], self.mean, self.gain, self.bp.trans, out=output[0])

    def _measured(self, name: str, share: cumat.rowwise, *args: Matrix) -> Matrix:
        share(*args, add_to=(row := self._row(name)))
        cumat.add_up(row)
        _if_several(self.frames, row, self._params[name].trans, out=row)
        return row

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        self.d_scale, self.d_bp, shift, slope = map(self._row, ("d_scale", "d_bp", "shift", "slope"))
        _parameter_gradients(bp_err[0], input[0], self.mean, self.factor, add_to=(self.d_scale, self.d_bp))
        if self.is_measuring:
            _through_statistics(self.frames, self.d_bp, self.d_scale, self.factor, out=(shift, slope))
            cumat.add_up(shift)
            cumat.add_up(slope)
        _input_gradient(bp_err[0], input[0], self.mean, shift, slope, self.gain, out=next_bp_err[0])

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        self.scale.update(self.d_scale)
        self.bp.update(self.d_bp)
        if self.is_measuring and is_first_shard():
            for param, current in zip(self.rolling, (self.mean, self.variance)):
                _roll(param.trans, current, 1 - self.momentum, out=param.trans)

    def _row(self, name: str) -> Matrix:
        return self.work.zeros(name, 1, self.dim_in[0])


@cumat.rowwise
def _roll(rolling: Value, current: Value, share: Value) -> Value:
    """A batch whose step is skipped as not finite must not spoil the rolling values."""
    return rolling + share * finite_or_zero(current - rolling)


@cumat.rowwise
def _share_of_mean(x: Value, live: Value, frames: Value) -> Value:
    return x * (live / frames)


@cumat.rowwise
def _share_of_variance(x: Value, mean: Value, live: Value, frames: Value) -> Value:
    return (x - mean) * (x - mean) * (live / (frames - 1))


@cumat.rowwise
def _if_several(frames: Value, measured: Value, rolling: Value) -> Value:
    return cumat.where(frames > 1, measured, rolling)


@cumat.rowwise
def _through_statistics(frames: Value, d_bp: Value, d_scale: Value, factor: Value) -> tuple[Value, Value]:
    """What reaches the input through the batch's own mean and variance."""
    return cumat.where(frames > 1, d_bp / frames, 0), cumat.where(frames > 1, d_scale * factor / (frames - 1), 0)


@cumat.rowwise
def _factor_and_gain(variance: Value, scale: Value) -> tuple[Value, Value]:
    factor = 1 / cumat.sqrt(variance + EPSILON)
    return factor, factor * scale


@cumat.rowwise
def _normalize(x: Value, mean: Value, gain: Value, bp: Value) -> Value:
    return (x - mean) * gain + bp


@cumat.rowwise
def _parameter_gradients(error: Value, x: Value, mean: Value, factor: Value) -> tuple[Value, Value]:
    return error * (x - mean) * factor, error


@cumat.rowwise
def _input_gradient(error: Value, x: Value, mean: Value, shift: Value, slope: Value, gain: Value) -> Value:
    return (error - shift - (x - mean) * slope) * gain
