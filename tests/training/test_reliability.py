import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
from corpora import make_kaldi
from helpers import FIXTURES, close, weights

import nervpy
from nervpy import NervpyError, cumat
from nervpy.core import tensor_file
from nervpy.training import workloads
from nervpy.training.run_state import RunState
from nervpy.training.step import Learner

EVERYTHING_ON = {
    "layers.main": "lstm(8, recurrent_dropout=0.2) >> dropout(0.2) >> batch_norm() >> affine(3)",
    "augment.tempo": [0.8, 1.2],
    "augment.speed": [0.9, 1.1],
    "augment.time_masks": 1,
    "gconf.epochs": 3,
}
MODES = [
    {},
    {"gconf.chunk_steps": 6, "layers.main": "gru(8) >> dropout(0.2) >> affine(3)", "gconf.threads": 2},
    {"gconf.chunk_steps": 6, "gconf.schedule": "halving", "gconf.lrate": 0.9, "gconf.min_halving": 1},
    {"gconf.chunk_steps": 6, "gconf.chunk_context": [3, 1], "gconf.buffer_size": 100},
    {"gconf.buffer_size": 200, "gconf.batch_size": 50, "layers.main": "affine(8) >> dropout(0.2) >> affine(3)"},
]


def before_each_step(monkeypatch, action):
    step = Learner.step
    monkeypatch.setattr(Learner, "step", lambda self, batch: (action(self, batch), step(self, batch)))


def history(run):
    records = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    return [(k["epoch"], k["step"], k["lrate"], round(k["train"]["loss"], 9), k["valid"]["loss"]) for k in records]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
def test_a_run_stopped_every_few_batches_ends_as_an_unbroken_one(tones, mode, monkeypatch):
    seen, stops = [], 0
    before_each_step(monkeypatch, lambda _, batch: seen.append(batch.inputs["feats"].values.tobytes()))
    unbroken = nervpy.train(tones, out="whole", set=EVERYTHING_ON | mode)
    wanted, seen[:] = seen[:], []
    before_each_step(monkeypatch, lambda self, _: self.gconf.step % 4 == 2 and signal.raise_signal(signal.SIGINT))
    while True:
        try:
            result = nervpy.train(tones, out="broken", set=EVERYTHING_ON | mode, resume=True)
            break
        except KeyboardInterrupt:
            stops += 1
    assert (
        stops >= 2 and seen == wanted and result["test"] == unbroken["test"] and history("broken") == history("whole")
    )
    for name in ("best", "latest"):
        assert np.array_equal(weights(f"broken/{name}.safetensors"), weights(f"whole/{name}.safetensors"))


def test_carried_state_resumes_on_another_number_of_threads(tones, monkeypatch):
    changes = MODES[1] | {"gconf.epochs": 1, "gconf.optimizer": "sgd"}
    nervpy.train(tones, out="whole", set=changes)
    before_each_step(monkeypatch, lambda self, _: self.gconf.step == 1 and signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        nervpy.train(tones, out="broken", set=changes)
    nervpy.train(tones, out="broken", set=changes | {"gconf.threads": 1}, resume=True)
    close(weights("broken"), weights("whole"), 1e-6)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)])
@pytest.mark.parametrize("sharded_however_small", [False])  # as in the other process
@pytest.mark.slow
def test_a_real_signal(tones, number, code):
    changes = {"gconf.epochs": 150, "gconf.checkpoint_minutes": 0}
    words = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    process = subprocess.Popen(
        [sys.executable, "-m", "nervpy", "train", tones, *words], stderr=subprocess.PIPE, text=True
    )
    while not Path("runs/tones/best.safetensors").exists() and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(number)
    log = process.communicate()[1]
    assert process.returncode == code and "Traceback" not in log and ("add --resume" in log) == (code > 0)
    resumed, unbroken = (
        nervpy.train(tones, set={"gconf.epochs": 150}, resume=k, progress=False) for k in (True, False)
    )
    assert Path(resumed["model"]).parent.name == "tones" and np.array_equal(
        weights(resumed["model"]), weights(unbroken["model"])
    )


def test_checkpoints_are_saved_by_time_too(tones, monkeypatch):
    saves, save = [], RunState.save
    monkeypatch.setattr(RunState, "save", lambda self, path: (saves.append(self.batch), save(self, path)))
    for minutes in (10, 0):
        nervpy.train(tones, set={"gconf.epochs": 1, "gconf.checkpoint_minutes": minutes})
    assert saves == [0, 1, 2, 0]


def test_a_changed_model_or_corpus_is_refused_with_the_difference_and_more_epochs_are_not(tones):
    nervpy.train(tones, out="run", set={"gconf.epochs": 2})
    before = {file: file.read_bytes() for file in Path("run").glob("[a-z]*")}
    for changes, message in (
        ({"hidden": 9}, "layer.lstm0.size was 16 and is 9"),
        ({"gconf.lrate": 0.5}, "gconf.lrate was 0.02 and is 0.5"),
    ):
        with pytest.raises(NervpyError, match=message):
            nervpy.train(tones, out="run", set=changes, resume=True)
    assert before == {file: file.read_bytes() for file in before}
    Path("tones").rename("moved")
    assert nervpy.train(tones, out="run", set={"root": "moved"}, resume=True)["epochs"] == 6
    Path("moved/low/a_2.wav").rename("moved/low/a_3.wav")
    Path("moved/mid/a_2.wav").rename("moved/mid/a_9.wav")
    with pytest.raises(
        NervpyError, match=r"train set's utterances differ: 1 new \(mid/a_9.wav\), 1 changed \(low/a_3.wav\), 2 gone"
    ):
        nervpy.train(tones, out="run", set={"root": "moved"}, resume=True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tones, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(NervpyError, match=r"latest\.safetensors: No space left"):
        before_each_step(patch, lambda self, _: self.gconf.step == 7 and patch.setattr(os, "fsync", full))
        nervpy.train(tones, out="run")
    assert (
        not list(Path("run").glob("*.partial"))
        and tensor_file.read(Path("run/latest.safetensors"))[1]["training"]["epoch"] == 2
    )
    assert np.array_equal(
        weights(nervpy.train(tones, out="run", resume=True)["model"]), weights(nervpy.train(tones)["model"])
    )


def test_the_other_files_are_made_again_from_the_latest_checkpoint(tones):
    result, log = nervpy.train(tones, out="run"), history("run")
    before = weights("run")
    Path("run/best.safetensors").unlink()
    Path("run/metrics.jsonl").write_text('{"epo')
    Path("run/.latest.safetensors.1.partial").touch()
    assert nervpy.train(tones, out="run", resume=True)["test"] == result["test"]
    assert np.array_equal(weights("run"), before) and history("run") == log and not list(Path("run").glob(".*.partial"))
    Path("run/latest.safetensors").write_bytes(Path("run/latest.safetensors").read_bytes()[:-1] + b"!")
    with pytest.raises(NervpyError, match="checksum"):
        nervpy.train(tones, out="run", resume=True)
    Path("run/latest.safetensors").unlink()
    with pytest.raises(NervpyError, match="never overwritten"):
        nervpy.train(tones, out="run", resume=True)


def test_two_runs_cannot_share_a_folder(tones):
    nervpy.train(tones, out="run", set={"gconf.epochs": 1})
    with filelock.FileLock("run/.lock"), pytest.raises(NervpyError, match="another run is using"):
        nervpy.train(tones, out="run", resume=True)


def test_a_run_of_format_1_resumes():
    make_kaldi()
    Path("run").mkdir()
    Path("run/latest.safetensors").write_bytes((FIXTURES / "runs/format-1.safetensors").read_bytes())
    changes = {"gconf.chunk_steps": 10, "gconf.epochs": 2, "gconf.precision": "float32"}  # as it began
    close(
        weights(nervpy.train("hybrid.toml", out="run", set=changes, resume=True)["model"]),
        weights(nervpy.train("hybrid.toml", set=changes)["model"]),
        1e-3,
    )


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_step_that_is_not_finite_is_skipped_and_counted(tones, mode, monkeypatch):
    held = []

    def poison(learner, batch):
        if learner.gconf.step in (4, 5):
            held.append(
                [matrix.copy() for p in learner.network.dag.get_params() for matrix in (p.trans, *p.state.values())]
            )
        if learner.gconf.step == 4:
            batch.inputs["feats"].values[0, 0, 0] = np.nan

    before_each_step(monkeypatch, poison)
    result = nervpy.train(tones, out="run", set=EVERYTHING_ON | mode)
    assert result["skipped_steps"] == 1 and all(map(np.array_equal, *held)) and np.isfinite(history("run")).all()


class Root(nervpy.FormulaLayer):
    """Its value is finite and its gradient is not."""

    def formula(self, x):
        return x + cumat.sqrt(0 * x)


def test_if_that_persists_the_run_stops_and_names_the_first_layer(tones, monkeypatch):
    monkeypatch.setitem(nervpy.core.registry._types, "root", Root)
    with pytest.raises(
        NervpyError, match=r"every gradient was NaN .* first in the gradient that layer root0 sends back"
    ):
        nervpy.train(tones, set={"layers.main": "affine(4) >> root() >> affine(3)"})

    def spoil(learner, _):
        if learner.gconf.step == 100:
            learner.network.dag.get_params()["lstm0_w"].trans[...] = 3e38

    before_each_step(monkeypatch, spoil)
    with pytest.raises(
        NervpyError, match=r"steps in a row in epoch 2, first in the output of layer lstm0.*best\.safetensors"
    ):
        nervpy.train(
            tones,
            out="run",
            set={
                "gconf.batch_size": 1,
                "gconf.chunk_steps": 6,
                "layers.main": "lstm(4, layer_norm=true) >> affine(3)",
                "gconf.epochs": 3,
                "data.train": "take > 2",
            },
        )
    assert np.isfinite(weights("run")).all()


def test_resuming_deletes_nothing_that_it_did_not_make(tones):
    nervpy.train(tones, out="run", set={"gconf.epochs": 1})
    for file in [*Path("run").glob("*.safetensors"), Path("run/scores.json")]:
        file.unlink()
    with pytest.raises(NervpyError, match="not an empty folder"):
        nervpy.train(tones, out="run", resume=True)
    assert len(history("run")) == 1


def test_resuming_takes_the_highest_number_and_no_fewer_epochs(tones):
    nervpy.train(tones, out="runs/tones-3", set={"gconf.epochs": 2})
    with pytest.raises(NervpyError, match=r"tones-3.*gconf.epochs is 1, and the run has reached epoch 2"):
        nervpy.train(tones, set={"gconf.epochs": 1}, resume=True)


def test_resuming_keeps_a_tuned_best_checkpoint_and_the_first_models_sample_rate(tones, monkeypatch):
    first = nervpy.train(tones, set={"gconf.epochs": 1, "data.sample_rate": 4000, "data.resample": True})["model"]
    changes = {"gconf.start_from": first, "data.resample": True, "gconf.epochs": 1}
    best = nervpy.train(tones, out="run", set=changes)["model"]
    nervpy.load(best, set={"model.threshold": 0.25}).save(best, metadata={"training": {"epoch": 1}})
    before_each_step(monkeypatch, lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        nervpy.train(tones, out="run", set=changes | {"gconf.epochs": 2}, resume=True)
    assert nervpy.load(best).recipe.model.threshold == 0.25
    assert nervpy.load("run/latest.safetensors").inputs["feats"].sample_rate == 4000


@pytest.mark.parametrize("body", ["batch_norm()", "bn_lstm(4)"])
def test_a_skipped_step_leaves_the_rolling_statistics(body):
    learner, batch = workloads.prepare(workloads.Workload(body, 3, 2, 4, 5), cumat.Device())
    learner.step(batch)
    before = [param.trans.copy() for param in learner.network.dag.get_params()]
    batch.inputs["x"].values[..., 1] *= 1e9
    batch.inputs["x"].values[-1, 0, 0] = np.inf
    learner.step(batch)
    assert learner.guard.skipped() == (1, 1)
    assert all(np.array_equal(old, param.trans) for old, param in zip(before, learner.network.dag.get_params()))
