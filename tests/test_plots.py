import json
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import ROOT

import nervpy
from nervpy import NervpyError
from nervpy.cli import main


def test_plots_show_the_run_and_keep_users_text_as_text(tones):
    label = r"$\oops{$ <b>"
    Path("tones/low").rename(f"tones/{label}")
    nervpy.train(tones, out="run")
    file = shutil.copy("tones/mid/a_0.wav", "$_$.wav")
    for words in (["show", "run", "--plot", "run.svg"], ["predict", "run", file, "--plot", "file.svg"]):
        assert CliRunner().invoke(main, words, catch_exceptions=False).exit_code == 0
    run, prediction = (Path(name).read_text() for name in ("run.svg", "file.svg"))
    assert all(text in run for text in ("best epoch", "accuracy", "test set", "oops")) and "<b>" not in run
    assert all(text in prediction for text in ("probability so far", "seconds", "oops"))


def test_what_cannot_be_plotted(trained, monkeypatch):
    with pytest.raises(NervpyError, match="needs a run folder"):
        nervpy.plot_run("digits", "a.png")
    with pytest.raises(NervpyError, match="takes the path of a run's folder"):
        nervpy.plot_run(nervpy.load(trained / "run"), "a.png")
    with pytest.raises(NervpyError, match="unknown suffix"):
        nervpy.plot_run(trained / "run", trained / "run/best.safetensors")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(NervpyError, match=r"pip install .matplotlib"):
        nervpy.plot_run(trained / "run", "a.png")


def test_tensorboard_gets_every_epoch(tones):
    nervpy.train(tones, out="run", set={"gconf.tensorboard": True})
    (events,) = Path("run/tensorboard").iterdir()
    assert events.read_bytes().count(b"accuracy/valid") == 6


@pytest.mark.parametrize(
    ("recipe", "of_the_run", "of_a_file"),
    [
        ("wake", "false alarms an hour", "threshold 0.01"),
        ("vad", "marked frames missed", "speech"),
        ("denoise", "SI-SDR", "after, kHz"),
    ],
)
@pytest.mark.slow
def test_each_task_has_plots_of_its_own(recipe, of_the_run, of_a_file):
    nervpy.train(recipe, out="run", set={"gconf.epochs": 2, "minutes": 3, "hidden": 16, "model.threshold": 0.01})
    nervpy.plot_run("run", "run.svg")
    nervpy.plot_prediction("run", ROOT / "recipes/synthetic-digits/7/7_voice00_0.flac", "file.svg")
    assert of_the_run in Path("run.svg").read_text() and of_a_file in Path("file.svg").read_text()


def test_the_first_epoch_does_not_flatten_the_loss():
    Path("run").mkdir()
    losses = [{"loss": loss} for loss in (900, 0.5, 0.4, 0.3, 0.2, 0.1)]
    records = [{"epoch": k, "best": True, "train": loss, "valid": loss} for k, loss in enumerate(losses, 1)]
    Path("run/metrics.jsonl").write_text("\n".join(map(json.dumps, records)))
    nervpy.plot_run("run", "run.svg")
    assert "<!-- 0.2" in Path("run.svg").read_text() and "<!-- 800" not in Path("run.svg").read_text()
