"""Cuts speech into utterances at its pauses and decodes each, so that neither time nor memory grows with a stream."""

from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.tasks.reading.readings import Reading
from nervpy.tasks.words.recognizer import Recognizer
from nervpy.tasks.words.search import BLANK
from nervpy.tasks.words.times import Loudness

# From so many seconds on, an utterance ends at a pause of so many.
IMPATIENCE = ((40, 0.2), (70, 0))
IDLE_SECONDS = 10  # the search begins anew after so long a silence
LINE_WORDS = 6  # a live transcript repeats up to twice so many, since the search may yet change them


class TextReading(Reading):
    has_result = True

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._loudness = Loudness(recognizer.sample_rate) if recognizer.sample_rate else None
        self._utterances: list[dict[str, Any]] = []  # that have ended
        self._utterances_told = self._characters_told = 0
        self._first_frame = 0
        self._begin()

    def _begin(self) -> None:
        self._search = self._recognizer.search()
        self._frames, self._last_heard = 0, -1
        self._line, self._line_frame, self._line_offset = "", 0, 0  # as last told, and where in the utterance it starts
        self._best_path = 0.0  # the log score of each frame's likeliest class

    def hear(self, samples: Matrix) -> None:
        if self._loudness:
            self._loudness.push(samples)

    def push(self, output: Matrix) -> None:
        window = 1 + int(IMPATIENCE[-1][0] / self._recognizer.frame_seconds)
        while len(output):
            scores = self._recognizer.log_scores(output[:window])
            times = self._frames + np.arange(len(scores))
            last_heard = np.maximum.accumulate(np.where(scores.argmax(1) != BLANK, times, self._last_heard))
            ends = np.flatnonzero(self._is_end(times, last_heard))
            count = int(ends[0]) + 1 if len(ends) else len(scores)
            self._search.push(scores[:count])
            self._best_path += float(scores[:count].max(1).sum(dtype=np.float64))
            self._frames, self._last_heard, output = self._frames + count, int(last_heard[count - 1]), output[count:]
            if len(ends):
                self._end_utterance()

    def result(self) -> dict[str, Any]:
        utterances = [*self._utterances, *self._utterance(None)]
        words = [word for utterance in utterances for word in utterance["words"]]
        result = {"text": self._recognizer.joint.join(word["word"] for word in words), "words": words}
        rejected = sum("rejected" in utterance for utterance in utterances)
        return result | ({"rejected": rejected} if self._recognizer.vocabulary.has_phrases else {})

    def news(self) -> list[dict[str, Any]]:
        """The text `from` a character on. It is final where it comes with its `words`, at the end of an utterance."""
        news = []
        for utterance in self._utterances[self._utterances_told :]:
            text = self._joined([word["word"] for word in utterance["words"]], self._characters_told)
            news.append({"text": text, "from": self._characters_told} | utterance)
            self._characters_told += len(text)
        self._utterances_told = len(self._utterances)
        return news if self._recognizer.vocabulary.has_phrases else news + self._partial()  # half a phrase is no news

    def _partial(self) -> list[dict[str, Any]]:
        words = self._recognizer.words(self._search.latest(self._line_frame))
        texts, first = [word.text for word in words], self._characters_told + self._line_offset
        if (line := self._joined(texts, first)) == self._line:
            return []
        behind = self._joined(texts[:-LINE_WORDS], first) if len(words) >= 2 * LINE_WORDS else ""
        if behind:
            self._line_frame = words[-LINE_WORDS - 1].last + 1
        self._line, self._line_offset = line[len(behind) :], self._line_offset + len(behind)
        return [{"text": line, "from": first}]

    def _joined(self, words: list[str], characters_before: int) -> str:
        return self._recognizer.joint.join(["", *words] if characters_before else words)

    def _is_end(self, times: Matrix, last_heard: Matrix) -> Matrix:
        seconds, has_speech = self._recognizer.frame_seconds, last_heard >= 0
        length, pause = (times + 1) * seconds, (times - last_heard) * seconds
        is_end: Matrix = np.where(has_speech, pause >= self._recognizer.endpoint_seconds, length >= IDLE_SECONDS)
        for long, short_pause in IMPATIENCE:
            is_end |= (length >= long) & (pause >= short_pause)
        return is_end

    def _end_utterance(self) -> None:
        seconds = (self._first_frame + self._frames) * self._recognizer.frame_seconds
        self._utterances += self._utterance(seconds)
        if self._loudness:  # a word that is yet to be marked may have begun in the pause's second half
            self._loudness.forget(seconds - (self._frames - 1 - self._last_heard) / 2 * self._recognizer.frame_seconds)
        self._first_frame += self._frames
        self._begin()

    def _utterance(self, until: float | None) -> list[dict[str, Any]]:
        """That which is going on, if anything has been heard."""
        recognizer, best = self._recognizer, self._search.best()
        is_good = best.is_whole and best.acoustics >= self._best_path - recognizer.phrase_margin
        if recognizer.vocabulary.has_phrases and not is_good:
            return [{"words": [], "rejected": True}] if self._last_heard >= 0 else []
        words = recognizer.words(best.tokens)
        if not words and self._last_heard < 0:
            return []
        return [{"words": recognizer.timed(words, self._first_frame, self._loudness, until)}]
