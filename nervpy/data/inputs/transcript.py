"""Transcripts, as sequences of words, characters, phones or subwords."""

import base64
import io
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.inputs.symbols import SymbolInput, symbols_in_array
from nervpy.data.scenes.labels import Timing
from nervpy.data.spoken_text import normalized, read_lexicon
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError
from nervpy.validation import Count

BLANK = "<blank>"
USUAL_SUBWORDS = 128
WORD_START = "\u2581"  # SentencePiece's mark


@dataclass(frozen=True, kw_only=True)
class TranscriptSettings:
    source: str
    units: Literal["words", "characters", "phones", "subwords"] = "words"
    normalize_text: bool | None = None  # to lower case without punctuation, for training and scoring
    subwords: Count | None = None  # at most so many; by default 128
    classes: list[str] | None = None  # after the blank; by default, those seen in training


class TranscriptInput(SymbolInput):
    """Class 0 is CTC's blank."""

    Settings = TranscriptSettings
    can_be_chained = True

    def __init__(self, name: str, settings: Any) -> None:
        super().__init__(name, settings)
        self.lexicon_file: Path | None = None  # the recipe's
        self.sentences: list[list[str]] = []  # of the training set, while there is one
        self.pronunciations: dict[str, list[list[str]]] = {}
        self._subword_model = ""

    def split(self, text: str) -> list[str]:
        """Into words."""
        return (normalized(text) if self.settings.normalize_text else unicodedata.normalize("NFC", text)).split()

    def words(self, utterance: Utterance) -> list[str]:
        if self._has_units(utterance):
            return self.text(self.symbols(utterance)).split()
        if (text := utterance.arrays.get(self.name, utterance.fields.get("text"))) is None:
            raise NervpyError(f"{utterance.key} has no transcript")
        words = self.split(str(text))
        if BLANK in words:
            raise NervpyError(f"{utterance.key}: a transcript cannot hold the word {BLANK}")
        return words

    def symbols(self, utterance: Utterance) -> Sequence[str]:
        if self._has_units(utterance):
            return symbols_in_array(utterance, self.name)
        words = self.words(utterance)
        if self.settings.units == "characters":
            return " ".join(words)
        return [unit for word in words for spelling in self.spellings(word)[:1] for unit in spelling]

    def spellings(self, word: str) -> Sequence[Sequence[str]]:
        """In units, which need not all be classes. Training takes the first."""
        match self.settings.units:
            case "phones":
                return self.pronunciations.get(word, [])
            case "subwords":
                return [self._pieces.encode(word, out_type=str)]
        return [[word] if self.settings.units == "words" else word]

    def spelling_numbers(self, units: Sequence[str]) -> list[int]:
        """Empty unless all are classes."""
        numbers = [self._numbers.get(unit, 0) for unit in units]
        return numbers if all(numbers) else []

    @property
    def space(self) -> int | None:
        """The class between words, if there is one."""
        return self._numbers.get(" ")

    def text(self, symbols: Iterable[str]) -> str:
        joint = "" if self.settings.units in ("characters", "subwords") else " "
        return " ".join(joint.join(symbols).replace(WORD_START, " ").split())

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        self.sentences = list(map(self.words, splits["train"]))
        if self.settings.units == "phones":
            self._read_pronunciations(splits["train"])
        if self.settings.units == "subwords" and not self._subword_model:
            self._learn_subwords()
        super().survey(splits)

    def choose_classes(self, seen: Iterable[str]) -> list[str]:
        if self._subword_model:  # a new word may take a piece that no word of training did
            seen = map(self._pieces.id_to_piece, range(1, len(self._pieces)))
        seen = {*seen, *(phone for each in self.pronunciations.values() for phones in each for phone in phones)}
        return [BLANK, *(self.settings.classes or super().choose_classes(seen))]

    def encode(self, utterance: Utterance) -> Matrix:
        """A unit that training never saw is left out of the loss, and counts as an error in scoring."""
        return self.numbers([symbol for symbol in self.symbols(utterance) if symbol in self._numbers])

    def in_scene(self, items: Sequence[Matrix], timing: Timing) -> Matrix:
        spoken = [item for item in items if len(item)]
        if len(spoken) < 2 or self.space is None:
            return np.concatenate(items)
        return np.concatenate([piece for item in spoken for piece in (item, self.numbers(" "))][:-1])

    def state(self) -> dict[str, Any]:
        parts = {"pronunciations": self.pronunciations, "subword_model": self._subword_model}
        return super().state() | {key: part for key, part in parts.items() if part}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.pronunciations = state.get("pronunciations", self.pronunciations)
        self._subword_model = state.get("subword_model", self._subword_model)
        vars(self).pop("_pieces", None)

    def _has_units(self, utterance: Utterance) -> bool:
        return self.name in utterance.arrays and utterance.arrays[self.name].ndim > 0

    def _read_pronunciations(self, training: Sequence[Utterance]) -> None:
        if not self.lexicon_file:
            raise NervpyError(f'inputs.{self.name}: units = "phones" needs a pronouncing dictionary as model.lexicon')
        self.pronunciations = {}
        for word, phones, line in read_lexicon(self.lexicon_file):
            if not phones:
                raise NervpyError(f"{self.lexicon_file}, line {line}: {word!r} has no phones")
            self.pronunciations.setdefault(" ".join(self.split(word)), []).append(list(phones))
        for utterance, words in zip(training, self.sentences):
            if missing := [word for word in words if word not in self.pronunciations]:
                raise NervpyError(f"{utterance.key}: its word {missing[0]!r} is not in {self.lexicon_file}")

    def _learn_subwords(self) -> None:
        import sentencepiece

        letters = {letter for words in self.sentences for word in words for letter in word}
        size = self.settings.subwords or USUAL_SUBWORDS
        if not letters or size <= len(letters):
            needed = f"more than the {len(letters)} characters of the training text"
            raise NervpyError(f"inputs.{self.name}.subwords must be {needed}, and that must not be empty")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(" ".join(words) for words in self.sentences),
            model_writer=(model := io.BytesIO()),
            vocab_size=size + 1,  # with its own for unknown text
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=1 << 20,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,  # so that every run and rank gets the same
            minloglevel=2,
        )
        self._subword_model = base64.b64encode(model.getvalue()).decode()

    @cached_property
    def _pieces(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(self._subword_model))
