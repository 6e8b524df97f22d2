"""Training steps on shapes that are drawn at random, each beside PyTorch's best mode. Then the cost of padding.
nervpy uses bfloat16 where the processor has it.

uv run python benchmarks/shapes.py PYTHON [SEED]
"""

import json
import secrets
import statistics
import sys

import numpy as np
from compare import HERE, run

from nervpy.cumat import Device
from nervpy.training.workloads import Workload, step_ms

INPUTS, CLASSES, LAYERS, SHAPES = 39, 30, 2, 20
MOST_WORK = 10**9  # rows times the width's square, which keeps a step under a second
ONE_LONG = [400, *np.random.default_rng(0).integers(10, 60, 15).tolist()]


def drawn(rng):
    """A cell, a width and the streams' lengths. Half of the batches have unequal ones."""
    width, streams, steps = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in ((24, 800), (1, 256), (10, 400)))
    steps = max(5, min(steps, MOST_WORK // (streams * width**2)))
    shortest = steps if rng.random() < 0.5 else 1
    return (
        str(rng.choice(["lstm", "gru", "rnn"])),
        width,
        [steps, *rng.integers(shortest, steps + 1, streams - 1).tolist()],
    )


def our_ms(cell, width, lengths):
    return step_ms(
        Workload(f"{LAYERS} * {cell}({width})", INPUTS, CLASSES, max(lengths), len(lengths), lengths),
        Device(),
        "bfloat16",
    )


def their_ms(peer, cell, width, lengths):
    model = {"cell": cell, "inputs": INPUTS, "hidden": width, "layers": LAYERS, "classes": CLASSES}
    batch = {"steps": max(lengths), "batch": len(lengths), "lengths": lengths if len(set(lengths)) > 1 else None}
    return min(line["ms"] for line in run(peer, HERE / "torch_step.py", "cpu", json.dumps(model | batch))[0])


def main(peer, seed=None):
    seed = secrets.randbelow(10**6) if seed is None else int(seed)
    rng, ratios = np.random.default_rng(seed), []
    for cell, width, lengths in (drawn(rng) for _ in range(SHAPES)):
        ms, best = our_ms(cell, width, lengths), their_ms(peer, cell, width, lengths)
        ratios.append(best / ms)
        name = f"{cell} {width}, {min(lengths)} to {max(lengths)} steps x {len(lengths)}"
        print(
            json.dumps({"shape": name, "ms": round(ms, 3), "torch_ms": best, "ratio": round(best / ms, 2)}), flush=True
        )
    mean = statistics.geometric_mean(ratios)
    print(json.dumps({"seed": seed, "geometric_mean": round(mean, 2), "least": round(min(ratios), 2)}))
    full = [round(statistics.mean(ONE_LONG))] * len(ONE_LONG)
    for width in (100, 650):
        padded, unpadded = (round(our_ms("lstm", width, lengths), 2) for lengths in (ONE_LONG, full))
        print(json.dumps({"shape": f"lstm {width}, 14% real rows", "ms": padded, "as_a_full_batch_ms": unpadded}))


if __name__ == "__main__":
    main(*sys.argv[1:])
