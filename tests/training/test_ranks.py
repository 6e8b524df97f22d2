"""Real MPI processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from corpora import make_kaldi
from helpers import close, weights

import nervpy

pytestmark = pytest.mark.skipif(not shutil.which("mpirun") and not os.environ.get("CI"), reason="needs Open MPI")

RANDOM = {"augment.tempo": [0.8, 1.2], "augment.speed": [0.9, 1.1], "augment.gain": [-5, 5], "augment.time_masks": 1}
STEADY = {"gconf.optimizer": "momentum", "gconf.lrate": 0.1, "gconf.batch_size": 5, "gconf.epochs": 4}
CASES = {
    "whole": {},
    "empty share": {
        "gconf.batch_size": 23,
        "gconf.epochs": 10,
        "layers.main": "conv1d(6) >> batch_norm() >> gru(5) >> affine(3)",
    },
    "carried": {"gconf.chunk_steps": 7, "layers.main": "lstm(8, recurrent_dropout=0.2) >> affine(3)"},
    "chunks": {
        "gconf.chunk_steps": 7,
        "gconf.chunk_context": [3, 2],
        "layers.main": "gru(8) >> dropout() >> affine(3)",
    },
    "frames": {
        "gconf.buffer_size": 200,
        "gconf.batch_size": 51,
        "layers.main": "affine(8) >> batch_norm() >> affine(3)",
    },
}


def mpirun(count, *words):
    allowances = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }
    command = ["mpirun", "--oversubscribe", "-n", str(count), sys.executable, *map(str, words)]
    return subprocess.run(command, env=os.environ | allowances, capture_output=True, text=True, timeout=600)


def run_program(count, source):
    Path("program.py").write_text(f"import nervpy\nfrom mpi4py.MPI import COMM_WORLD as world\n{source}")
    return mpirun(count, "program.py")


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.slow
def test_ranks_give_the_weights_and_scores_of_one_process(tones, count):
    cases = {name: RANDOM | STEADY | changes for name, changes in CASES.items()}
    alone = {name: nervpy.train(tones, out=f"one/{name}", set=changes) for name, changes in cases.items()}
    done = run_program(
        count,
        f"for name, changes in {cases}.items():\n    nervpy.train('tones.toml', out=f'many/{{name}}', set=changes)",
    )
    assert done.returncode == 0 and done.stderr.count("epoch 2/4") == 4, done.stderr
    for name, result in alone.items():
        close(weights(f"many/{name}/latest.safetensors"), weights(f"one/{name}/latest.safetensors"))
        scores, last = (
            json.loads(Path(f"many/{name}/{k}").read_text().splitlines()[-1]) for k in ("scores.json", "metrics.jsonl")
        )
        own = json.loads(Path(f"one/{name}/metrics.jsonl").read_text().splitlines()[-1])
        assert last["step"] >= 20 and scores["test"]["confusion_matrix"] == result["test"]["confusion_matrix"]
        close([last["train"]["loss"], scores["test"]["loss"]], [own["train"]["loss"], result["test"]["loss"]])


def test_the_command_prints_once(tones):
    done = mpirun(2, "-m", "nervpy", "train", tones, "--json")
    assert json.loads(done.stdout)["test"]["accuracy"] == 1 and os.listdir("runs") == ["tones"]  # noqa: PTH208


STOPPING = """
import signal
from nervpy.training.step import Learner
step = Learner.step
def stopping(self, batch):
    if world.rank == 1 and self.gconf.step == {at}:
        {action}
    step(self, batch)
Learner.step = stopping
nervpy.train("tones.toml", out="run", set={changes}, resume=True)
"""


@pytest.mark.slow
def test_a_run_resumes_on_other_numbers_of_ranks(tones):
    changes = STEADY | CASES["carried"]
    for count, at in ((2, 5), (3, 25)):
        done = run_program(count, STOPPING.format(at=at, action="signal.raise_signal(signal.SIGTERM)", changes=changes))
        assert done.returncode == 143 and "run the same again" in done.stderr
    nervpy.train(tones, out="run", set=changes, resume=True)
    close(weights("run"), weights(nervpy.train(tones, set=changes)["model"]))


@pytest.mark.slow
def test_if_a_rank_fails_all_stop(tones):
    done = run_program(2, STOPPING.format(at=4, action="raise nervpy.NervpyError('its disk is gone')", changes={}))
    assert (
        done.returncode == 2 and "rank 1: its disk is gone" in done.stderr and Path("run/latest.safetensors").exists()
    )
    done = run_program(2, "nervpy.train('tones.toml', set={'gconf.seed': world.rank})")
    assert done.returncode == 2 and "gconf.seed was 0 and is 1" in done.stderr


@pytest.mark.slow
def test_each_rank_reads_only_its_share():
    features, _ = make_kaldi()
    source = """
from nervpy.data import cache
from nervpy.data.speech_files import ark
cache.MEMORY_BYTES, reads, read = 0, [], ark.Entry.read
ark.Entry.read = lambda self: reads.append(1) or read(self)
nervpy.train("hybrid.toml", set={"gconf.epochs": 20})
print(f" {len(reads)} ")
"""
    counts = list(map(int, run_program(2, source).stdout.split()))
    assert len(counts) == 2 and max(counts) < 0.75 * 20 * len(features)


@pytest.mark.slow
def test_a_rank_that_exits_stops_the_others(tones):
    source = """
from nervpy.training.experiment import Experiment
if world.rank:
    Experiment.fit_inputs = lambda *_: exit(3)
nervpy.train("tones.toml")
"""
    assert "SystemExit: 3" in run_program(2, source).stderr
