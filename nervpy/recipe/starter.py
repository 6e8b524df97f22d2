"""`nervpy new`: a recipe to edit."""

import os
import tomllib
from pathlib import Path

import tomli_w

from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.errors import NervpyError, unknown
from nervpy.files import PathLike, read_text
from nervpy.outputs import Outputs
from nervpy.recipe import stored
from nervpy.recipe.adapting import changes_for, fits_as_it_is, is_corpus_of
from nervpy.recipe.document import bundled_folder, find_recipe
from nervpy.recipe.draft import draft
from nervpy.recipe.labelling import TASKS
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.survey import survey
from nervpy.recipe.toml_text import Changes, changed_table, changed_text, inline
from nervpy.recipe.variables import escaped

FINE_TUNING = """\
# Goes on from a trained model's weights. Check that [data] fits your corpus.
# With little data, lower gconf.lrate and gconf.epochs, or keep layers as they are: freeze = ["lstm0"] under [gconf].

"""
MERGED = "# Made from another recipe, with its includes merged and its paths made absolute.\n\n"


def new(
    name: PathLike,
    template: PathLike | None = None,
    *,
    data: PathLike | None = None,
    task: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write NAME.toml.

    With `data` alone, it is a recipe for that corpus as it stands. The `task`, "classify" or "transcribe", is worked
    out where the corpus leaves no doubt. With a `template` it is a copy of that recipe, changed to fit `data`; from a
    model, it is a recipe that fine-tunes it.
    """
    target = Path(name if str(name).lower().endswith(".toml") else f"{name}.toml")
    root = None if data is None else Path(data).expanduser()
    if root and not root.exists():
        raise NervpyError(f"{root}: no such file or folder")
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    if task and (template or not root):
        raise NervpyError("--task goes with --data, and without --from, whose recipe has its own task")
    inputs = [path for path in (root, template and _source(template)) if path]
    with Outputs([target], inputs=inputs, overwrite=overwrite, make_folders=True) as outputs:
        text = _drafted(root, target, task) if root and template is None else _copied(template or "words", root, target)
        outputs.write(target, text.encode(errors="backslashreplace"))
    return target


def _drafted(root: Path, target: Path, task: str | None) -> str:
    found = survey(root, [TASKS[task]] if task else None)
    if "text" in found.sources:
        if task:
            raise NervpyError(f"{root}: holds text and no audio; for a language model, leave out --task")
        return _copied("charlm", root, target)
    if "array" in found.sources:
        raise NervpyError(f"{root}: holds arrays, whose roles cannot be told; docs/python.md has a recipe for arrays")
    return draft(found, root, inline(_place(root, target)))


def _is_model(template: PathLike) -> bool:
    return Path(template).suffix.lower() == ".safetensors" or Path(template, "metrics.jsonl").is_file()


def _source(template: PathLike) -> Path:
    return checkpoint_file(template) if _is_model(template) else find_recipe(template)


def _copied(template: PathLike, root: Path | None, target: Path) -> str:
    """With its comments, if its relative paths and includes mean the same from the new place."""
    source = _source(template)
    if _is_model(template):
        return _fine_tuning(source, root, target)
    recipe = Recipe.load(source)
    changes: Changes = {}
    if root:
        if not isinstance(recipe.document.get(("vars", "root")), str):
            raise NervpyError("--data sets the variable root, and this recipe has none")
        recipe = Recipe.load(source, {"root": escaped(root.resolve().as_posix())})
        changes = {
            ("vars", "root"): _place(root, target),
            **({} if fits_as_it_is(recipe) else changes_for(recipe, root)),
        }
    is_near = source.resolve().parent in (bundled_folder(), target.resolve().parent)
    own = tomllib.loads(read_text(source))
    is_included = any(value is None and key not in own.get(section, {}) for (section, key), value in changes.items())
    if is_near and not is_included and (text := changed_text(read_text(source), changes)):
        return text
    return MERGED + tomli_w.dumps(changed_table(recipe.resolved(), changes))


def _fine_tuning(file: Path, root: Path | None, target: Path) -> str:
    params, metadata = read_checkpoint(file)
    if not (saved := metadata.get("model")):
        raise NervpyError(f"{file}: holds parameters but no model")
    if params.is_int8:
        raise NervpyError(f"{file}: is int8; fine-tune the float model that it was made from, and quantize again")
    recipe = stored.restore(saved, file, {"gconf.start_from": escaped(file.resolve().as_posix())})
    changes: Changes = {}
    if root and not is_corpus_of(recipe, root):  # on its own corpus it keeps its sets
        changes = {("vars", "root"): _place(root, target), **changes_for(recipe, root)}
    elif not recipe.data.path or stored.is_lost(recipe.data.path):
        raise NervpyError(f"{file}: names no corpus that is here; give the one to fine-tune on with --data")
    return FINE_TUNING + tomli_w.dumps(changed_table(recipe.resolved(), changes))


def _place(root: Path, target: Path) -> str:
    path = root if root.is_absolute() else Path(os.path.relpath(root.resolve(), target.resolve().parent))
    return escaped(path.as_posix())
