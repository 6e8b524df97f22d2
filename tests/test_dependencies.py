"""One short use of each dependency, to show quickly what a new release of one breaks."""

import sys
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner
from helpers import encode, tone

import nervpy
from nervpy import NervpyError, terminal
from nervpy.cli import main
from nervpy.cumat import Device
from nervpy.data.disk_cache import cache_folder
from nervpy.devices import memory
from nervpy.tasks.reading.metrics import error_rate


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_a_model_goes_from_a_recipe_to_both_runtimes(tones):
    """numba, llvmlite, numpy, safetensors, simpleeval, filelock, tomli-w, threadpoolctl and the extras."""
    layers = "layers.main=lstm(hidden // 2, layer_norm=true) >> lstm(8) >> max_pool() >> affine(label.classes)"
    run("train", tones, "--out", "run", "--set", layers, "--set", "gconf.tensorboard=true", "--set", "gconf.epochs=12")
    assert "accuracy 100.00%" in run("quantize", "run", "-o", "int8.safetensors")
    assert nervpy.export("run", "m.onnx")["largest_error"] < 1e-4
    assert nervpy.export("int8.safetensors", "m.tflite")["largest_error"] <= 1
    for picture in ("run.png", "run.svg", "run.pdf") * 2:
        run("show", "run", "--plot", picture)
    run("predict", "run", "tones/mid/a_0.wav", "--plot", "file.png")
    assert b"accuracy/valid" in next(Path("run/tensorboard").iterdir()).read_bytes()


def test_audio_is_decoded_and_resampled(trained):
    """soundfile, av and soxr."""
    for name in ("a.flac", "a.mp3", "a.ogg"):
        soundfile.write(name, tone(900, 0.3, rate=16000), 16000)
        assert nervpy.load(trained / "run").predict(name)["label"] == "mid"
    encode("a.m4a", "aac", tone(900, 0.3, rate=16000), 16000)
    assert nervpy.load(trained / "run").predict("a.m4a")["label"] == "mid"


def test_settings_are_checked(tones):
    """pydantic and annotated-types."""
    with pytest.raises(NervpyError, match="batch_size"):
        nervpy.check(tones, set={"gconf.batch_size": 0})


def test_transcripts_are_scored():
    """kaldialign."""
    assert error_rate([("a b c d".split(), "a x c".split()), (["e"], [])]) == 3 / 5


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    """rich."""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.showing_progress(True), terminal.progress_bar("reading") as advance:
        advance(0.5)
    assert "reading" in capsys.readouterr().err


def test_the_cache_has_a_usual_place(monkeypatch):
    """platformdirs."""
    monkeypatch.delenv("NERVPY_CACHE")
    assert cache_folder().is_absolute() and "nervpy" in cache_folder().parts


def test_free_memory_is_known():
    """psutil."""
    assert memory.available(Device()) > 1 << 20
