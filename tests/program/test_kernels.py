"""A short pass through each kind of CPU kernel. It is also run with other processors' instructions."""

import numpy as np
from random_models import in_int8, random_model

from nervpy.program import interpreter
from nervpy.testing import check_layer


def test_a_fused_cell():
    check_layer("lstm", [21], size=37, layer_norm=True, projection=18)


def test_an_integer_stream():
    model = in_int8(random_model("conv1d(19) >> relu() >> gru(21) >> lstm(9) >> affine(5)", widths=(6,)))
    x = np.random.default_rng(0).standard_normal((9, 6), np.float32)
    assert np.array_equal(model.stream().push(x), interpreter.run(model.program(), x)[0])
