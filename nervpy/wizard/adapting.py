"""The changes that make a recipe for one corpus fit another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.data import readers
from nervpy.data.utterance import SPLITS
from nervpy.errors import NervpyError, abridge
from nervpy.recipe.recipe import Recipe
from nervpy.wizard.corpus_sets import find_sets
from nervpy.wizard.labelling import values
from nervpy.wizard.survey import Survey, survey
from nervpy.wizard.toml_text import Changes, under_root

KEYS_OF_ONE_CORPUS = ("name", "base", "columns", "version", *readers.COMPANIONS, *SPLITS)
NOT_KEYWORDS = {"unknown", "other", "others", "silence", "noise", "background", "negative", "negatives"}


def fits_as_it_is(recipe: Recipe) -> bool:
    """Whether its own way to read and split works on its corpus. Plain shares give way to what `new` would choose."""
    data = recipe.data
    has_own_rules = data.name or data.columns or not isinstance(data.valid, float) or not isinstance(data.test, float)
    if not (has_own_rules or data.format in ("arrays", "text")):
        return False
    try:
        splits = readers.read(readers.Request(data, _sources(recipe), recipe.run.streams()))
    except NervpyError:
        return False
    return all(any(not utterance.problem for utterance in utterances) for utterances in splits.values())


def is_corpus_of(recipe: Recipe, root: Path) -> bool:
    if not recipe.data.path:
        return False
    own = recipe.data.path.resolve()
    return own == root.resolve() or (
        own.is_relative_to(root.resolve()) and own == find_sets(root)["train"].path.resolve()
    )


def changes_for(recipe: Recipe, root: Path) -> Changes:
    """Paths in them start at the variable root."""
    found = survey(root, _targets(recipe))
    data = dict.fromkeys(key for key in KEYS_OF_ONE_CORPUS if recipe.document.get(("data", key)) is not None)
    changes = {("data", key): value for key, value in (data | under_root(found.data, root)).items()}
    if recipe.data.join:
        changes["data", "join"] = _joining(recipe, found)
    if recipe.data.keywords:
        changes |= _keywords(recipe, values(found.utterances, "label"))
    return changes


def _sources(recipe: Recipe) -> dict[str, str]:
    return {name: each.source for name, each in recipe.make_inputs().items()}


def _targets(recipe: Recipe) -> list[str]:
    """The sources that could serve the recipe, the best first. An enhancer needs none."""
    if recipe.data.join:
        return ["transcript", "label"]
    return [source for source in ("alignment", "transcript", "label") if source in _sources(recipe).values()][:1]


def _joining(recipe: Recipe, found: Survey) -> dict[str, Any] | None:
    """Utterances of several words need no joining. Without the field to group them by, any words are joined."""
    if any(len(text.split()) > 1 for text in values(found.utterances, "text")):
        return None
    table: dict[str, Any] = recipe.document.get(("data", "join"))
    by = recipe.data.join.by if recipe.data.join else ""
    return table if all(by in utterance.fields for utterance in found.utterances) else table | {"by": ""}


def _keywords(recipe: Recipe, labels: Sequence[str]) -> dict[tuple[str, str], Any]:
    """The recipe's own if the corpus has them. Otherwise some of its classes, with others left to tell them from."""
    words = list(map(str, recipe.data.keywords.words)) if recipe.data.keywords else []
    if set(words) <= set(labels):
        return {}
    classes = sorted(set(labels))
    chosen = [label for label in classes if label.lower().strip("_") not in NOT_KEYWORDS]
    if chosen == classes:
        chosen = classes[: min(len(words), len(classes) - 1)]
    key = recipe.variables.start_of(("data", "keywords", "words"))
    if key[0] != "vars" or not chosen:
        raise NervpyError(f"the corpus lacks the recipe's keywords, {abridge(words)}; choose from {abridge(classes)}")
    terminal.say(
        f"the corpus lacks the recipe's keywords, so they are now {abridge(chosen)}; see the variable {key[1]}"
    )
    return {("vars", key[1]): under_root(chosen, Path())}
