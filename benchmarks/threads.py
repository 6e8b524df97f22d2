"""How training uses the cores: with more threads, the interpreter's share of a step, and the step's share of an epoch.

uv run python benchmarks/threads.py RECORDINGS [scaling | interpreter | recipes [RECIPE ...]]
"""

import json
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from unittest.mock import patch

from compare import NERVPY, run

import nervpy
from nervpy.kernels.cpu import launch
from nervpy.parallel import threads
from nervpy.training.step import Learner
from nervpy.training.trainer import Trainer

RECIPES = ("digits", "fsdd", "words", "digit-strings", "kws", "enhance", "wake", "vad", "denoise", "charlm", "swb-dnn")


@contextmanager
def timed(owner, name):
    """Gives the list of each call's seconds."""
    seconds, function = [], getattr(owner, name)

    def timing(*args):
        started = time.perf_counter()
        result = function(*args)
        seconds.append(time.perf_counter() - started)
        return result

    with patch.object(owner, name, timing):
        yield seconds


def train(recipe, root, epochs):
    changes = {"gconf.epochs": epochs} | ({"root": root} if recipe == "fsdd" else {})
    with tempfile.TemporaryDirectory() as scratch:
        nervpy.train(recipe, out=f"{scratch}/run", set=changes, device="cpu", progress=False)


def scaling(root):
    train("fsdd", root, 1)
    seconds = {}
    for count in (1, 2, 16):
        with tempfile.TemporaryDirectory() as scratch:
            changes = (f"--set={each}" for each in (f"root={root}", "gconf.epochs=40", f"gconf.threads={count}"))
            seconds[count] = round(run(*NERVPY, "train", "fsdd", "--json", f"--out={scratch}/run", *changes)[1], 1)
    print(json.dumps({"fsdd_seconds_by_threads": seconds, "two_against_one": round(seconds[1] / seconds[2], 2)}))


def interpreter(root):
    """A step of `fsdd` less its time in native code, with 16 shards however few the cores are."""
    shares, step = [], Learner.step

    def forced(learner, batch):
        with threads.limited_to(16), timed(launch, "run") as native:
            started = time.perf_counter()
            step(learner, batch)
            shares.append((1e3 * (time.perf_counter() - started - native[-1]), len(learner.network.active)))

    with patch.object(Learner, "step", forced), patch.object(threads, "read_ahead", iter):
        train("fsdd", root, 16)
    ms = [ms for ms, shards in shares if shards == 16]
    median, mean = round(statistics.median(ms), 3), round(statistics.mean(ms), 3)
    print(json.dumps({"interpreter_ms_with_16_shards": median, "mean_with_recordings": mean}))


def recipes(root, *names):
    """The first epoch, which may compile and fills the caches, is left out."""
    for recipe in names or RECIPES:
        with timed(Learner, "step") as steps, timed(Trainer, "_epoch") as passes:
            train(recipe, root, epochs := 2 if recipe == "swb-dnn" else 5)
        in_step, seconds = sum(steps[len(steps) // epochs :]), sum(passes[1:])
        share = {"in_step": round(in_step / seconds, 3), "seconds_an_epoch": round(seconds / (epochs - 1), 3)}
        print(json.dumps({"recipe": recipe} | share), flush=True)


if __name__ == "__main__":
    recordings, *chosen = sys.argv[1:]
    for part in (scaling, interpreter, recipes):
        if chosen[:1] in ([], [part.__name__]):
            part(recordings, *chosen[1:])
