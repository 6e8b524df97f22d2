"""Opens the data that a recipe names."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.advice import command, option
from nervpy.data import readers
from nervpy.data.dataset import Dataset
from nervpy.data.inputs import Input
from nervpy.data.settings import DataSettings
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.recipe import stored
from nervpy.recipe.recipe import Recipe

PROBLEMS_LISTED = 20

# A path in place of the recipe's, or arrays by input name, or such arrays by split.
type Data = PathLike | Mapping[str, Any]


def list_corpus(
    recipe: Recipe, inputs: Mapping[str, Input], data: Data | None = None, all_as_test: bool = False
) -> readers.Splits:
    """Each split's utterances. No audio is read."""
    settings = recipe.data
    arrays = data if isinstance(data, Mapping) else None
    if data is not None and not isinstance(data, Mapping):
        if not isinstance(data, str | os.PathLike):
            raise NervpyError(f"data is a path, or a dict of arrays by input name, not a {type(data).__name__}")
        settings = _moved_to(Path(data).expanduser().resolve(), recipe)
    if arrays is None and settings.path and not settings.path.exists():
        advice = "" if data else f"; point the recipe at your data with {recipe.path_advice()}"
        if stored.is_lost(settings.path):
            raise NervpyError(f"{recipe.document.origin(()).name}: its corpus has moved, or is not here{advice}")
        raise NervpyError(f"{settings.path}: no such file or folder{advice}")
    if data is not None and arrays is None and settings.path:
        found = readers.detect(settings.path, loose_files=settings.format not in readers.LOOSE_FILES)
        settings = settings if found in (None, settings.format) else replace(settings, format=str(found), name="")
    sources = {name: each.source for name, each in inputs.items()}
    is_another = all_as_test and settings.path != recipe.data.path
    request = readers.Request(settings, sources, recipe.run.streams(), all_as_test, arrays, is_another)
    has_target = request.wants("label", "transcript", "clean", "activity")
    if all_as_test and not has_target:  # a prediction is for each recording as it is
        request = replace(request, settings=replace(settings, join=None, keywords=None, clean=None))
    splits = readers.read(request)
    if recipe.data.base and not settings.base and not _usable(splits):  # it may list the recipe's recordings
        from_base = readers.read(replace(request, settings=replace(request.settings, base=recipe.data.base)))
        return from_base if _usable(from_base) else splits
    return splits


def _usable(splits: readers.Splits) -> bool:
    return any(not utterance.problem for utterances in splits.values() for utterance in utterances)


def _moved_to(path: Path, recipe: Recipe) -> DataSettings:
    """The files that go with the recipe's corpus do not go with another, unless `--set` has just named them."""
    settings = recipe.data
    if settings.path and path == settings.path.resolve():
        return settings
    keys = [*readers.COMPANIONS, *["base"] * bool(settings.base and not path.is_relative_to(settings.base.resolve()))]
    stale: dict[str, Any] = {key: None for key in keys if not recipe.document.is_overridden(("data", key))}
    return replace(settings, path=path, **stale)


def require_utterances(recipe: Recipe, splits: readers.Splits, *names: str) -> None:
    for name in names:
        if not splits.get(name):
            sizes = ", ".join(f"{len(utterances)} in {split}" for split, utterances in splits.items())
            if name not in splits and name == "test":
                raise NervpyError(
                    f"{recipe.name} has no test set; take the validation set, with {option('split', 'valid')}"
                )
            place = recipe.document.origin(("data", name)).name
            raise NervpyError(
                f"{place}: the {name} set is empty ({sizes}); change data.valid and data.test, or add data"
            )


def settle_problems(*datasets: Dataset) -> None:
    """Bad utterances are an error, unless the recipe says to skip them and every split has some left."""
    if not (problems := [problem for data in datasets for problem in data.problems.values()]):
        return
    listed = "".join(f"\n  {problem}" for problem in problems[:PROBLEMS_LISTED])
    if (more := len(problems) - PROBLEMS_LISTED) > 0:
        listed += f"\n  and {more} more; {command('check')} on a recipe for this corpus lists them all"
    if not all(data.settings.skip_bad and len(data) for data in datasets):
        advice = "; mend them, or set data.skip_bad = true" * all(map(len, datasets))
        raise NervpyError(f"{len(problems)} bad utterance(s){advice}:{listed}")
    terminal.say(f"skipping {len(problems)} bad utterance(s):{listed}")
