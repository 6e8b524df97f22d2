"""`nervpy new`: a recipe to edit."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from nervpy.advice import either, option, plugin
from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.data import readers
from nervpy.data.clips import find_files
from nervpy.errors import NervpyError, unknown
from nervpy.files import PathLike, read_text
from nervpy.outputs import Outputs
from nervpy.recipe import stored
from nervpy.recipe.document import bundled_folder, find_recipe
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.variables import escaped
from nervpy.tasks import USUAL, Task, task_class
from nervpy.tasks.base import REGISTERED
from nervpy.wizard.adapting import changes_for, fits_as_it_is, is_corpus_of
from nervpy.wizard.audio_folders import class_folders, name_pattern
from nervpy.wizard.draft import draft
from nervpy.wizard.long_scenes import changes_for_folders
from nervpy.wizard.survey import survey
from nervpy.wizard.toml_text import Changes, changed_table, changed_text, inline

type Paths = PathLike | Sequence[PathLike] | None

FINE_TUNING = """\
# Goes on from a trained model's weights. Check that [data] fits your corpus.
# With little data, lower gconf.lrate and gconf.epochs, or keep layers as they are: freeze = ["lstm0"] under [gconf].

"""
MERGED = "# Made from another recipe, with its includes merged and its paths made absolute.\n\n"


def new(
    name: PathLike,
    template: PathLike | None = None,
    *,
    data: Paths = None,
    others: Paths = None,
    noise: Paths = None,
    task: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write NAME.toml.

    With `data` alone, it is a recipe for that corpus as it stands. The `task` is worked out
    where the corpus leaves no doubt. With a `template` it is a copy of that recipe, changed to fit `data`; from a
    model, it is a recipe that fine-tunes it. The tasks wake, vad and denoise take several folders as `data` and as
    `noise`, and a wake word as `others`.
    """
    target = Path(name if str(name).lower().endswith(".toml") else f"{name}.toml")
    corpora, others, noise = map(_existing, (data, others, noise))
    root, task = corpora[0] if corpora else None, task or ("wake" if others and not template else None)
    offered = [name for name, each in REGISTERED.items() if each.template or each.long_template or each.target_sources]
    if task is not None and task not in offered:
        raise NervpyError(f"{unknown('task', task, offered)} (a task of your own needs {plugin()})")
    chosen = None if task is None else task_class(task)
    if task and (template or not root):
        copied = either("--from", "template=")
        raise NervpyError(
            f"{option('task')} goes with {option('data')}, and without {copied}, whose recipe has its own"
        )
    inputs = [*corpora, *([_source(template)] if template else [])]
    with Outputs([target], inputs=inputs, overwrite=overwrite, make_folders=True) as outputs:
        if chosen and root:
            has_classes = chosen.template and not (others or noise or corpora[1:]) and _has_classes(root)
            own = chosen.template if has_classes else chosen.long_template or chosen.template
            template = _bundled(own) if own else None
        if template and root and not _is_model(template) and _takes_folders(recipe := Recipe.load(template)):
            changes = changes_for_folders(recipe, corpora, others, noise, lambda path: _place(path, target))
            text = _changed(_source(template), recipe, changes, target)
        elif others or noise or corpora[1:]:
            given = f"{option('others')}, {option('noise')} and a second path as {option('data')}"
            raise NervpyError(f"{given} are for the tasks wake, vad and denoise")
        else:
            text = (
                _drafted(root, target, chosen)
                if root and not template
                else _copied(template or _bundled("words"), root, target)
            )
        outputs.write(target, text.encode(errors="backslashreplace"))
    return target


def _existing(given: Paths) -> list[Path]:
    paths = [Path(each).expanduser() for each in ([given] if isinstance(given, str | os.PathLike) else given or ())]
    for path in paths:
        if not path.exists():
            raise NervpyError(f"{path}: no such file or folder")
    return paths


def _bundled(name: str) -> PathLike:
    """So that a run or a recipe of that name in the working folder is not taken for it. A plug-in may give a path."""
    path = bundled_folder() / f"{name}.toml"
    return path if path.is_file() else name


def _takes_folders(recipe: Recipe) -> bool:
    """Of any audio, where others read a corpus by its labels or its files' names."""
    return bool(recipe.data.long_scenes) and not (recipe.data.keywords or recipe.data.name)


def _has_classes(root: Path) -> bool:
    """Whether it is a corpus of several words, rather than recordings of one."""
    if (kind := readers.detect(root)) != "folder":
        return kind not in ("librispeech", "sphinx")  # those hold sentences
    keys = find_files(root)
    labels = {Path(key).name.partition("_")[0] for key in keys} if "{label}" in name_pattern(keys) else set()
    return len(class_folders(keys)) > 1 or 1 < len(labels) <= len(keys) // 2


def _drafted(root: Path, target: Path, task: type[Task] | None) -> str:
    found = survey(root, task.target_sources if task else None)
    if "text" in found.sources:
        if task:
            raise NervpyError(f"{root}: holds text and no audio; for a language model, leave out {option('task')}")
        return _copied("charlm", root, target)
    if "array" in found.sources:
        raise NervpyError(
            f"{root}: holds arrays, whose roles cannot be told; docs/reference/python.md has a recipe for arrays"
        )
    task = task or next(each for each in map(task_class, USUAL) if found.sources & set(each.target_sources))
    return draft(task, found, root, inline(_place(root, target)))


def _is_model(template: PathLike) -> bool:
    return Path(template).suffix.lower() == ".safetensors" or Path(template, "metrics.jsonl").is_file()


def _source(template: PathLike) -> Path:
    return checkpoint_file(template) if _is_model(template) else find_recipe(template)


def _copied(template: PathLike, root: Path | None, target: Path) -> str:
    source = _source(template)
    if _is_model(template):
        return _fine_tuning(source, root, target)
    recipe = Recipe.load(source)
    changes: Changes = {}
    if root:
        if not isinstance(recipe.document.get(("vars", "root")), str):
            raise NervpyError(f"{option('data')} sets the variable root, and this recipe has none")
        recipe = Recipe.load(source, {"root": escaped(root.resolve().as_posix())})
        changes = {
            ("vars", "root"): _place(root, target),
            **({} if fits_as_it_is(recipe) else changes_for(recipe, root)),
        }
    return _changed(source, recipe, changes, target)


def _changed(source: Path, recipe: Recipe, changes: Changes, target: Path) -> str:
    """With its comments, if its relative paths and includes mean the same from the new place."""
    is_near = source.resolve().parent in (bundled_folder(), target.resolve().parent)
    own = tomllib.loads(read_text(source))
    removed = [key for key, value in changes.items() if value is None and recipe.document.get(key) is not None]
    is_included = any(key not in own.get(section, {}) for section, key in removed)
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
        raise NervpyError(f"{file}: names no corpus that is here; give the one to fine-tune on with {option('data')}")
    return FINE_TUNING + tomli_w.dumps(changed_table(recipe.resolved(), changes))


def _place(root: Path, target: Path) -> str:
    path = root if root.is_absolute() else Path(os.path.relpath(root.resolve(), target.resolve().parent))
    return escaped(path.as_posix())
