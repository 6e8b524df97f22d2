"""Each bundled recipe's validation scores in float32 and in bfloat16, over several seeds.

uv run python benchmarks/precision.py RECIPE[=ROOT] ...
"""

import json
import sys
import tempfile

import nervpy

SEEDS = 3
SCORES = ("loss", "accuracy", "wer")


def validation_scores(recipe, root, precision):
    results = []
    for seed in range(SEEDS):
        changes = {"gconf.seed": seed, "gconf.precision": precision} | ({"root": root} if root else {})
        with tempfile.TemporaryDirectory() as scratch:
            results.append(nervpy.train(recipe, out=f"{scratch}/run", set=changes, device="cpu", progress=False))
    return {k: [round(each["valid"][k], 4) for each in results] for k in SCORES if k in results[0]["valid"]}


if __name__ == "__main__":
    for recipe, _, root in (argument.partition("=") for argument in sys.argv[1:]):
        for precision in ("float32", "bfloat16"):
            scores = validation_scores(recipe, root, precision)
            print(json.dumps({"recipe": recipe, "precision": precision} | scores), flush=True)
