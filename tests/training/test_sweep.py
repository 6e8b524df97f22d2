"""Several runs: `sweep`, and `show` as one table."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import weights

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.training.trainer import Trainer


def run(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def test_a_sweep_ranks_by_validation_shows_the_spread_and_keeps_one_test_score(tones):
    words = "sweep", tones, "--try", "gconf.lrate=1e-9,0.02", "--try", "gconf.step_epochs=[]", "--seeds", 2
    best, worst = json.loads(run(*words, "--json").stdout)["settings"]
    assert best["set"]["gconf.lrate"] == "0.02" and best["test"]["mean"] == 1 and "test" not in worst
    scores = [nervpy.eval(each, split="valid")["accuracy"] for each in worst["runs"]]
    assert [worst["valid"][key] for key in ("least", "most", "mean")] == [min(scores), max(scores), sum(scores) / 2]
    assert [nervpy.load(each).recipe.run.seed for each in worst["runs"]] == [0, 1]
    assert len(nervpy.show("runs/tones-sweep")["runs"]) == 4 and len(nervpy.show(worst["runs"])["runs"]) == 2
    heading, first, _ = run(*words).stdout.splitlines()[1:4]
    assert "valid accuracy" in heading and first.split()[:5] == ["0.02", "[]", "2", "100.00%", "0.00%"]


def test_a_sweep_goes_on_where_it_stopped(tones, monkeypatch):
    tries, epoch, trained = (
        {"layers.main": [f"{k}(8) >> mean_pool() >> affine(3)" for k in ("gru", "rnn")]},
        Trainer._epoch,
        [],
    )

    def interrupted(trainer):
        trained.append(trainer.folder.path)
        if len(trained) == 9:
            raise KeyboardInterrupt
        return epoch(trainer)

    whole = nervpy.sweep(tones, tries, out="whole")["settings"]
    monkeypatch.setattr(Trainer, "_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        nervpy.sweep(tones, tries)
    resumed = nervpy.sweep(tones, tries)["settings"]
    assert len(trained) == 13
    assert all((weights(a["runs"][0]) == weights(b["runs"][0])).all() for a, b in zip(whole, resumed))


def test_a_setting_that_fails_comes_last_and_stops_no_other(tones):
    report = run("sweep", tones, "--try", "layers.main=lstm(8, size=2),gru(8) >> mean_pool() >> affine(3)")
    assert "0 of 1" in report.stdout.splitlines()[3] and "Failed: " in report.stdout


@pytest.mark.parametrize(
    ("tries", "message"),
    [
        ({"hiden": [1, 2]}, "tries={'hiden': ...}: .* did you mean 'hidden'"),
        ({"gconf.epochs": [1, 0]}, "^tries: .* epochs"),
        ({"hidden": "12"}, "needs a list"),
        ({"hidden": [4, 4]}, "twice"),
        ({"gconf.seed": [1, 2]}, "seeds="),
        ({"data.valid": [0.1, 0.2]}, "their validation sets"),
        ({"hidden": range(10**5)}, "100,000 runs"),
    ],
)
def test_a_slip_in_a_sweep_shows_before_any_training(tones, tries, message):
    with pytest.raises(NervpyError, match=message):
        nervpy.sweep(tones, tries)
    assert not Path("runs").exists()


def test_runs_are_shown_by_what_differs(trained):
    other = nervpy.train(trained / "tones.toml", out="other", set={"hidden": 8, "gconf.seed": 0, "gconf.wcost": 0.5})
    shutil.copy("other/best.safetensors", "alone.safetensors")
    first, second, alone = nervpy.show(trained / "run", "other", "alone.safetensors")["runs"]
    assert (first["settings"], second["settings"]) == (
        {"hidden": 16, "gconf.wcost": 0.01},
        {"hidden": 8, "gconf.wcost": 0.5},
    )
    assert (second["valid"], second["epochs"], alone["valid"]) == (other["valid"]["accuracy"], 6, None)
    assert first["parameters"] > second["parameters"] == nervpy.show("other")["parameters"]
    table = run("show", trained / "run", "other", "--plot", "both.svg").stdout
    assert all(text in table for text in ("hidden", "test accuracy", "seconds")) and "lrate" not in table
    assert all(text in Path("both.svg").read_text() for text in ("valid loss", "other"))
