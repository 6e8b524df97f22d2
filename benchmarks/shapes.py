"""Training steps on shapes that nothing was tuned for, beside PyTorch's best mode.

uv run python benchmarks/shapes.py PYTHON [PART OF A NAME]
"""

import json
import statistics
import sys

import numpy as np
from compare import HERE, run

from nervpy.cumat import Device
from nervpy.training.workloads import Workload, step_ms

INPUTS, CLASSES, LAYERS = 39, 30, 2
UNEQUAL = [400, *np.random.default_rng(0).integers(10, 60, 15).tolist()]
# Width, steps and streams.
SHAPES = [(37, 5, 3), (37, 3000, 1), (37, 100, 200), (100, 5, 1), (100, 5, 200), (100, 3000, 3), (100, 100, 1)]
SHAPES += [(650, 5, 3), (650, 100, 1), (650, 100, 3), (650, 20, 200), (100, UNEQUAL, 16), (650, UNEQUAL, 16)]


def cases():
    for cell in ("lstm", "gru", "rnn"):
        for width, length, streams in SHAPES:
            lengths = length if isinstance(length, list) else None
            steps = max(lengths) if lengths else length
            theirs = {"cell": cell, "inputs": INPUTS, "hidden": width, "layers": LAYERS, "classes": CLASSES}
            yield (
                f"{cell} {width}, {'unequal' if lengths else steps}x{streams}",
                Workload(f"{LAYERS} * {cell}({width})", INPUTS, CLASSES, steps, streams, lengths),
                json.dumps(theirs | {"steps": steps, "batch": streams, "lengths": lengths}),
            )


def main(peer, part=""):
    chosen, ratios = [case for case in cases() if part in case[0]], []
    theirs = run(peer, HERE / "torch_step.py", "cpu", *(spec for *_, spec in chosen))[0]
    for name, workload, spec in chosen:
        ms, best = step_ms(workload, Device()), min(line["ms"] for line in theirs if line["workload"] == spec)
        ratios.append(best / ms)
        print(
            json.dumps({"shape": name, "ms": round(ms, 3), "torch_ms": best, "ratio": round(best / ms, 2)}), flush=True
        )
    print(json.dumps({"geometric_mean": round(statistics.geometric_mean(ratios), 2), "least": round(min(ratios), 2)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
