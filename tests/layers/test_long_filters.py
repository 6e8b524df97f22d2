"""Neither the length of a filter nor the depth of a formula meets Python's limit on recursion."""

import numpy as np
import pytest
from helpers import both_passes, close, make_layer
from random_models import in_int8, random_model

import nervpy
from nervpy import Layout
from nervpy.cumat import rowwise, split
from nervpy.kernels.choice import without_kernels

TAPS = 1000


def test_a_depthwise_filter_of_1000_taps_gives_numpys_convolution_and_its_gradients():
    layer = make_layer("conv1d", [2], kernel=TAPS, depthwise=True)
    x, error = np.random.default_rng(0).standard_normal((2, 1100, 2))
    y, (dx,), gradients = both_passes(layer, [x], error, [Layout.of([len(x)])])
    for k, w in enumerate(layer.ltp.trans.T):
        close(y[:, k], np.convolve(x[:, k], w[::-1])[: len(x)], 1e-4)
        close(dx[:, k], np.convolve(error[:, k], w)[TAPS - 1 :], 1e-4)
        close(gradients["k_ltp"][:, k], np.correlate(np.pad(x[:, k], (TAPS - 1, 0)), error[:, k]), 1e-3)


def test_it_streams_quantises_and_exports():
    floats = random_model(f"conv1d(kernel={TAPS}, depthwise=true, stride=2, causal=false)")
    x = np.random.default_rng(0).standard_normal((40, 5), np.float32)
    integers = in_int8(floats)
    for model in (floats, integers):
        stream = model.stream()
        close(np.concatenate([stream.push(x), stream.finish()]), model.run(x))
    assert np.linalg.norm(integers.run(x) - floats.run(x)) < 0.05 * np.linalg.norm(floats.run(x))
    assert nervpy.export(floats, "a.onnx")["largest_error"] < 1e-4


def test_a_formula_may_be_thousands_of_operations_deep():
    @rowwise
    def deep(x):
        left, right = split(sum([x] * 3000) + (x / x) ** 3000, 2)
        return left + 2 * right

    x, y, dx = np.array([[1.0, 1.0, 2.0, 2.0]]), np.zeros((1, 2)), np.zeros((1, 4))
    with without_kernels():
        deep(x, out=y)
        deep.gradient(0)(np.ones_like(y), x, out=dx)
    assert y[0, 0] == 3001 + 2 * 6001 and dx[0] == pytest.approx([3000, 3000, 6000, 6000])
