"""Decides what is said in a scene and when, and so the class at each tick."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.long_scenes.marks import TICKS_A_SECOND, UNSURE
from nervpy.data.long_scenes.pool import Pool, Sound
from nervpy.data.long_scenes.settings import LongSceneSettings

LEVEL_SPREAD = 4  # dB, among the things that are said in one scene
SILENT_SCENES = 0.05
# Seconds from a word's end: when it should be spotted, and when that would do no harm.
SPOTTED, ALLOWED = (0.0, 0.2), (-0.25, 0.7)
REST = 1.0  # seconds between two words that are scored, since a detector is deaf for a while after it fires
MARGIN = (0.05, 0.5)  # seconds of its own recording on each side of a word
WORD_PART = (0.3, 0.62)  # of the word, in a near miss
TWO_VOICES, JOIN = 0.4, (0.25, 0.7)  # the chance that a word is spliced, and how far into it
FRAGMENT_SECONDS = (0.15, 0.6)
MINED_SHARE, MINED_SECONDS = 0.3, (1.2, 2.2)


class Cut(NamedTuple):
    """Seconds of a sound. It is played backwards if they fall."""

    sound: Sound
    start: float
    end: float


class Line(NamedTuple):
    """A cut, as it is heard."""

    cut: Cut
    at: float  # seconds into the scene
    speed: float
    gain: float

    @property
    def seconds(self) -> float:
        return abs(self.cut.end - self.cut.start) / self.speed


class Script:
    """`mined` has rows of a sound's number among the others, and a time at which it was taken for the word."""

    def __init__(
        self, pool: Pool, settings: LongSceneSettings, is_varied: bool, mined: Matrix, rng: np.random.Generator
    ) -> None:
        self._pool, self._settings, self._mined, self._rng = pool, settings, mined, rng
        self.lines: list[Line] = []
        self.words: list[tuple[float, float, int]] = []  # each one's start, end and class
        self.classes = np.zeros(round(settings.seconds * TICKS_A_SECOND), np.int16)
        time = settings.seconds if rng.random() < SILENT_SCENES else self._pause() * (rng.random() < 0.8)
        while time < settings.seconds:
            speed = self._log_uniform(settings.speed) if is_varied else 1
            gain, (cuts, is_word) = 10 ** (rng.uniform(-LEVEL_SPREAD, LEVEL_SPREAD) / 20), self._next(is_varied)
            if is_word and self.words and not is_varied:
                time = max(time, self.words[-1][1] + REST)
            for cut in cuts:
                line = Line(cut, time, speed, gain * cut.sound.gain)
                if is_word and time + line.seconds + SPOTTED[1] > settings.seconds:
                    return
                self._add(line, is_word and cut is cuts[-1])
                time += line.seconds
            time += self._pause()

    def _next(self, is_varied: bool) -> tuple[Sequence[Cut], bool]:
        """Cuts that follow each other at once, and whether they are the word."""
        pool, settings, rng = self._pool, self._settings, self._rng
        if not settings.is_word:
            return [self._stretch(pool.voices.draw(rng), self._log_uniform(settings.cut_ms) / 1000)], False
        kind = rng.random()
        if pool.voices and (kind < settings.words or not pool.others):
            word = self._word(pool.voices.draw(rng))
            return self._begun_by_another(word) if is_varied and rng.random() < TWO_VOICES else [word], True
        if kind < 2 * settings.words and is_varied:
            return self._near_miss(), False
        if len(self._mined) and rng.random() < MINED_SHARE:
            number, end = self._mined[rng.integers(len(self._mined))]
            sound = pool.others.sounds[int(number)]
            return [Cut(sound, max(0, end - rng.uniform(*MINED_SECONDS)), min(end + 0.2, self._length(sound)))], False
        if is_varied and rng.random() < 0.2:  # new runs of sounds, which no recording has
            return [self._fragment() for _ in range(rng.integers(2, 8))], False
        return [self._stretch(pool.others.draw(rng), self._log_uniform(settings.cut_ms) / 1000)], False

    def _word(self, sound: Sound) -> Cut:
        start, end = _seconds(sound.word)
        length = len(sound.samples) / self._pool.rate
        return Cut(sound, max(0, start - self._rng.uniform(*MARGIN)), min(length, end + self._rng.uniform(*MARGIN)))

    def _begun_by_another(self, word: Cut) -> list[Cut]:
        """It makes new ways to say the word. Also, a model could otherwise tell a near miss by its join alone."""
        other, join = self._pool.voices.draw(self._rng), self._rng.uniform(*JOIN)
        while other.keyword != word.sound.keyword:
            other = self._pool.voices.draw(self._rng)
        return [self._word(other)._replace(end=_within(other, join)), word._replace(start=_within(word.sound, join))]

    def _near_miss(self) -> list[Cut]:
        rng, sound = self._rng, self._pool.voices.draw(self._rng)
        start, end = _seconds(sound.word)
        part = (end - start) * rng.uniform(*WORD_PART)
        first, last = Cut(sound, max(0, start - rng.uniform(*MARGIN)), start + part), Cut(sound, end - part, end + 0.1)
        third = (end - start) / 3
        choices = (
            [first],
            [last],
            [first, self._fragment()],
            [self._fragment(), last],
            [first, self._fragment()],
            [self._fragment(), last],
            [Cut(sound, end, start)],
            [Cut(sound, end - third, end), Cut(sound, start, end - third)],
        )
        chosen = choices[rng.integers(len(choices))]
        return [cut._replace(end=min(cut.end, self._length(cut.sound))) for cut in chosen]

    def _fragment(self) -> Cut:
        """Of other speech, where that is loud."""
        sound, seconds = self._pool.others.draw(self._rng), self._rng.uniform(*FRAGMENT_SECONDS)
        rate = self._pool.rate

        def loudness(cut: Cut) -> int:
            return int(sound.samples[int(cut.start * rate) : int(cut.end * rate) + 1 : 16].max())

        return max((self._stretch(sound, seconds) for _ in range(3)), key=loudness)

    def _stretch(self, sound: Sound, seconds: float) -> Cut:
        length = self._length(sound)
        start = self._rng.uniform(0, max(0, length - seconds))
        return Cut(sound, start, min(length, start + seconds))

    def _length(self, sound: Sound) -> float:
        return (len(sound.samples) - 1) / self._pool.rate

    def _add(self, line: Line, is_word: bool) -> None:
        self.lines.append(line)
        (sound, start, _), classes = line.cut, self.classes
        if is_word:
            begins, ends = (line.at + (time - start) / line.speed for time in _seconds(sound.word))
            self.words.append((begins, ends, sound.keyword))
            for (first, last), number in ((ALLOWED, UNSURE), (SPOTTED, sound.keyword)):
                classes[_tick(ends + first) : _tick(ends + last)] = number
        elif len(sound.classes):
            ticks = np.arange(_tick(line.at), min(_tick(line.at + line.seconds), len(classes)))
            own = (start + ((ticks + 0.5) / TICKS_A_SECOND - line.at) * line.speed) * TICKS_A_SECOND
            classes[ticks] = sound.classes.take(own.astype(np.intp), mode="clip")

    def _pause(self) -> float:
        return self._log_uniform(self._settings.pause_ms) / 1000

    def _log_uniform(self, ends: tuple[float, float]) -> float:
        return float(ends[0] * (ends[1] / ends[0]) ** self._rng.random())


def _seconds(ticks: range) -> tuple[float, float]:
    return ticks.start / TICKS_A_SECOND, ticks.stop / TICKS_A_SECOND


def _within(sound: Sound, share: float) -> float:
    """The time by which so much of its word is said."""
    start, end = _seconds(sound.word)
    return start + share * (end - start)


def _tick(seconds: float) -> int:
    return max(0, round(seconds * TICKS_A_SECOND))
