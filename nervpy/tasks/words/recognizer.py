"""All that turns one utterance's frames into words, with their times."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nervpy.cumat import Matrix
from nervpy.data.inputs.transcript import WORD_START, TranscriptInput
from nervpy.tasks.words.lexicon import NO_WORD
from nervpy.tasks.words.search import BeamSearch, Greedy, Token, Weights
from nervpy.tasks.words.times import Loudness
from nervpy.tasks.words.vocabulary import Vocabulary


class Word(NamedTuple):
    text: str
    first: int  # frame
    last: int
    confidence: float  # the probability of its least sure unit, at that one's best frame

    @staticmethod
    def of(text: str, tokens: Sequence[Token]) -> "Word":
        return Word(text, tokens[0].first, tokens[-1].last, math.exp(min(token.peak for token in tokens)))


@dataclass(frozen=True)
class Recognizer:
    target: TranscriptInput
    log_scores: Callable[[Matrix], Matrix]  # from the model's output
    vocabulary: Vocabulary
    beam: int
    weights: Weights
    phrase_margin: float
    frame_seconds: float
    endpoint_seconds: float
    sample_rate: int | None

    def search(self) -> Greedy | BeamSearch:
        if self.beam == 1 and not self.vocabulary.words:
            return Greedy()
        return BeamSearch(self.beam, self.vocabulary.lexicon, self.vocabulary.grammar, self.weights)

    @property
    def joint(self) -> str:
        """Between words. Some scripts have no spaces."""
        return "" if self.target.settings.units == "characters" and self.target.space is None else " "

    def words(self, tokens: Sequence[Token]) -> list[Word]:
        found = []
        for own in self._by_word(tokens):
            if own[-1].word != NO_WORD:
                text = self.vocabulary.words[own[-1].word]
            else:
                text = self.target.text(self.target.classes[token.unit] for token in own)
            if text:
                found.append(Word.of(text, own))
        return found

    def timed(
        self, words: Sequence[Word], first_frame: int, loudness: Loudness | None, until: float | None = None
    ) -> list[dict[str, Any]]:
        seconds = self.frame_seconds
        marks: Sequence[tuple[float, float]] = [
            ((first_frame + word.first) * seconds, (first_frame + word.last + 1) * seconds) for word in words
        ]
        if loudness and self.weights.needs_blanks:  # or else the frames themselves last as long as the words
            marks = loudness.extents(marks, until)
        return [
            {"word": word.text, "start": round(start, 3), "end": round(end, 3), "confidence": round(word.confidence, 3)}
            for word, (start, end) in zip(words, marks)
        ]

    def _by_word(self, tokens: Sequence[Token]) -> Iterator[list[Token]]:
        """With a vocabulary, a word that is not yet complete is left out."""
        target, has_words, own = self.target, bool(self.vocabulary.words), list[Token]()
        stands_alone = target.settings.units in ("words", "phones") or not self.joint
        for token in tokens:
            if own and not has_words and (stands_alone or target.classes[token.unit].startswith((" ", WORD_START))):
                yield own
                own = []
            if token.unit != target.space:
                own.append(token)
            if token.word != NO_WORD:
                yield own
                own = []
        if own and not has_words:
            yield own
