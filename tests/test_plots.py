import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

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
    with pytest.raises(NervpyError, match="unknown suffix"):
        nervpy.plot_run(trained / "run", trained / "run/best.safetensors")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(NervpyError, match=r"pip install '\.\[plot\]'"):
        nervpy.plot_run(trained / "run", "a.png")


def test_tensorboard_gets_every_epoch(tones):
    nervpy.train(tones, out="run", set={"gconf.tensorboard": True})
    (events,) = Path("run/tensorboard").iterdir()
    assert events.read_bytes().count(b"accuracy/valid") == 6
