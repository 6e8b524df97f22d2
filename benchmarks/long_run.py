"""Memory over 10,000 steps of real training, with augmentation and unequal lengths.

uv run python benchmarks/long_run.py
"""

import json
import tempfile
from unittest import mock

import psutil

import nervpy
from nervpy.training.step import Learner

STEPS, step = 10_000, Learner.step


def watched(learner, batch):
    step(learner, batch)
    if learner.gconf.step % (STEPS // 5) == 0:
        print(json.dumps({"step": learner.gconf.step, "mb": psutil.Process().memory_info().rss // 10**5 / 10}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Learner, "step", watched):
        nervpy.train("digits", out=folder, set={"gconf.batch_size": 8, "gconf.epochs": 100}, progress=False)
