"""Every GPU check and timing, beside PyTorch. PYTHON is an interpreter that has torch with CUDA.

    uv run --extra cuda python benchmarks/gpu.py PYTHON

The tests of FSDD look for its recordings as the other tests do, and skip without them.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from compare import HERE, NERVPY, run

import nervpy
from nervpy.cumat import Device
from nervpy.training.workloads import WORKLOADS

RECURRENT = ("kws", "gru", "am", "blstm", "lstmp")
PAIRS = {"tf32": ("default", "tf32+graph"), "float16": ("fp16+graph",)}  # PyTorch's modes for each precision
RECIPE = """
inputs = {{ x = {{ source = "array" }}, y = {{ source = "label" }} }}
gconf = {{ epochs = 4, batch_size = {w.streams} }}
layers = {{ main = "{w.body} >> affine(y.classes)" }}
model = {{ train = "(x >> main, y) >> softmax_ce()", decode = "x >> main" }}
"""


def real_epoch(w, utterances=6400, device="cuda"):
    """Frames a second in the last epoch, with lengths from a half to the whole of the workload's."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(w.steps // 2, w.steps + 1, utterances)
    x = [rng.standard_normal((n, w.inputs), np.float32) for n in lengths]
    y = [rng.integers(w.classes, size=n) for n in lengths]
    with tempfile.TemporaryDirectory() as folder:
        (recipe := Path(folder, "epoch.toml")).write_text(RECIPE.format(w=w))
        data = {"train": {"x": x, "y": y}, "valid": {"x": x[: w.streams], "y": y[: w.streams]}}
        nervpy.train(recipe, data=data, out=Path(folder, "run"), device=device)
        last = Path(folder, "run", "metrics.jsonl").read_text().splitlines()[-1]
    return lengths.sum() / json.loads(last)["seconds"]


def steps(peer):
    theirs = {(k["workload"], k["mode"]): k for k in run(peer, HERE / "torch_step.py", "cuda")[0]}
    ours = {}
    for precision, modes in PAIRS.items():
        for line in run(*NERVPY, "bench", "--device", "cuda", "--precision", precision)[0]:
            ours[name := line["workload"], precision] = line["ms"]
            print(json.dumps(line | {"torch_ms": {mode: k["ms"] for (of, mode), k in theirs.items() if of == name}}))
        for mode in modes:
            mean = statistics.geometric_mean(theirs[name, mode]["ms"] / ours[name, precision] for name in RECURRENT)
            print(json.dumps({"precision": precision, "against": mode, "geometric_mean": round(mean, 2)}), flush=True)
    return ours, theirs


if __name__ == "__main__":
    failed = subprocess.run([sys.executable, "-m", "pytest", "-m", "gpu"], cwd=HERE.parent).returncode
    (ours, theirs), am = steps(sys.argv[1]), WORKLOADS["am"]
    share = real_epoch(am) / (1e3 * am.steps * am.streams / ours["am", "tf32"])
    # The default pool keeps what it frees, but recorded steps have one of their own.
    free, total = Device("cuda").xp.cuda.Device().mem_info
    memory = {"mb_with_context": (total - free) // 10**6, "torch_tensors_mb": theirs["am", "default"]["peak_mb"]}
    print(json.dumps({"real_epoch_as_share_of_bench": round(share, 2), **memory}))
    sys.exit(failed)
