"""nervpy beside PyTorch, alternating in one run. PYTHON is an interpreter that has torch, numpy, soundfile and
kaldi-native-fbank.

    uv run python benchmarks/compare.py PYTHON steps [WORKLOAD ...]
    uv run python benchmarks/compare.py PYTHON fsdd RECORDINGS
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nervpy import GConf
from nervpy.training.workloads import WORKLOADS

HERE, NERVPY, ROUNDS = Path(__file__).parent, [sys.executable, "-m", "nervpy"], 3
PRECISIONS = list(dict.fromkeys(["float32", GConf(precision="bfloat16").working_precision]))


def run(*command, **variables):
    """The JSON lines that the command prints, its seconds, and its peak memory in MB."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | variables
    ) as child:
        lines = [json.loads(line) for line in child.stdout]
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return lines, time.perf_counter() - started, usage.ru_maxrss / 1024


def steps(peer, *names):
    ratios = {}
    for name in names or WORKLOADS:
        ours, theirs = {}, {}
        for _ in range(ROUNDS):
            for precision in PRECISIONS:
                (line,), *_ = run(*NERVPY, "bench", "--device", "cpu", "--precision", precision, name)
                ours.setdefault(precision, []).append(line["ms"])
            for line in run(peer, HERE / "torch_step.py", "cpu", name, TORCH_MODES=",".join(contenders(theirs)))[0]:
                theirs.setdefault(line["mode"], []).append(line["ms"])
        best, mode = min((statistics.median(times), mode) for mode, times in theirs.items())
        line = {"workload": name, "torch_ms": best, "torch_mode": mode}
        for precision, times in ours.items():
            ratios.setdefault(precision, []).append(ratio := best / statistics.median(times))
            line[precision] = {"ms": statistics.median(times), "ratio": round(ratio, 2)}
        print(json.dumps(line), flush=True)
    print(json.dumps({"geometric_mean": {k: round(statistics.geometric_mean(v), 2) for k, v in ratios.items()}}))


def contenders(times):
    """PyTorch's modes that are worth timing again."""
    return [mode for mode, each in times.items() if min(each) < 1.5 * min(map(min, times.values()))]


def fsdd(peer, root):
    """Kernels are compiled by a first short run. Features are never cached."""
    train = [*NERVPY, "train", "fsdd", "--json", "--device", "cpu", "--set", f"root={root}"]
    with tempfile.TemporaryDirectory() as scratch:
        run(*train, "--set", "gconf.epochs=1", "--out", f"{scratch}/warm", NERVPY_CACHE=f"{scratch}/cache")
        for seed in range(ROUNDS):
            options = "--set", f"gconf.seed={seed}", "--out", f"{scratch}/{seed}"
            (ours,), seconds, megabytes = run(*train, *options, NERVPY_CACHE=f"{scratch}/cache{seed}")
            (theirs,), *_ = run(peer, HERE / "torch_digits.py", root, str(seed), "8")
            figures = {
                "accuracy": round(ours["test"]["accuracy"], 4),
                "seconds": round(seconds, 2),
                "mb": round(megabytes),
            }
            print(json.dumps({"seed": seed, **figures, "torch": theirs}), flush=True)


if __name__ == "__main__":
    {"steps": steps, "fsdd": fsdd}[sys.argv[2]](sys.argv[1], *sys.argv[3:])
