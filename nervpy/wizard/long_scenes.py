"""Points a recipe of long scenes at the user's folders."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from nervpy.advice import option
from nervpy.data import readers
from nervpy.data.long_scenes import sources
from nervpy.data.settings import DataSettings
from nervpy.data.sounds import corpus_sample_rate
from nervpy.errors import NervpyError
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.variables import escaped
from nervpy.wizard.corpus_sets import listed
from nervpy.wizard.survey import SPEECH_RATE
from nervpy.wizard.toml_text import Changes

# Of scenes in an epoch; a bundled recipe has only enough for a demonstration.
FULL_MINUTES = {"wake": 600, "vad": 400, "denoise": 270}
FEWEST_WORDS = 10


def changes_for_folders(
    recipe: Recipe, data: Sequence[Path], others: Sequence[Path], noise: Sequence[Path], place: Callable[[Path], str]
) -> Changes:
    """`place` gives a path as the new recipe should write it."""
    assert recipe.data.long_scenes
    root, *more = data
    is_word = recipe.data.long_scenes.is_word
    kind = "manifest" if root.is_file() and readers.detect(root) == "manifest" else "folder"
    voices = listed(DataSettings(format=kind, path=root), {"audio"}) if kind == "manifest" else sources.files_in(root)
    if is_word and not others:
        raise NervpyError(f"a wake word needs {option('others')}: an hour or more of speech that does not hold it")
    if others and not is_word:
        advice = f"give more speech with {option('data')}, and other sounds with {option('noise')}"
        raise NervpyError(f"{option('others')} is for a wake word; {advice}")
    if is_word and len(voices) < FEWEST_WORDS:
        raise NervpyError(f"{root}: has {len(voices)} recording(s); give one for each time that the word is said")
    for folder in (*more, *others, *noise):
        sources.files_in(folder)  # it says so if there is no audio
    changes: dict[tuple[str, str], object] = {
        ("vars", "root"): place(root),
        ("data", "format"): None if kind == "folder" else kind,
    }
    if recipe.model.task in FULL_MINUTES:
        changes["vars", "minutes"] = FULL_MINUTES[recipe.model.task]
    if is_word:
        changes["vars", "word"] = escaped(root.resolve().stem if root.is_file() else root.resolve().name)
    if corpus_sample_rate(voices) > SPEECH_RATE and recipe.model.task != "denoise":
        changes["data", "sample_rate"] = SPEECH_RATE
    for key, folders in (("more", more), ("others", others), ("noise", noise)):
        changes["data", key] = dict(zip(_names(folders), map(place, folders))) or None
    return changes


def _names(folders: Sequence[Path]) -> list[str]:
    names = [re.sub(r"[^A-Za-z0-9_-]+", "_", folder.resolve().name) or "folder" for folder in folders]
    return [f"{name}_{k + 1}" if names.count(name) > 1 else name for k, name in enumerate(names)]
