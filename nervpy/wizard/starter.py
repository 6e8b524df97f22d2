"""`nervpy new`: a recipe to edit."""

import os
import tomllib
from pathlib import Path

import tomli_w

from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.errors import NervpyError
from nervpy.files import PathLike, read_text
from nervpy.outputs import Outputs
from nervpy.recipe import stored
from nervpy.recipe.document import bundled_folder, find_recipe
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.variables import escaped
from nervpy.tasks import USUAL, Task, task_class
from nervpy.wizard.adapting import changes_for, fits_as_it_is, is_corpus_of
from nervpy.wizard.draft import draft
from nervpy.wizard.survey import survey
from nervpy.wizard.toml_text import Changes, changed_table, changed_text, inline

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

    With `data` alone, it is a recipe for that corpus as it stands. The `task` is worked out
    where the corpus leaves no doubt. With a `template` it is a copy of that recipe, changed to fit `data`; from a
    model, it is a recipe that fine-tunes it.
    """
    target = Path(name if str(name).lower().endswith(".toml") else f"{name}.toml")
    root = None if data is None else Path(data).expanduser()
    if root and not root.exists():
        raise NervpyError(f"{root}: no such file or folder")
    chosen = None if task is None else task_class(task)
    if chosen and not (chosen.template or chosen.target_sources):
        raise NervpyError(f"the task {task} has no recipe for `new` to write")
    if task and (template or not root):
        raise NervpyError("--task goes with --data, and without --from, whose recipe has its own task")
    inputs = [path for path in (root, template and _source(template)) if path]
    with Outputs([target], inputs=inputs, overwrite=overwrite, make_folders=True) as outputs:
        template = template or (chosen.template if chosen else None)
        text = _drafted(root, target, chosen) if root and not template else _copied(template or "words", root, target)
        outputs.write(target, text.encode(errors="backslashreplace"))
    return target


def _drafted(root: Path, target: Path, task: type[Task] | None) -> str:
    found = survey(root, task.target_sources if task else None)
    if "text" in found.sources:
        if task:
            raise NervpyError(f"{root}: holds text and no audio; for a language model, leave out --task")
        return _copied("charlm", root, target)
    if "array" in found.sources:
        raise NervpyError(f"{root}: holds arrays, whose roles cannot be told; docs/python.md has a recipe for arrays")
    task = task or next(each for each in map(task_class, USUAL) if found.sources & set(each.target_sources))
    return draft(task, found, root, inline(_place(root, target)))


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
