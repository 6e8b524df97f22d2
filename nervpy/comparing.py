"""`nervpy show RUN RUN...`: what sets some runs apart, and what came of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from nervpy.core.param_repo import BEST_CHECKPOINT
from nervpy.files import PathLike
from nervpy.runtime.model import Model, load
from nervpy.training.identity import flattened
from nervpy.training.run_folder import read_history, read_scores
from nervpy.validation import to_table


def compare(runs: Sequence[PathLike]) -> dict[str, Any]:
    """A checkpoint by itself, or a run that has not ended, has no scores."""
    models = [load(run, device="cpu") for run in runs]
    settings = list(map(_settings, models))
    keys = {key: None for own in settings for key in own}
    differing = [key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings)]
    return {
        "runs": [
            {"run": str(run), "settings": {key: own.get(key) for key in differing}} | outcome(model)
            for run, model, own in zip(runs, models, settings)
        ]
    }


def outcome(model: Model) -> dict[str, Any]:
    """Its `valid` and `test` are single figures, of the kind that is named as `score`."""
    (file,) = model.files
    folder = file.parent if file.name == BEST_CHECKPOINT else None
    history, scores = (read_history(folder), read_scores(folder)) if folder else ([], {})
    name = next((name for name in (*model.task.ranked_by, "loss") if name in scores.get("valid", ())), None)
    return {
        "score": name,
        **{split: scores.get(split, {}).get(name) for split in ("valid", "test")},
        "valid_loss": scores.get("valid", {}).get("loss"),
        "parameters": model.params.size,
        "bytes": file.stat().st_size,
        "multiply_adds_per_frame": model.decoder.multiply_adds(),
        "epochs": len(history) or None,
        "seconds": round(sum(record["seconds"] for record in history), 1) if history else None,
    }


def _settings(model: Model) -> Mapping[str, Any]:
    """As the recipe states them, with variables by name. A default counts as the same value stated."""
    recipe, stated = model.recipe, model.recipe.resolved()
    defaults = {"gconf": to_table(recipe.run), "model": to_table(recipe.model)}
    tables = stated | {section: own | stated.get(section, {}) for section, own in defaults.items()}
    return {key.removeprefix("vars."): value for key, value in flattened(tables)}
