"""A subclass of the LSTM with arithmetic of its own keeps that arithmetic in int8 and in exports."""

import numpy as np
import pytest
from random_models import in_int8, random_model

import nervpy
from nervpy import NervpyError
from nervpy.core import registry
from nervpy.layers.recurrent.lstm import LSTMLayer


class NegatedSums(LSTMLayer):
    def gate_sums(self, p, x, h, width):
        return -super().gate_sums(p, x, h, width)


def test_its_own_gate_sums_are_quantised_and_exported(monkeypatch):
    monkeypatch.setitem(registry._types, "negated", NegatedSums)
    floats = random_model("negated(8)")
    x = np.random.default_rng(0).standard_normal((30, 5))
    wanted, integers = floats.run(x), in_int8(floats)
    assert np.linalg.norm(integers.run(x) - wanted) < 0.05 * np.linalg.norm(wanted)
    assert nervpy.export(floats, "a.onnx")["largest_error"] < 1e-5
    assert nervpy.export(integers, "a.tflite")["largest_error"] < 1
    with pytest.raises(NervpyError, match="layer negated0"):
        nervpy.export(floats, "a.safetensors")
