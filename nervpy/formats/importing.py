"""`nervpy import`."""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nervpy import formats, terminal
from nervpy.core import ParamRepo
from nervpy.core.param_repo import check_checkpoint_name
from nervpy.cumat import Device, Matrix
from nervpy.errors import NervpyError, abridge
from nervpy.files import PathLike
from nervpy.outputs import Outputs
from nervpy.parallel import threads
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.model import Model
from nervpy.scoring.corpus import settle_problems
from nervpy.training.experiment import Experiment

FORMS = "Darknet's .cfg and .weights, the Go LSTM's .gob, or a recipe with Nerv's chunk files or PyTorch's .safetensors"


def import_model(
    *files: PathLike, out: PathLike, set: Mapping[str, Any] | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Make a checkpoint from another tool's model. `set` changes the recipe that comes with it, or is made for it."""
    paths = list(map(Path, files))
    check_checkpoint_name(out)
    outputs = Outputs([out], inputs=paths, overwrite=overwrite)
    for path in paths:
        if not path.is_file():
            raise NervpyError(f"{path}: no such file")
    for name in formats.modules("from_"):
        if (module := importlib.import_module(f"{formats.__name__}.from_{name}")).takes(paths):
            model = module.load(paths, set or {})
            outputs.check()
            model.save(out, overwrite=True)
            return {"model": str(out), "format": name, "parameters": model.params.size}
    raise NervpyError(f"{abridge(paths)}: not a model that can be imported; give {FORMS}")


def recipe_and_rest(files: Sequence[Path]) -> tuple[Path | None, list[Path]]:
    recipes = [file for file in files if file.suffix.lower() == ".toml"]
    return recipes[0] if len(recipes) == 1 else None, [file for file in files if file not in recipes]


def untrained(recipe: Recipe) -> Model:
    """The recipe's model. Its classes and statistics come from its corpus if that is there, or else from its keys."""
    has_corpus = bool(recipe.data.path and recipe.data.path.exists())
    experiment = Experiment(recipe, Device(), has_weights=True, has_corpus=has_corpus)
    if has_corpus:
        with threads.own_the_cores(recipe.run.threads):
            settle_problems(train := experiment.open_split("train"))
            experiment.fit_inputs(train)
    return experiment.model


def made_recipe(file: Path, table: dict[str, Any], overrides: Mapping[str, Any]) -> Model:
    """For a format that describes its own network. To fine-tune it, the variable `root` is pointed at a corpus."""
    table = table | {"vars": {"root": "corpus"}, "data": table["data"] | {"path": "${root}"}}
    with terminal.showing_progress(False):
        recipe = Recipe.restore(file.stem, table, file, overrides)
        return Experiment(recipe, Device(), has_weights=True, has_corpus=False).model


def fill(params: ParamRepo, values: Mapping[str, Matrix], source: object) -> None:
    """Give every parameter its values. All that is missing, surplus or misshapen is reported together."""
    faults = []
    if missing := [id for id in params.params if id not in values]:
        faults.append(f"it lacks {abridge(missing, 10)}")
    if surplus := [id for id in values if id not in params]:
        faults.append(f"no layer takes its {abridge(surplus, 10)}")
    for id in (id for id in values if id in params):
        if values[id].shape != params[id].trans.shape:
            faults.append(f"its {id} is {values[id].shape}, and the layer's is {params[id].trans.shape}")
        elif not np.abs(values[id]).max() <= np.finfo(np.float32).max:
            faults.append(f"its {id} holds values that are NaN or infinite")
    if faults:
        raise NervpyError(f"{source}: does not fit the model: {'; '.join(faults)}")
    for param in params:
        param.trans[...] = values[param.id]
