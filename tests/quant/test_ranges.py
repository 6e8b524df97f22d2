"""The scales of an int8 model leave room for what calibration does not show."""

import numpy as np
import pytest
from random_models import in_int8, random_model

import nervpy
from nervpy.data.sequences import Batch, Sequences
from nervpy.quant.conversion import convert


@pytest.mark.parametrize("options", ["", "cell_clip=20.0"])
def test_a_cell_that_counts_up_and_down_turns_round_when_the_float_one_does(options):
    floats = random_model(f"lstm(1, {options})", widths=(1,))
    floats.params["lstm0_w"].trans[:], floats.params["lstm0_r"].trans[:] = [1e-3, 1e-3, 0.25, 1e-3], 0
    floats.params["lstm0_b"].trans[:] = [7, 7, 0, 7]  # every gate is open, so the cell adds up its input
    integers = convert(floats, Batch({"x0": Sequences.pad([np.ones((8, 1)), -np.ones((8, 1))])}))
    x = np.repeat([1.0, -1.0], [200, 300])
    turns = [np.argmax(model.run(x) < 0) for model in (floats, integers)]
    assert turns[0] > 270 and abs(turns[1] - turns[0]) <= 3
    assert nervpy.export(integers, "a.tflite")["largest_error"] == 0


@pytest.mark.parametrize("chain", ["lstm(3)", "affine(3)"])
def test_a_bias_survives_weights_that_have_decayed_to_nothing(chain):
    floats, x = random_model(chain), np.ones((30, 5))
    for param in floats.params:
        param.trans[...] = 1e-9 if param.decays else 0.5
    assert np.abs(in_int8(floats).run(x) - floats.run(x)).max() < 0.01
