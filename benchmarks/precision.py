"""A recipe's validation scores in float32 and in bfloat16, over several seeds.

uv run python benchmarks/precision.py RECIPE SEEDS [KEY=VALUE ...]
"""

import json
import statistics
import sys
import tempfile

from compare import NERVPY, run

SCORES = ("loss", "accuracy", "wer", "si_sdr")


def validation_scores(recipe, seeds, changes):
    results = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as scratch:
            options = (f"--set={each}" for each in (*changes, f"gconf.seed={seed}"))
            (result,), *_ = run(*NERVPY, "train", recipe, "--json", "--device=cpu", f"--out={scratch}/run", *options)
            results.append(result["valid"])
    return {k: [round(each[k], 4) for each in results] for k in SCORES if k in results[0]}


if __name__ == "__main__":
    recipe, seeds, *changes = sys.argv[1:]
    for precision in ("float32", "bfloat16"):
        scores = validation_scores(recipe, int(seeds), [*changes, f"gconf.precision={precision}"])
        means = {f"mean_{name}": round(statistics.mean(values), 4) for name, values in scores.items()}
        print(json.dumps({"recipe": recipe, "precision": precision} | scores | means), flush=True)
