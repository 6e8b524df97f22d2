"""What a recogniser may say, from the files that its recipe names or the copies in its checkpoint."""

import base64
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.data.inputs.transcript import TranscriptInput
from nervpy.data.spoken_text import normalized, read_lexicon
from nervpy.errors import NervpyError, located
from nervpy.files import numbered_lines
from nervpy.recipe import stored
from nervpy.recipe.recipe import Recipe
from nervpy.tasks.words import grammar, lexicon
from nervpy.tasks.words.arpa import read_arpa
from nervpy.tasks.words.estimation import estimate
from nervpy.tasks.words.grammar import MARKS, UNKNOWN, Grammar

USUAL_ORDER = 3
MOST_CARRIED_NGRAMS = 3_000_000  # a checkpoint's header, which has them, may take 100 MB

type Spelt = dict[str, list[list[int]]]  # each word's spellings, in class numbers


class Vocabulary(NamedTuple):
    words: Sequence[str]  # none where any units may be said
    lexicon: lexicon.Lexicon
    grammar: Grammar
    has_lm: bool = False
    has_phrases: bool = False


def vocabulary_of(recipe: Recipe, target: TranscriptInput) -> Vocabulary:
    """Phrases come before a language model. A lexicon limits the words of either, and spells them for phones."""
    sources = _Sources(recipe, target)
    listed = sources.carried("lexicon", sources.read_lexicon)
    if phrases := sources.carried("phrases", lambda path: sources.read_phrases(path, listed)):
        numbers = {word: k for k, word in enumerate(phrases["words"], len(MARKS))}
        rules = grammar.from_phrases([list(map(numbers.__getitem__, each)) for each in phrases["sentences"]])
        return _assembled(target, phrases["words"], list(numbers.values()), rules)._replace(has_phrases=True)
    if not (model := sources.language_model()):
        if not listed:
            return Vocabulary((), lexicon.any_units(len(target.classes)), grammar.any_words())
        return _assembled(target, listed, [UNKNOWN] * len(listed), grammar.any_words())
    known, rules = model
    if not listed:
        choices = target.classes[1:] if target.settings.units == "words" else known[len(MARKS) :]
        listed = dict(filter(None, map(sources.spelt, choices)))
    numbers = {normalized(word): k for k, word in enumerate(known)} | {word: k for k, word in enumerate(known)}
    found = [numbers.get(word) or numbers.get(normalized(word)) or UNKNOWN for word in listed]
    if set(found) <= {UNKNOWN}:
        raise NervpyError(f"{recipe.model.lm or 'the language model'}: has no word that this model can say")
    return _assembled(target, listed, found, rules)._replace(has_lm=True)


def speller(recipe: Recipe, target: TranscriptInput) -> Callable[[str], list[list[int]]]:
    """From a word to its spellings."""
    sources = _Sources(recipe, target)
    listed = sources.carried("lexicon", sources.read_lexicon) or {}
    return lambda word: listed.get(word) or sources.required(word)[1]


def _assembled(target: TranscriptInput, spelt: Spelt, numbers: Sequence[int], rules: Grammar) -> Vocabulary:
    spellings = ((k, units) for k, each in enumerate(spelt.values()) for units in each)
    scores = rules.first_scores(1 + max(*numbers, rules.arcs[:, 0].max()))
    return Vocabulary(list(spelt), lexicon.from_spellings(spellings, numbers, scores, target.space), rules)


class _Sources:
    def __init__(self, recipe: Recipe, target: TranscriptInput) -> None:
        self._recipe, self._target = recipe, target

    def carried(self, key: str, read: Callable[[Path], Any]) -> Any:
        """Training and `--set` read the file. Otherwise the checkpoint's copy serves, whatever became of the file."""
        path, carried = getattr(self._recipe.model, key), self._target.carried
        if not path:
            carried.pop(key, None)
            return None
        is_training = self._target.sentences and not stored.is_lost(path)
        if is_training or key not in carried or self._recipe.document.is_overridden(("model", key)):
            carried[key] = read(path)
        return carried[key]

    def spelt(self, word: str, phones: Sequence[str] = ()) -> tuple[str, list[list[int]]] | None:
        """The word in the letter case that the units have, and its spellings."""
        target = self._target
        word = " ".join(target.split(word))
        for form in (word, word.lower(), word.upper()):
            spellings = [phones] if phones and target.settings.units == "phones" else target.spellings(form)
            if numbers := list(filter(None, map(target.spelling_numbers, spellings))):
                return form, numbers
        return None

    def read_lexicon(self, path: Path) -> Spelt:
        words: Spelt = {}
        for word, phones, line in read_lexicon(path):
            if word.lower() not in MARKS and self._target.split(word):
                with located(f"{path}, line {line}"):
                    form, spellings = self.required(word, phones)
                words.setdefault(form, []).extend(spellings)
        return words

    def read_phrases(self, path: Path, listed: Spelt | None) -> dict[str, Any]:
        words, sentences = dict[str, Any](), []
        for number, line in numbered_lines(path):
            with located(f"{path}, line {number}"):
                said = self._target.split(line)
                spelt = [(word, listed[word]) if listed and word in listed else self.required(word) for word in said]
            words.update(spelt)
            if spelt:
                sentences.append([word for word, _ in spelt])
        if not sentences:
            raise NervpyError(f"{path}: lists no phrase")
        return {"words": words, "sentences": sentences}

    def language_model(self) -> tuple[list[str], Grammar] | None:
        order, target = self._recipe.model.lm_order, self._target
        if packed := self.carried("lm", self._read_model):
            target.carried.pop("training_lm", None)
            return _unpacked(packed)
        if not order:
            target.carried.pop("training_lm", None)
            return None
        if target.sentences:
            target.carried["training_lm"] = _packed(*estimate(target.sentences, order)) | {"order": order}
        if target.carried.get("training_lm", {}).get("order") != order:
            advice = "put the sentences in a .txt file and name it as model.lm"
            raise NervpyError(f"model.lm_order: the checkpoint has no training text to estimate from; {advice}")
        return _unpacked(target.carried["training_lm"])

    def _read_model(self, path: Path) -> dict[str, Any]:
        if ".txt" in map(str.lower, path.suffixes):
            sentences = [self._target.split(line) for _, line in numbered_lines(path)]
            words, rules = estimate(sentences, self._recipe.model.lm_order or USUAL_ORDER)
        else:
            words, rules = read_arpa(path)
        if len(rules.arcs) > MOST_CARRIED_NGRAMS:
            raise NervpyError(f"{path}: gives {len(rules.arcs):,} n-grams; prune it to {MOST_CARRIED_NGRAMS:,}")
        return _packed(words, rules)

    def required(self, word: str, phones: Sequence[str] = ()) -> tuple[str, list[list[int]]]:
        if not (found := self.spelt(word, phones)):
            given = f" as {' '.join(phones)}" * bool(phones and self._target.settings.units == "phones")
            units = self._target.settings.units
            advice = '; train on recordings of it, or with units = "characters"' if units == "words" else ""
            raise NervpyError(f"the model's {units} cannot spell {word!r}{given}{advice}")
        return found


def _packed(words: list[str], rules: Grammar) -> dict[str, Any]:
    np.savez(content := io.BytesIO(), *rules)
    return {"words": words, "tables": base64.b64encode(content.getvalue()).decode()}


def _unpacked(packed: dict[str, Any]) -> tuple[list[str], Grammar]:
    with np.load(io.BytesIO(base64.b64decode(packed["tables"]))) as tables:
        rules = Grammar(*tables.values())
    if not rules.is_sound():  # the kernel checks no bounds
        raise NervpyError("the checkpoint's language model is damaged")
    return packed["words"], rules
