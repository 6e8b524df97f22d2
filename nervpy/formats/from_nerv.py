"""Nerv's chunk files, with a recipe whose layers have their ids."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nervpy.core import ParamRepo, chunk_file
from nervpy.errors import NervpyError, abridge
from nervpy.formats.importing import fill, recipe_and_rest, untrained
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.model import Model


def takes(files: Sequence[Path]) -> bool:
    return any(map(chunk_file.is_chunk_file, recipe_and_rest(files)[1]))


def load(files: Sequence[Path], overrides: Mapping[str, Any]) -> Model:
    recipe, chunks = recipe_and_rest(files)
    if not recipe:
        raise NervpyError(f"{abridge(chunks)}: chunk files hold no network, so name one recipe too")
    given = ParamRepo.load(*chunks)
    model = untrained(Recipe.load(recipe, overrides))
    fill(model.params, given.to_tensors()[0], abridge(chunks))
    for param in given:
        model.params[param.id].info = param.info
    return model
