"""A split's recordings end to end in a mapped file, so that any stretch of hours of them can be had at once."""

import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.long_scenes import marks
from nervpy.data.long_scenes.marks import TICKS_A_SECOND
from nervpy.data.long_scenes.sources import NOISE, OTHER, VOICE, ShareOfFile
from nervpy.data.timed_labels import SPEECH, Timed
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError
from nervpy.files import accessing

FULL_SCALE = 32767
ENOUGH_SECONDS = 1200  # a folder with more is drawn from no more often, since variety counts for more than length
LONGEST_WORD = 1.6  # times the median
LATE_SECONDS = 0.75  # that a label may reach past its recording


class Sound(NamedTuple):
    samples: Matrix  # int16, with the peak at full scale
    gain: float  # to an RMS of 1: of its loud part, or all of a noise
    classes: Matrix  # of a voice, at each tick
    word: range  # in ticks
    own_gain: float  # back to the level that it was recorded at
    keyword: int = 1  # the class of its word
    utterance: Utterance = Utterance("generated")


class Shelf:
    """The sounds of one role. A folder is drawn by its length up to a limit, and a sound in it by its own."""

    def __init__(self, sounds: list[Sound], folders: list[str], rate: int, by_length: bool = True) -> None:
        self.sounds, self.seconds = sounds, np.array([len(each.samples) / rate for each in sounds])
        weights = self.seconds if by_length else np.ones(len(sounds))
        numbers = np.unique(folders, return_inverse=True)[1].astype(np.intp)
        totals = np.bincount(numbers, weights)[numbers]
        self._edges = np.cumsum(weights / totals * np.minimum(totals, ENOUGH_SECONDS))

    def __len__(self) -> int:
        return len(self.sounds)

    def draw(self, rng: np.random.Generator) -> Sound:
        return self.sounds[int(self._edges.searchsorted(rng.random() * self._edges[-1]))]


class Pool:
    def __init__(
        self,
        utterances: Sequence[Utterance],
        samples_of: Callable[[Utterance], Matrix],
        rate: int,
        classes: Sequence[str],
        is_word: bool,
    ) -> None:
        self.rate = rate
        with accessing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
            powers, peaks, sizes = [], [], []
            for samples in map(samples_of, utterances):
                peaks.append(peak := float(np.abs(samples).max()) or 1)
                file.write(np.rint(samples * np.float32(FULL_SCALE / peak)).astype(np.int16).tobytes())
                powers.append(marks.powers(samples, rate))
                sizes.append(len(samples))
            file.flush()
            pieces = np.split(np.asarray(np.memmap(file, np.int16, "r")), np.cumsum(sizes)[:-1])
        roles = [each.fields["role"] for each in utterances]
        spoken = [len(marks.word(power)) for power, role in zip(powers, roles) if role == VOICE and is_word]
        longest = LONGEST_WORD * float(np.median(spoken or [0]))
        shelves: dict[str, tuple[list[Sound], list[str]]] = {}
        for utterance, role, samples, power, peak in zip(utterances, roles, pieces, powers, peaks):
            level = float(np.sqrt(power.mean())) if role == NOISE else marks.loud_level(power)
            is_marked = role == VOICE and not is_word
            found = _classes(utterance, power, classes) if is_marked else np.zeros(0, np.int16)
            word = marks.word(power, longest) if role == VOICE and is_word else range(0)
            sounds, folders = shelves.setdefault(role, ([], []))
            if level:  # digital silence has nothing to teach
                keyword = _class_of(utterance.fields.get("keyword"), classes)
                own_gain = peak / FULL_SCALE
                sounds.append(Sound(samples, own_gain / level, found, word, own_gain, keyword, utterance))
                folders.append(utterance.fields["folder"])
        self.voices, self.others, self.noises = (
            Shelf(*shelves.get(role, ([], [])), rate, by_length=not (is_word and role == VOICE))
            for role in (VOICE, OTHER, NOISE)
        )


def _classes(utterance: Utterance, power: Matrix, classes: Sequence[str]) -> Matrix:
    labels: Sequence[Timed] | None = utterance.fields.get("timed")
    if labels is None:
        return np.asarray(marks.speech(power) * _class_of(SPEECH, classes), np.int16)
    first, last = utterance.audio.share if isinstance(utterance.audio, ShareOfFile) else (0.0, 1.0)
    seconds = len(power) / TICKS_A_SECOND / (last - first)
    ticks, skipped = np.zeros(len(power), np.int16), first * seconds
    for start, end, label in labels:
        end = seconds if math.isinf(end) else end
        if end > seconds + LATE_SECONDS:
            raise NervpyError(f"{utterance.key}: a label ends at {end:g} s, and the recording at {seconds:.4g} s")
        span = slice(*(max(0, round((time - skipped) * TICKS_A_SECOND)) for time in (start, end)))
        ticks[span] = _class_of(label, classes)
    return ticks


def _class_of(label: str | None, classes: Sequence[str]) -> int:
    return classes.index(label) if label in classes else 1
