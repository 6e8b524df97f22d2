"""Trains on a generated Kaldi corpus that is read from disk, and on a slice of it that fits in memory.

    uv run python benchmarks/large_corpus.py FOLDER [HOURS]

100 hours take 5.8 GB in FOLDER. Each run is one epoch of a 2x128 LSTM, through the command line.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from nervpy.data.speech_files import ark

WIDTH, CLASSES, IN_MEMORY_HOURS = 40, 48, 4
RECIPE = f"""
include = ["adamw"]
gconf = {{ epochs = 1 }}
data = {{ format = "kaldi", path = ".", valid = "key < 'u0000050'", test = false }}
inputs = {{ feats = {{ source = "features" }}, pdf = {{ source = "alignment", classes = {CLASSES} }} }}
layers = {{ main = "2 * lstm(128) >> affine(pdf.classes)" }}
model = {{ train = "(feats >> main, pdf) >> softmax_ce()", decode = "feats >> main >> softmax()" }}
"""


def generate(folder, hours):
    rng, frames = np.random.default_rng(0), 0
    means, noise = rng.standard_normal((CLASSES, WIDTH), np.float32), rng.standard_normal((9999, WIDTH), np.float32)
    folder.mkdir(parents=True)
    with (folder / "feats.ark").open("wb") as features, (folder / "ali.ark").open("wb") as alignments:
        for number in range(10**7):
            labels = rng.integers(CLASSES, size=rng.integers(10, 70)).repeat(10)
            features.write(
                ark.record(key := f"u{number:07}", means[labels] + noise[rng.integers(9000) :][: len(labels)])
            )
            sized = np.array([(4, len(labels))], ark.ALIGNMENT).repeat(1 + len(labels))
            sized["value"][1:] = labels
            alignments.write(key.encode() + b" \0B" + sized.tobytes())
            if (frames := frames + len(labels)) >= hours * 360_000:
                break
    (folder / "recipe.toml").write_text(RECIPE)
    (folder / "frames").write_text(str(frames))


def train(folder):
    """With the features dropped from the system's cache before checking, and again before the epoch."""
    run, peak, is_training = folder / f"run-{time.time_ns()}", 0, False
    process = psutil.Popen(
        [sys.executable, "-m", "nervpy", "train", folder / "recipe.toml", "--out", run], stdout=subprocess.DEVNULL
    )
    started = time.perf_counter()
    evict(folder / "feats.ark")
    while process.poll() is None:
        peak = max(peak, (memory := process.memory_info()).rss - memory.shared)
        if not is_training and (is_training := (run / "recipe.toml").exists()):
            before_step = time.perf_counter() - started
            evict(folder / "feats.ark")
        time.sleep(0.2)
    seconds = json.loads((run / "metrics.jsonl").read_text())["seconds"]
    rate = int((folder / "frames").read_text()) / seconds
    return {
        "frames_per_second": round(rate),
        "private_mb": peak // 10**6,
        "seconds_before_the_first_step": round(before_step),
    }


def evict(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


if __name__ == "__main__":
    for hours in (IN_MEMORY_HOURS, int(sys.argv[2]) if sys.argv[2:] else 100, IN_MEMORY_HOURS):
        if not (folder := Path(sys.argv[1], f"{hours}h")).exists():
            generate(folder, hours)
        print(json.dumps({"hours": hours, **train(folder)}), flush=True)
