"""The accuracy on new voices of the classifier that `nervpy new` writes.

    uv run python benchmarks/new_voices.py CORPUS [SEED...]

With under ten speakers, as in FSDD, each is held out in turn. Otherwise 15% of them are.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import nervpy
from nervpy.wizard.survey import MANY_SPEAKERS, survey


def main(corpus, *seeds):
    speakers = sorted({each.fields["speaker"] for each in survey(Path(corpus)).utterances})
    tests = [{"speakers": [name]} for name in speakers]
    if len(speakers) >= MANY_SPEAKERS:
        tests = [{"fraction": 0.15, "by": "speaker"}]
    with tempfile.TemporaryDirectory() as scratch:
        recipe = nervpy.new(Path(scratch, "new"), data=Path(corpus).resolve())
        for seed in map(int, seeds or [0]):
            accuracies = []
            for k, test in enumerate(tests):
                changes = {"data.test": test, "gconf.seed": seed}
                result = nervpy.train(recipe, out=Path(scratch, f"{seed}-{k}"), set=changes, progress=False)
                accuracies.append(result["test"]["accuracy"])
                print(json.dumps(changes | {"accuracy": accuracies[-1], "seconds": result["seconds"]}), flush=True)
            print(json.dumps({"seed": seed, "mean_accuracy": statistics.mean(accuracies)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
