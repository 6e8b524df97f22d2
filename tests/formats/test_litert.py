"""LiteRT's rounding, and both kinds of pooling."""

import json
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from random_models import in_int8, random_model

import nervpy
from nervpy import NervpyError
from nervpy.formats.litert_graph import Graph
from nervpy.program.grid import Grid

CELLS = "splice(0, 1, stride=2) >> 2 * lstm(16, layer_norm=true, cell_clip=3.0)"


@pytest.mark.parametrize("seed", range(3))
def test_a_rounding_that_later_layers_magnify_is_no_mismatch(seed):
    model = random_model("splice(1) >> affine(64) >> lstm(64) >> mean_pool() >> affine(10)", seed=seed)
    model.params["lstm0_r"].trans *= 6  # as strong as training makes them
    assert nervpy.export(in_int8(model), "a.tflite")["largest_error"] <= 1


def test_an_affine_layer_that_is_two_steps_off_is_refused(monkeypatch):
    def shifted(graph, name, x, weights, bias, scale, grids):
        two_steps = round(2 * grids[1].scale / (scale * grids[0].scale))
        return affine(graph, name, x, weights, bias + two_steps, scale, grids)

    affine = Graph.affine
    monkeypatch.setattr(Graph, "affine", shifted)
    with pytest.raises(NervpyError, match=r"layer affine0: LiteRT differs from nervpy by [23] steps"):
        nervpy.export(in_int8(random_model("affine(8)")), "a.tflite")


@pytest.mark.parametrize("pooling", ["max", "mean"])
@pytest.mark.parametrize("head", ["POOL >> affine(4)", "affine(4) >> POOL"])
def test_a_classifier_streams_and_exports_with_either_pooling_in_either_place(pooling, head):
    floats = random_model(f"{CELLS} >> {head.replace('POOL', f'{pooling}_pool()')}")
    integers = in_int8(floats)
    x = np.random.default_rng(1).standard_normal((40, 5), np.float32)
    wanted, stream = integers.run(x), integers.stream()
    assert np.array_equal(np.concatenate([stream.push(x), stream.finish()])[-1:], wanted)
    assert nervpy.export(floats, "a.onnx")["largest_error"] < 1e-4

    nervpy.export(integers, "a.tflite")
    notes = json.loads(Path("a.tflite.json").read_text())
    assert (notes["pooling"], len(notes["after_pooling"])) == (pooling, head.startswith("POOL"))
    interpreter = Interpreter("a.tflite")
    interpreter.resize_tensor_input(index := interpreter.get_input_details()[0]["index"], (10, 1, 10))
    interpreter.allocate_tensors()
    frames = []
    for half in np.split(Grid(**notes["input"]).integers(x).reshape(20, 1, 10), 2):
        interpreter.set_tensor(index, half)
        interpreter.invoke()
        frames.append(interpreter.get_tensor(interpreter.get_output_details()[1]["index"])[:, 0])
    found = getattr(Grid(**notes["frames"]).values(np.concatenate(frames)), pooling)(0)
    for layer in notes["after_pooling"]:
        found = layer["scale"] * (found @ layer["weights"] + layer["x"][0] * np.array(layer["bias"][0]))
    output = Grid(**notes["output"])
    assert np.abs(output.integers(found).astype(int) - output.integers(wanted)).max() <= 2
