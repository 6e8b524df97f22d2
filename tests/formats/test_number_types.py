"""State dicts in other types than float32."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

import nervpy
from nervpy import NervpyError

RECIPE = """
inputs = { x = { source = "array", columns = 2, normalize = "none" }, y = { source = "label", classes = 2 } }
layers = { main = "affine(2)" }
model = { train = "(x >> main, y) >> softmax_ce()", decode = "x >> main" }
"""
WEIGHTS = np.array([[1.5, -0.375], [96, 2**-10]])  # exact in every type


def imported(kind, weights):
    """With a float32 bias, as mixed precision leaves one."""
    header = {
        "fc.bias": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
        "fc.weight": {"dtype": kind, "shape": [2, 2], "data_offsets": [8, 8 + len(weights)]},
    }
    text = json.dumps(header).encode()
    Path("S.SAFETENSORS").write_bytes(struct.pack("<Q", len(text)) + text + struct.pack("<2f", 1, 2) + weights)
    Path("R.TOML").write_text(RECIPE)
    return nervpy.load(nervpy.import_model("R.TOML", "S.SAFETENSORS", out="m.safetensors")["model"])


@pytest.mark.parametrize(
    ("kind", "weights"),
    [("BF16", WEIGHTS.astype("<f4").view("<u2")[:, 1::2]), ("F16", WEIGHTS.astype("<f2")), ("F64", WEIGHTS)],
)
def test_every_float_type_gives_its_values(kind, weights):
    assert np.array_equal(imported(kind, weights.tobytes()).run(np.eye(2)), WEIGHTS.T + np.array([1, 2]))


def test_a_type_that_cannot_be_read_is_named():
    with pytest.raises(NervpyError, match=r"fc\.weight is of type F8_E4M3"):
        imported("F8_E4M3", bytes(4))
