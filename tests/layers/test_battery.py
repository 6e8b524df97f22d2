"""Registering a layer puts it under test."""

import numpy as np
import pytest

import nervpy
from nervpy.core import layer_types
from nervpy.testing import check_layer

EXAMPLES = [
    pytest.param(name, widths, options, id=f"{name}-{k}", marks=[pytest.mark.slow] * (name == "bn_lstm"))
    for name, layer in layer_types().items()
    for k, (widths, options) in enumerate(layer.examples)
]


@pytest.mark.parametrize(("name", "widths", "options"), EXAMPLES)
def test_layer(name, widths, options):
    check_layer(name, widths, **options)


@pytest.mark.parametrize(("name", "widths", "options"), EXAMPLES)
@pytest.mark.slow
def test_layer_never_bypasses_cumat(name, widths, options, cupy):
    check_layer(name, widths, device="cuda", **options)


class WrongInputGradient(nervpy.layers.AffineLayer):
    def back_propagate(self, bp_err, next_bp_err, input, output):
        next_bp_err[0][...] = 1.001 * bp_err[0] @ self.ltp.trans.T


class ForgetsItsBias(nervpy.layers.AffineLayer):
    def update(self, bp_err, input, output):
        self.ltp.update(input[0].T, bp_err[0])


class AddsToItsOutput(nervpy.layers.AffineLayer):
    def propagate(self, input, output):
        output[0][...] += input[0] @ self.ltp.trans + self.bp.trans


class LooksAtTheBatch(nervpy.Layer):
    def propagate(self, input, output):
        output[0][...] = input[0] + input[0].sum(0)

    def back_propagate(self, bp_err, next_bp_err, input, output):
        self.propagate(bp_err, next_bp_err)


class UsesNumPy(nervpy.layers.AffineLayer):
    def propagate(self, input, output):
        output[0][...] = input[0] @ self.ltp.trans + np.ones((1, 1)) * self.bp.trans


@pytest.mark.parametrize(
    ("layer", "complaint"),
    [
        (WrongInputGradient, "gradient of input 1"),
        (ForgetsItsBias, "gradient of parameter tested_bp"),
        (AddsToItsOutput, "nan"),
        (LooksAtTheBatch, "alone"),
    ],
)
def test_the_battery_can_fail(layer, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_layer(layer)


def test_the_stand_in_for_cupy_can_fail(cupy):
    with pytest.raises(TypeError, match="NumPy array met"):
        check_layer(UsesNumPy, device="cuda")
