"""Kills a run at random moments, resumes it each time, and compares its weights with an unbroken run's.

uv run python benchmarks/kills.py [KILLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nervpy

CHANGES = {
    "layers.main": "lstm(32, recurrent_dropout=0.1) >> dropout(0.1) >> affine(label.classes)",
    "gconf.chunk_steps": 12,
    "gconf.epochs": 30,
    "augment.time_masks": 1,
}


def start(out, minutes):
    changes = (
        word
        for key, value in (CHANGES | {"gconf.checkpoint_minutes": minutes}).items()
        for word in ("--set", f"{key}={value}")
    )
    return subprocess.Popen(
        [sys.executable, "-m", "nervpy", "train", "digits", "--resume", "--out", out, *changes],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )


def main(tries):
    with tempfile.TemporaryDirectory() as folder:
        whole, broken, kills, in_saves = Path(folder, "whole"), Path(folder, "broken"), 0, 0
        start(whole, 10).communicate()
        rng = random.Random(0)
        for _ in range(tries):
            process = start(broken, 0.0002)
            next(line for line in process.stderr if b"parameters" in line)
            time.sleep(rng.uniform(0, 0.9))
            process.kill()
            kills, in_saves = kills + (process.wait() == -9), in_saves + any(broken.glob(".*.partial"))
        epochs = len((broken / "metrics.jsonl").read_text().splitlines())
        start(broken, 10).communicate()
        repos = [
            [nervpy.ParamRepo.load(run / f"{name}.safetensors") for run in (whole, broken)]
            for name in ("best", "latest")
        ]
        same = all(np.array_equal(a.trans, b.trans) for pair in repos for a, b in zip(*pair, strict=True))
        print(
            json.dumps(
                {"kills": kills, "during_a_save": in_saves, "epochs_by_the_last_kill": epochs, "identical": same}
            )
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
