"""`nervpy new`: a recipe to edit."""

from pathlib import Path

from nervpy.errors import NervpyError
from nervpy.files import PathLike, accessing, read_text
from nervpy.recipe.document import bundled_folder, find_recipe
from nervpy.recipe.recipe import Recipe


def new(name: PathLike, template: PathLike = "words") -> Path:
    """Write NAME.toml as a copy of a recipe, comments and all. An existing file is never replaced."""
    source, target = find_recipe(template), Path(name if str(name).endswith(".toml") else f"{name}.toml")
    recipe = Recipe.load(source)
    if source.resolve().parent in (bundled_folder(), target.resolve().parent):
        text = read_text(source)
    else:  # its relative paths and includes would mean something else here
        text = f"# Made from another recipe, with its includes merged and its paths made absolute.\n\n{recipe.toml()}"
    if target.exists():
        raise NervpyError(f"{target}: exists already; choose another name")
    with accessing(target), target.open("x", encoding="utf-8") as file:
        file.write(text)
    return target
