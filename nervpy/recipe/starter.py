"""`nervpy new`: a recipe to edit."""

import os
import re
from pathlib import Path

import tomli_w

from nervpy.errors import NervpyError
from nervpy.files import PathLike, accessing, read_text
from nervpy.recipe.document import bundled_folder, find_recipe
from nervpy.recipe.recipe import Recipe


def new(name: PathLike, template: PathLike = "words", *, data: PathLike | None = None) -> Path:
    """Write NAME.toml as a copy of a recipe, comments and all, with `data` as its root. No file is replaced."""
    source, target = find_recipe(template), Path(name if str(name).endswith(".toml") else f"{name}.toml")
    recipe = Recipe.load(source)
    if source.resolve().parent in (bundled_folder(), target.resolve().parent):
        text = read_text(source)
    else:  # its relative paths and includes would mean something else here
        text = f"# Made from another recipe, with its includes merged and its paths made absolute.\n\n{recipe.toml()}"
    if data is not None:
        text = _with_root(text, Path(data).expanduser(), target)
    if target.exists():
        raise NervpyError(f"{target}: exists already; choose another name")
    with accessing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    return target


def _with_root(text: str, root: Path, target: Path) -> str:
    if not root.exists():
        raise NervpyError(f"{root}: no such file or folder")
    path = root if root.is_absolute() else Path(os.path.relpath(root.resolve(), target.resolve().parent))
    line = tomli_w.dumps({"root": path.as_posix().replace("${", "$${")}).strip()
    text, count = re.subn(r'(?m)^root\s*=\s*"[^"]*"', lambda _: line, text, count=1)
    if not count:
        raise NervpyError("--data sets the variable root, and this recipe has none")
    return text
