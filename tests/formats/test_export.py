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
from nervpy.formats.handover import random_frames
from nervpy.formats.litert import flatbuffer, lstm
from nervpy.formats.onnx import writer
from nervpy.program import interpreter

TRAINABLE = [
    pytest.param(name, widths, options, id=f"{name}-{k}")
    for name, layer in layer_types().items()
    for k, (widths, options) in enumerate(layer.examples)
    if layer.__module__.startswith("nervpy.") and not issubclass(layer, Criterion)
]


@pytest.mark.parametrize(("name", "widths", "options"), TRAINABLE)
@pytest.mark.slow
def test_every_layer_runs_in_onnx_runtime_and_in_int8(name, widths, options):
    chain = f"{name}({', '.join(f'{key}={value!r}' for key, value in options.items())}) >> concat()"
    floats, rng = random_model(chain, widths, options.get("classes")), np.random.default_rng(1)
    assert nervpy.export(floats, "a.onnx")["largest_error"] < 1e-5
    integers, frames = in_int8(floats, "c"), random_frames(floats, 20, rng)
    program, wanted = integers.program(), floats.run(*frames)
    assert (
        all(value.grid for value in program.values if value.op not in ("input", "convert"))
        or floats.decoder.gives_probabilities
        or name == "dropout"
    )
    assert np.linalg.norm(integers.run(*frames) - wanted) < 0.05 * np.linalg.norm(wanted)
    close(interpreter.run(program, *frames)[0], integers.run(*frames), 1e-6)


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


@pytest.mark.parametrize(
    ("cifg", "peephole", "projection", "norm"),
    [pytest.param(*k, marks=[pytest.mark.slow] * any(k)) for k in itertools.product((False, True), repeat=4)],
)
def test_litert_gives_the_same_integers(cifg, peephole, projection, norm):
    options = f"cifg={cifg}, peephole={peephole}, layer_norm={norm}, cell_clip=0.7"
    options += ", projection=9, projection_bias=true" * projection
    assert nervpy.export(in_int8(random_model(f"2 * lstm(24, {options})")), "a.tflite")["largest_error"] == 0


@pytest.mark.parametrize(
    ("chain", "is_int8", "suffix", "message"),
    [
        ("lstm(4, direction='both')", True, "tflite", "layer lstm0 looks ahead"),
        ("lstm(4, peephole=true, projection=6)", True, "tflite", "layer lstm0: .* wider than the cell"),
        ("subsample(101)", False, "tflite", "subsamples by 101"),
        ("lstm(4)", False, "onx", "did you mean '.onnx'"),
    ],
)
def test_what_cannot_be_exported_is_named_and_leaves_no_file(chain, is_int8, suffix, message):
    with pytest.raises(NervpyError, match=message):
        nervpy.export(in_int8(random_model(chain)) if is_int8 else random_model(chain), f"a.{suffix}")
    assert not list(Path().iterdir())


def test_a_mismatch_is_an_error_and_leaves_no_file(monkeypatch):
    monkeypatch.setitem(writer.GATE_ORDER, "lstm", [0, 1, 2, 3])
    with pytest.raises(NervpyError, match="ONNX Runtime differs"):
        nervpy.export(random_model("lstm(4)"), "a.onnx")
    model = in_int8(random_model("lstm(4, cell_clip=0.1)"))
    monkeypatch.setattr(lstm, "record", lambda kind, **fields: flatbuffer.record(kind, **fields | {"cellClip": 0}))
    with pytest.raises(NervpyError, match="layer lstm0: LiteRT's lstm differs"):
        nervpy.export(model, "a.tflite")
    assert not list(Path().iterdir())


def test_the_docs_programs_turn_a_wav_into_the_right_label(trained):
    changes = {"inputs.feats.deltas": 1, "inputs.feats.normalize": "running", "gconf.epochs": 12}
    changes["layers.main"] = "splice(0, 1, stride=2) >> lstm(16) >> dropout(0.1) >> affine(3) >> max_pool()"
    path = nervpy.train(trained / "tones.toml", set=changes)["model"]
    nervpy.quantize(path, "int8.safetensors")
    exports = (path, "m.onnx --audio", "run_onnx.py"), ("int8.safetensors", "m.tflite", "run_litert.py")
    for model, words, program in (*exports, ("int8.safetensors", "q.onnx --audio", "run_onnx.py")):
        out, *flags = words.split()
        assert (
            "largest difference"
            in CliRunner().invoke(main, ["export", model, "-o", out, *flags], catch_exceptions=False).stdout
        )
        for label in ("low", "high"):
            command = [sys.executable, ROOT / "examples" / program, out, trained / "tones" / label / "a_0.wav"]
            assert subprocess.run(command, capture_output=True, text=True).stdout == f"{label}\n"
        vector, loaded = json.loads(Path(f"{out}.json").read_text())["test_vector"], nervpy.load(model)
        close(loaded.run(loaded.features(np.int16(vector["pcm"]))), vector["outputs"])
    assert {tensor["dtype"] for tensor in Interpreter("m.tflite").get_tensor_details()} == {
        np.int8,
        np.int16,
        np.int32,
        np.bool_,
    }
    nervpy.export(path, "m.nerv")
    assert ParamRepo.load("m.nerv").params.keys() == ParamRepo.load(path).params.keys()
