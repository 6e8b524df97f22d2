"""A recipe as a checkpoint keeps it: with the version of its rules for data, and with no path in the clear."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nervpy.recipe import places
from nervpy.recipe.document import Key, put
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.variables import escaped

LOST = "<not found>"  # stands in a path for a place that this machine lacks


def store(recipe: Recipe, checkpoint: Path) -> dict[str, Any]:
    table = recipe.resolved()
    hidden = []
    for key, path in (_variables_with_paths(recipe, table) | recipe.stated_paths()).items():
        put(table, key, "")
        hidden.append({"key": key, **places.hide(path, checkpoint)})
    put(table, ("data", "version"), recipe.data.version)
    return {"name": _impersonal(recipe.name), "recipe": table, "places": hidden}


def restore(saved: Mapping[str, Any], checkpoint: Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    table = copy.deepcopy(saved["recipe"])
    put(table, ("data", "version"), data_version(saved))
    for place in saved.get("places", ()):
        key: Key = tuple(place["key"])
        found = places.find(place, checkpoint)
        put(table, key, escaped(str(found)) if found else f"{LOST}/{'.'.join(key).removeprefix('vars.')}")
    return Recipe.restore(saved["name"], table, checkpoint, overrides)


def data_version(saved: Mapping[str, Any]) -> int:
    """The first release stated none."""
    return int(saved["recipe"].get("data", {}).get("version", 1))


def is_lost(path: Path) -> bool:
    return LOST in path.parts


def _variables_with_paths(recipe: Recipe, table: Mapping[str, Any]) -> dict[Key, Path]:
    """Those that lead out of the recipe's folder. One may stay in the table just because an input has its name."""
    return {
        ("vars", name): recipe.variables.path(("vars", name), Path(text))
        for name, text in table.get("vars", {}).items()
        if isinstance(text, str) and (Path(text).is_absolute() or text.startswith(("~/", "../")))
    }


def _impersonal(name: str) -> str:
    """A recipe.toml takes the name of its folder, which may be the user's home."""
    return "recipe" if name == Path(os.path.expanduser("~")).name else name  # noqa: PTH111, as there may be no home
