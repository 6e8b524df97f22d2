"""`nervpy new`: a recipe to edit."""

import os
import re
import tomllib
from pathlib import Path

import tomli_w

from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.data.readers import COMPANIONS
from nervpy.data.utterance import SPLITS
from nervpy.errors import NervpyError
from nervpy.files import PathLike, accessing, read_text
from nervpy.recipe import stored
from nervpy.recipe.document import bundled_folder, find_recipe
from nervpy.recipe.draft import draft, under_root
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.survey import survey
from nervpy.recipe.variables import escaped

FINE_TUNING = """\
# Goes on from a trained model's weights. Check that [data] fits your corpus.
# With little data, lower gconf.lrate and gconf.epochs, or keep layers as they are: freeze = ["lstm0"] under [gconf].

"""
KEYS_OF_ONE_CORPUS = ("name", "base", "columns", *COMPANIONS, *SPLITS)


def new(name: PathLike, template: PathLike | None = None, *, data: PathLike | None = None) -> Path:
    """Write NAME.toml, and replace no file.

    With `data` alone, it is a recipe for that corpus as it stands. With a `template` it is a copy of that recipe,
    with `data` as its root; from a model, it is a recipe that fine-tunes it.
    """
    target = Path(name if str(name).endswith(".toml") else f"{name}.toml")
    if target.exists():
        raise NervpyError(f"{target}: exists already; choose another name")
    root = None if data is None else Path(data).expanduser()
    if root and not root.exists():
        raise NervpyError(f"{root}: no such file or folder")
    text = _drafted(root, target) if root and template is None else _copied(template or "words", root, target)
    with accessing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    return target


def _drafted(root: Path, target: Path) -> str:
    found = survey(root)
    if "text" in found.sources:
        return _copied("charlm", root, target)
    if "array" in found.sources:
        raise NervpyError(f"{root}: holds arrays, whose roles cannot be told; docs/python.md has a recipe for arrays")
    return draft(found, root, _as_toml(root, target))


def _copied(template: PathLike, root: Path | None, target: Path) -> str:
    if Path(template).suffix == ".safetensors" or Path(template, "metrics.jsonl").is_file():
        return _fine_tuning(checkpoint_file(template), root, target)
    source = find_recipe(template)
    recipe = Recipe.load(source)
    is_near = source.resolve().parent in (bundled_folder(), target.resolve().parent)
    heading = "# Made from another recipe, with its includes merged and its paths made absolute."
    text = read_text(source) if is_near else f"{heading}\n\n{recipe.toml()}"
    if root:
        text, count = re.subn(r'(?m)^root\s*=\s*"[^"]*"', lambda _: f"root = {_as_toml(root, target)}", text, count=1)
        if not count:
            raise NervpyError("--data sets the variable root, and this recipe has none")
    return text


def _fine_tuning(file: Path, root: Path | None, target: Path) -> str:
    params, metadata = read_checkpoint(file)
    if not (saved := metadata.get("model")):
        raise NervpyError(f"{file}: holds parameters but no model")
    if params.is_int8:
        raise NervpyError(f"{file}: is int8; fine-tune the float model that it was made from, and quantize again")
    recipe = stored.restore(saved, file, {"gconf.start_from": escaped(file.resolve().as_posix())})
    table = tomllib.loads(recipe.toml())
    if root:
        try:
            found = survey(root).data
        except NervpyError:  # such as the unlabelled audio of an enhancer
            found = {"format": recipe.data.format, "path": root}
        kept = {key: value for key, value in table.get("data", {}).items() if key not in KEYS_OF_ONE_CORPUS}
        table["data"] = kept | under_root(found, root)
        table.setdefault("vars", {})["root"] = _place(root, target)
    elif not recipe.data.path:
        raise NervpyError(f"{file}: names no corpus; give the one to fine-tune on with --data")
    return FINE_TUNING + tomli_w.dumps(table)


def _as_toml(root: Path, target: Path) -> str:
    return tomli_w.dumps({"root": _place(root, target)}).strip().removeprefix("root = ")


def _place(root: Path, target: Path) -> str:
    path = root if root.is_absolute() else Path(os.path.relpath(root.resolve(), target.resolve().parent))
    return escaped(path.as_posix())
