"""Outputs and gradients against PyTorch's, as recorded by scripts/make_torch_fixture.py."""

import json

import numpy as np
import pytest
from helpers import FIXTURES, both_passes, close, make_layer

from nervpy import DAGLayer, Layout

RECORDED = np.load(FIXTURES / "torch.npz")
CASES = json.loads(RECORDED["cases"].item())


def part(case, prefix):
    start = f"{case}/{prefix}/"
    return {name.removeprefix(start): RECORDED[name] for name in sorted(RECORDED) if name.startswith(start)}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("range_rows", [1, 12, 1000])
@pytest.mark.parametrize("name", CASES)
def test_layer_agrees_with_torch(name, range_rows, dtype):
    case, inputs = CASES[name], list(part(name, "input").values())
    layer = make_layer(case["type"], [x.shape[1] for x in inputs], dtype, **case["options"])
    assert {f"k_{id}" for id in part(name, "param")} == layer.get_params().params.keys()
    for id, values in part(name, "param").items():
        layer.get_params()[f"k_{id}"].trans[...] = values
    for direction in getattr(layer, "directions", ()):
        direction.loop.range_rows = range_rows
    wires = {f"<input>[{k}]": f"k[{k}]" for k in range(1, len(inputs) + 1)} | {"k[1]": "<output>[1]"}
    net = DAGLayer("net", layer.gconf, layer.param_repo, layer.dim_in, sub_layers={"k": layer}, connections=wires)
    y, input_errors, gradients = both_passes(
        net, inputs, RECORDED[f"{name}/error"], list(map(Layout.of, case["lengths"]))
    )
    close(y, RECORDED[f"{name}/output"])
    close(input_errors[0], RECORDED[f"{name}/input_error"])
    for id, gradient in part(name, "gradient").items():
        close(gradients[f"k_{id}"], gradient, 2e-5)
