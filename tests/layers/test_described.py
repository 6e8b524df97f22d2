"""A layer that gives nothing but `describe` trains, streams, quantises and exports."""

import numpy as np
import pytest
from exported import in_onnx, in_tflite
from helpers import close
from random_models import in_int8, random_model

import nervpy
from nervpy import NervpyError, cumat
from nervpy.core import registry
from nervpy.program import interpreter
from nervpy.testing import check_layer


class Mixer(nervpy.Layer):
    """Windows of its own results, in both directions, with a filter and a stride."""

    def setup(self):
        (width,) = self.dim_in
        self.w, self.taps = self.weights("w", (2 * width, 4)), self.weights("taps", (3, 4))

    def describe(self, d, x):
        mixed = cumat.tanh(d.product(d.window(x, range(0, 3, 2), edges="repeat"), self.w))
        y = d.filter(d.window(mixed, range(-2, 1), stride=2), self.taps.trans)
        return cumat.concat(y, y[:1] * y[3:], cumat.row_max(y))


class Leaky(nervpy.Layer):
    """A state that does not begin at zero, and feeds a product."""

    def setup(self):
        self.w, self.rate = self.weights("w", (5, 5)), self.param("rate", (1, 5))

    def describe(self, d, x):
        level, z = d.state(5, start=0.5), cumat.sigmoid(d.row(self.rate))
        return d.carry(level, z * level + (1 - z) * cumat.tanh(d.product(level, self.w) + x)) * d.row(np.ones((1, 5)))


class Attention(nervpy.Layer):
    def setup(self):
        self.w = self.weights("w", (5, 1))

    def describe(self, d, x):
        weight = cumat.exp(cumat.row_sum(d.product(x, self.w)))
        return d.mean_pool(weight * x) / cumat.row_sum(d.mean_pool(weight))


class RunningPeak(nervpy.Layer):
    """It declares that it pools, and describes the result so far."""

    stride = np.inf

    def describe(self, d, x):
        peak = d.state(x.width, -np.inf)
        return d.carry(peak, cumat.where(abs(x) > peak, abs(x), peak))


class Compressor(nervpy.Layer):
    """Division, roots and logarithms, of vectors and of single numbers."""

    def describe(self, d, x):
        softsign, softplus = x / (1 + abs(x)), cumat.log(1 + cumat.exp(x / 2))
        return (softsign + cumat.sqrt(softplus)) / cumat.sqrt(cumat.row_mean(x * x) + 1) - cumat.columns_of(x) / -4


LAYERS = [Mixer, Leaky, Attention, RunningPeak, Compressor]


@pytest.mark.parametrize("layer", LAYERS)
def test_it_passes_the_battery(layer):
    check_layer(layer)


@pytest.mark.parametrize("layer", LAYERS)
def test_it_never_bypasses_cumat(layer, cupy):
    check_layer(layer, device="cuda")


@pytest.mark.parametrize("layer", LAYERS)
def test_it_runs_in_int8_and_in_both_runtimes(layer, monkeypatch):
    monkeypatch.setitem(registry._types, "mine", layer)
    floats, x = random_model("mine()"), np.random.default_rng(2).standard_normal((23, 5), np.float32)
    wanted = floats.run(x)
    for model, tolerance in ((floats, 1e-5), (in_int8(floats), 0.03)):
        found = model.run(x)
        close(found, wanted, tolerance)
        close(interpreter.run(model.program(), x)[0], found, 1e-5)
        for file, runtime, limit in (("a.onnx", in_onnx, 1e-5), ("a.tflite", in_tflite, tolerance)):
            nervpy.export(model, file)
            close(runtime(file, x)[-len(found) :], found, limit)


def test_its_traits_are_derived():
    layer = Mixer("k", nervpy.GConf(), nervpy.ParamRepo(), [5])
    assert (layer.dim_out, layer.has_memory, layer.look_ahead, layer.stride) == ([6], True, 2, 2)
    assert (layer.traits.path, layer.traits.multiply_adds, layer.replayable) == ("fused", 52, True)
    assert Leaky("k", nervpy.GConf(), nervpy.ParamRepo(), [5]).carries_state


def test_a_parameter_that_could_not_learn_is_refused():
    class Doubled(Attention):
        def describe(self, d, x):
            return d.product(x, 2 * self.w.trans)

    with pytest.raises(NervpyError, match="describe does not use tested_w"):
        check_layer(Doubled)


def test_a_description_that_disagrees_with_propagate_is_caught():
    class Wrong(nervpy.layers.MaxPoolLayer):
        def describe(self, d, x):
            return d.mean_pool(x)

    with pytest.raises(AssertionError, match="as it describes itself"):
        check_layer(Wrong)


def test_layer_stays_small():
    assert len([name for name in dir(nervpy.Layer) if not name.startswith("_")]) <= 32
