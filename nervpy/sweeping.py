"""`nervpy sweep`: a run for each combination of some settings, and for each seed."""

import itertools
import json
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.advice import option
from nervpy.comparing import outcome
from nervpy.core.randomness import digest
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.outputs import OutputError
from nervpy.recipe.document import Tried, as_changes
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.model import load
from nervpy.scoring.corpus import Data
from nervpy.training.trainer import train

MOST_RUNS = 10_000
LONGEST_NAME = 100
SEED = "gconf.seed"
LESS_IS_BETTER = ("loss", "wer", "errors")
# These change what a validation score is taken on, so no two values of them can be ranked.
HELD_OUT_KEYS = ("valid", "path", "format", "name", "join", "keywords", "mix", "clean")


def sweep(
    recipe: PathLike,
    tries: Mapping[str, Sequence[Any]] | None = None,
    *,
    seeds: int = 1,
    out: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    data: Data | None = None,
    device: str = "auto",
    progress: bool = True,
) -> dict[str, Any]:
    """Train with every combination of the values in `tries`, whose keys are as those of `set`.

    The `settings` of the result are ranked by their mean validation score, and only the best has its test score.
    The same call again goes on where it stopped.
    """
    combinations, set = _combinations(as_changes(tries), seeds), as_changes(set)
    # A slip shows before any training.
    loaded = [Recipe.load(recipe, {**set, **{Tried(key): each[key] for key in each}}) for each in combinations]
    _refuse_other_validation_sets(loaded)
    folder = Path("runs", f"{loaded[0].name}-sweep") if out is None else Path(out)
    runs: list[list[dict[str, Any]]] = [[] for _ in combinations]
    for number, (seed, k) in enumerate(itertools.product(range(seeds), range(len(combinations))), 1):
        changes = {**combinations[k], SEED: loaded[k].run.seed + seed}
        path = folder / _folder_name(changes)
        with terminal.showing_progress(progress):
            terminal.say(f"run {number} of {seeds * len(combinations)}: {path}")
            try:
                train(
                    recipe,
                    out=path,
                    set={**set, **changes},
                    data=data,
                    device=device,
                    resume=True,
                    progress=progress,
                )
                runs[k].append({"run": str(path)} | outcome(load(path, device="cpu")))
            except OutputError:
                raise
            except NervpyError as error:  # such as a rate that is too high, which is a finding too
                terminal.say(f"it failed: {error}")
                runs[k].append({"run": str(path), "error": str(error)})
    if all("error" in run for own in runs for run in own):
        raise NervpyError(runs[0][0]["error"])
    ranked = sorted(map(_summary, combinations, runs), key=_rank)
    for each in ranked[1:]:
        each.pop("test", None)
    return {"folder": str(folder), "settings": ranked}


def _combinations(tries: Mapping[str, Sequence[Any]], seeds: int) -> list[dict[str, Any]]:
    for key, values in tries.items():
        if key == SEED:
            raise NervpyError(f"a seed is no setting to choose; give their number with {option('seeds')}")
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise NervpyError(f"{key}: needs a list of the values to try, not {values!r}")
        if len(set(map(_as_text, values))) < len(values):
            raise NervpyError(f"{key}: has the same value twice")
    if not 0 < (count := seeds * math.prod(map(len, tries.values()))) <= MOST_RUNS:
        raise NervpyError(f"that makes {count:,} runs, and a sweep has from 1 to {MOST_RUNS:,}")
    return [dict(zip(tries, values)) for values in itertools.product(*tries.values())]


def _refuse_other_validation_sets(recipes: Sequence[Recipe]) -> None:
    for key in HELD_OUT_KEYS:
        if any(getattr(each.data, key) != getattr(recipes[0].data, key) for each in recipes):
            advice = "train each by itself, and score them on the same recordings"
            raise NervpyError(f"these settings differ in data.{key}, and so in their validation sets; {advice}")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _folder_name(changes: Mapping[str, Any]) -> str:
    """The same whatever their order. What a file system may not tell apart is told by a digest."""
    name = ",".join(f"{key.removeprefix('gconf.')}={_as_text(value)}" for key, value in sorted(changes.items()))
    safe = re.sub(r"[^a-z0-9_.,=-]+", "_", name.lower())[:LONGEST_NAME]
    return name if safe == name else f"{safe}-{digest(name) % 16**8:08x}"


def _summary(changes: Mapping[str, Any], runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    finished = [run for run in runs if "error" not in run]
    summary = {"set": dict(changes), "runs": [run["run"] for run in finished]}
    summary["failures"] = [run["error"] for run in runs if "error" in run]
    if not finished:
        return summary
    scores = {
        split: _spread([run[split] for run in finished])
        for split in ("valid", "test")
        if finished[0][split] is not None
    }
    costs = {key: finished[0][key] for key in ("score", "parameters", "multiply_adds_per_frame")}
    return (
        summary
        | scores
        | costs
        | {key: statistics.mean(run[key] for run in finished) for key in ("valid_loss", "seconds")}
    )


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "deviation": deviation, "least": min(values), "most": max(values)}


def _rank(summary: Mapping[str, Any]) -> tuple[float, ...]:
    """A setting that fails with some seed comes after all that never do. The loss settles a tie."""
    if "valid" not in summary:
        return (math.inf,)
    sign = 1 if summary["score"] in LESS_IS_BETTER else -1
    return len(summary["failures"]), sign * summary["valid"]["mean"], summary["valid_loss"]
