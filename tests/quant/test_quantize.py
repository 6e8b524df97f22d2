import json

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import close, tone

import nervpy
from nervpy import NervpyError
from nervpy.benchmark import stream_models
from nervpy.cli import main

HEAD = "mean_pool() >> affine(label.classes)"


@pytest.mark.parametrize(
    ("body", "forms"),
    [
        (
            "lstm(32, layer_norm=true, projection=16) >> dropout(0.1) >> lstm(16, cifg=true)",
            ["int8", "unchanged", "int8"],
        ),
        (
            "conv1d(16, stride=2) >> batch_norm() >> relu() >> affine(9) >> tanh()",
            ["int8", "folded", "int8", "int8", "int8"],
        ),
        ("splice(1) >> batch_norm() >> layer_norm() >> gru(16)", ["int8", "int8", "int8", "int8"]),
    ],
)
def test_an_int8_model_does_all_that_the_float_one_does(trained, body, forms):
    floats = nervpy.train(trained / "tones.toml", set={"layers.main": f"{body} >> {HEAD}", "gconf.epochs": 20})
    result = nervpy.quantize(floats["model"], "int8.safetensors")
    assert [layer["form"] for layer in result["layers"]] == [*forms, "int8", "int8", "float"]
    assert 0 < result["layers"][-2]["error"] < 0.03  # at the logits
    assert result["int8"]["accuracy"] == result["float"]["accuracy"] == 1
    assert result["int8"]["bytes"] < 0.5 * result["float"]["bytes"]
    assert nervpy.eval("int8.safetensors").items() <= result["int8"].items()
    model = nervpy.load("int8.safetensors")
    assert model.predict(tone(2400))["label"] == "high" and "int8" in {k["path"] for k in nervpy.show(model)["layers"]}
    x, stream = model.features(tone(600, 1)), model.stream()
    close(
        np.concatenate([*(stream.push(x[t : t + 7]) for t in range(0, len(x), 7)), stream.finish()])[-1:],
        model.run(x),
        1e-6,
    )


def test_the_command_reports_both_sides_and_guards_its_input(trained):
    def run(*words):
        return CliRunner().invoke(main, ["quantize", *map(str, words)], catch_exceptions=False)

    assert "accuracy 100.00%" in run(trained / "run", "-o", "a.safetensors").stdout
    assert json.loads(run(trained / "run", "-o", "a.safetensors", "--json").stdout)["int8"]["accuracy"] == 1
    assert "already" in run("a.safetensors", "-o", "b.safetensors").stderr
    for name, reason in (("best", "one of the input files"), ("latest", "exists already")):
        assert reason in run(trained / "run", "-o", trained / f"run/{name}.safetensors").stderr
    with pytest.raises(NervpyError, match="holds integers"):
        nervpy.ParamRepo.load("a.safetensors").save("a.nerv")


def test_an_int8_stream_gives_the_same_integers_in_any_chunks():
    model = stream_models("lstm(20, peephole=true) >> dropout() >> lstm(9, layer_norm=true) >> affine(3)", 5)["int8"]
    x = np.random.default_rng(0).standard_normal((10_000, 5), np.float32)
    for size in (1, 7, 64):
        stream = model.stream()
        assert np.array_equal(
            np.concatenate([stream.push(x[t : t + size]) for t in range(0, len(x), size)]), model.run(x)
        )
