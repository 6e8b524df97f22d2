"""Opens the data that a recipe names."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nervpy.data import readers
from nervpy.data.dataset import Dataset
from nervpy.data.inputs import Input
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.recipe.recipe import Recipe

PROBLEMS_LISTED = 20

# A path in place of the recipe's, or arrays by input name, or such arrays by split.
Data = PathLike | Mapping[str, Any]


def list_corpus(
    recipe: Recipe, inputs: Mapping[str, Input], data: Data | None = None, all_as_test: bool = False
) -> readers.Splits:
    """Each split's utterances. No audio is read."""
    settings, arrays = recipe.data, data if isinstance(data, Mapping) else None
    if data is not None and not isinstance(data, Mapping):
        if not isinstance(data, str | os.PathLike):
            raise NervpyError(f"data is a path, or a dict of arrays by input name, not a {type(data).__name__}")
        settings = replace(settings, path=Path(data).expanduser().resolve())
    if arrays is None and settings.path and not settings.path.exists():
        advice = "" if data else f"; point the recipe at your data with {recipe.path_advice()}"
        raise NervpyError(f"{settings.path}: no such file or folder{advice}")
    sources = {name: each.source for name, each in inputs.items()}
    return readers.read(readers.Request(settings, sources, recipe.run.streams(), all_as_test, arrays))


def require_utterances(recipe: Recipe, splits: readers.Splits, *names: str) -> None:
    for name in names:
        if not splits.get(name):
            sizes = ", ".join(f"{len(utterances)} in {split}" for split, utterances in splits.items())
            if name not in splits and name == "test":
                raise NervpyError(f"{recipe.name} has no test set; score its validation set with --split valid")
            place = recipe.document.origin(("data", name)).name
            raise NervpyError(
                f"{place}: the {name} set is empty ({sizes}); change data.valid and data.test, or add data"
            )


def refuse_problems(*datasets: Dataset) -> None:
    if problems := [problem for data in datasets for problem in data.problems.values()]:
        more = f"\n  and {len(problems) - PROBLEMS_LISTED} more; `nervpy check` lists them all"
        listed = "".join(f"\n  {problem}" for problem in problems[:PROBLEMS_LISTED])
        raise NervpyError(f"{len(problems)} bad utterance(s):{listed}{more if len(problems) > PROBLEMS_LISTED else ''}")
