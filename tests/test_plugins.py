"""A layer, a cell, a task and an export format each need one new file, and no edit."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import ROOT

from nervpy.cli import main

TASK = """
import nervpy
from nervpy.tasks import Draft, task_class


@nervpy.register_task("shout")
class Shout(task_class("classify")):
    @classmethod
    def draft(cls, found):
        main = "gru(8) >> max_pool() >> affine(label.classes)"
        return Draft("Shouts.", "label", 'label = { source = "label" }', main, "softmax_ce()")

    def interpret(self, output, samples):
        result = super().interpret(output, samples)
        return result | {"shout": result["label"].upper()}

    def score(self, data, outputs, in_detail):
        return {"shouts": sum("shout" in self.interpret(output, None) for _, output in outputs)}

    def notes(self):
        return {"volume": 11}
"""
FORMAT = """
import nervpy


@nervpy.register_format(".ops")
def export(model):
    return nervpy.Exported(" ".join(value.op for value in model.program().values).encode())
"""


def run(*words, plugin=None):
    result = CliRunner().invoke(main, [*map(str, words), *(["--plugin", plugin] if plugin else []), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", ["gated_conv", "light_gru"])
def test_a_layer_or_a_cell_trains_fused_streams_quantises_and_exports(tones, name):
    plugin = shutil.copy(ROOT / "examples" / f"{name}.py", "mine.py")
    assert len(Path(plugin).read_text().splitlines()) < 25
    layers = f"layers.main={name}(16) >> max_pool() >> affine(3)"
    trained = run("train", tones, "--set", layers, "--set", "gconf.lrate=0.008", "--out", "run", plugin=plugin)
    assert trained["test"]["accuracy"] == 1
    assert run("show", "run", plugin=plugin)["layers"][0]["path"] == "fused"
    report = run("quantize", "run", "-o", "int8.safetensors", plugin=plugin)
    assert report["int8"]["accuracy"] == 1 and report["layers"][0]["form"] == "int8"
    for model in ("run", "int8.safetensors"):
        piped = CliRunner().invoke(
            main, ["predict", model, "-", "--json"], input=Path("tones/mid/a_0.wav").read_bytes()
        )
        assert json.loads(piped.stdout.splitlines()[-1])["label"] == "mid"
        assert run("export", model, "-o", "a.onnx", "--audio")["largest_error"] < 5e-3
        assert run("export", model, "-o", "a.tflite")["runs_in_micro"]


def test_a_task_is_drafted_trained_scored_and_read(tones):
    Path("shout.py").write_text(TASK)
    run("new", "loud", "--task", "shout", "--data", "tones", plugin="shout.py")
    trained = run("train", "loud.toml", "--set", "gconf.lrate=0.03", "--out", "run", plugin="shout.py")
    assert trained["test"]["shouts"] == trained["test"]["utterances"]
    assert run("predict", "run", "tones/high/a_0.wav", plugin="shout.py")["shout"] == "HIGH"
    run("export", "run", "-o", "a.onnx", plugin="shout.py")
    assert json.loads(Path("a.onnx.json").read_text()).items() >= {"task": "shout", "volume": 11}.items()


def test_a_format_reads_the_program(trained):
    Path("ops.py").write_text(FORMAT)
    assert run("export", trained / "run", "-o", "a.ops", plugin="ops.py")["notes"] == "a.ops.json"
    assert {"state", "affine", "mean_pool"} <= set(Path("a.ops").read_text().split())
