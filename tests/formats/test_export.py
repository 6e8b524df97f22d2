import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from click.testing import CliRunner
from helpers import ROOT, close
from random_models import in_int8, random_model

import nervpy
from nervpy import NervpyError, ParamRepo
from nervpy.cli import main
from nervpy.core import Criterion, layer_types
from nervpy.core.integer_layer import IntegerLayer
from nervpy.formats import litert_graph, onnx_layers

TRAINABLE = [
    pytest.param(name, widths, options, id=f"{name}-{k}")
    for name, layer in layer_types().items()
    for k, (widths, options) in enumerate(layer.examples)
    if layer.__module__.startswith("nervpy.") and not issubclass(layer, Criterion | IntegerLayer)
]


@pytest.mark.parametrize(("name", "widths", "options"), TRAINABLE)
def test_every_layer_runs_in_onnx_runtime(name, widths, options):
    chain = f"{name}({', '.join(f'{key}={value!r}' for key, value in options.items())}) >> concat()"
    assert nervpy.export(random_model(chain, widths, options.get("classes")), "a.onnx")["largest_error"] < 1e-5


@pytest.mark.parametrize(
    ("chain", "operator", "chunk"),
    [
        ("conv1d(4, stride=2) >> lstm(4, peephole=true)", "LSTM", 2),
        ("splice(1) >> gru(4, reset='before')", "GRU", None),
        ("rnn(4, direction='both')", "RNN", None),
        ("splice(0, 2, stride=3) >> lstm(6, projection=3)", "Scan", 3),
    ],
)
def test_onnx_uses_native_operators_where_they_fit(chain, operator, chunk):
    nervpy.export(random_model(chain), "a.onnx")
    onnx.checker.check_model(graph := onnx.load("a.onnx"))
    assert {node.op_type for node in graph.graph.node} & {"LSTM", "GRU", "RNN", "Scan"} == {operator}
    assert json.loads(Path("a.onnx.json").read_text())["chunk_multiple"] == chunk


@pytest.mark.parametrize(("cifg", "peephole", "projection", "norm"), list(itertools.product((False, True), repeat=4)))
def test_litert_gives_the_same_integers(cifg, peephole, projection, norm):
    options = f"cifg={cifg}, peephole={peephole}, layer_norm={norm}, cell_clip=0.7"
    options += ", projection=9, projection_bias=true" * projection
    assert nervpy.export(in_int8(random_model(f"2 * lstm(24, {options})")), "a.tflite")["largest_error"] == 0


@pytest.mark.parametrize(
    ("chain", "is_int8", "suffix", "message"),
    [
        ("lstm(4)", False, "tflite", "quantize` first"),
        ("lstm(4) >> gru(4)", True, "tflite", "layer gru0: has no LiteRT form"),
        ("lstm(4, direction='both')", True, "tflite", "layer lstm0: has no LiteRT form"),
        ("lstm(4, peephole=true, projection=6)", True, "tflite", "wider than the cell"),
        ("(_, lstm(5)) >> add()", True, "tflite", "layer add0: .* no branches"),
        ("lstm(4)", True, "onnx", "an int8 model has no ONNX form"),
        ("lstm(4)", False, "onx", "did you mean '.onnx'"),
    ],
)
def test_what_cannot_be_exported_is_named_and_leaves_no_file(chain, is_int8, suffix, message):
    with pytest.raises(NervpyError, match=message):
        nervpy.export(in_int8(random_model(chain)) if is_int8 else random_model(chain), f"a.{suffix}")
    assert not list(Path().iterdir())


def test_a_mismatch_is_an_error_and_leaves_no_file(monkeypatch):
    monkeypatch.setitem(onnx_layers.GATE_ORDER, "lstm", [0, 1, 2, 3])
    with pytest.raises(NervpyError, match="ONNX Runtime differs"):
        nervpy.export(random_model("lstm(4)"), "a.onnx")
    model = in_int8(random_model("lstm(4, cell_clip=0.1)"))
    model.run(np.ones((1, 5)))
    monkeypatch.setattr(litert_graph.Tensors, "clip", lambda self, name: np.float32(0))
    with pytest.raises(NervpyError, match="layer lstm0: LiteRT differs"):
        nervpy.export(model, "a.tflite")
    assert not list(Path().iterdir())


def test_the_docs_programs_turn_a_wav_into_the_right_label(trained):
    changes = {"inputs.feats.deltas": 1, "inputs.feats.normalize": "running", "gconf.epochs": 12}
    changes["layers.main"] = "splice(0, 1, stride=2) >> lstm(16) >> dropout(0.1) >> affine(3) >> max_pool()"
    path = nervpy.train(trained / "tones.toml", set=changes)["model"]
    nervpy.quantize(path, "int8.safetensors")
    for model, out, program in ((path, "m.onnx", "run_onnx.py"), ("int8.safetensors", "m.tflite", "run_litert.py")):
        assert (
            "largest difference"
            in CliRunner().invoke(main, ["export", model, "-o", out], catch_exceptions=False).stdout
        )
        for label in ("low", "high"):
            command = [sys.executable, ROOT / "examples" / program, out, trained / "tones" / label / "a_0.wav"]
            assert subprocess.run(command, capture_output=True, text=True).stdout == f"{label}\n"
        vector, loaded = json.loads(Path(f"{out}.json").read_text())["test_vector"], nervpy.load(model)
        close(loaded.run(loaded.features(np.int16(vector["pcm"]))), vector["outputs"])
    assert {tensor["dtype"] for tensor in Interpreter("m.tflite").get_tensor_details()} == {np.int8, np.int16, np.int32}
    nervpy.export(path, "m.nerv")
    assert ParamRepo.load("m.nerv").params.keys() == ParamRepo.load(path).params.keys()
