"""Strings of words, made by joining recordings of single words as audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt, Le

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.recordings import Conformed, Recording
from nervpy.data.splits import field_of
from nervpy.data.utterance import Utterance
from nervpy.errors import located
from nervpy.validation import Milliseconds, SettingError, check_range

Words = Annotated[int, Gt(0), Le(1000)]
Strings = Annotated[int, Gt(0), Le(1_000_000)]
MAX_WORDS = 20_000_000
GAP_LEVEL = 1 / 32768  # one step of 16-bit audio: no recording has exact silence


@dataclass(frozen=True, kw_only=True)
class JoinSettings:
    words: tuple[Words, Words] = (3, 7)
    gap_ms: tuple[Milliseconds, Milliseconds] = (20.0, 150.0)
    by: str = "speaker"  # a string's recordings agree in this field
    train: Strings = 3000  # strings in each set
    valid: Strings = 300
    test: Strings = 300

    def __post_init__(self) -> None:
        check_range("words", self.words)
        check_range("gap_ms", self.gap_ms)
        if (self.train + self.valid + self.test) * self.words[1] > MAX_WORDS:
            raise SettingError("words", f"the strings could have more than the limit of {MAX_WORDS:,} words in all")


@dataclass(frozen=True, eq=False)
class JoinedRecording(Recording):
    parts: tuple[Recording, ...]
    gaps_ms: tuple[int, ...]  # after each part
    lead_ms: int = 0  # of gap before the first
    gap_level: float = GAP_LEVEL

    @property
    def name(self) -> str:
        parts = " ".join(f"{part.name} +{gap}ms" for part, gap in zip(self.parts, self.gaps_ms))
        return f"{self.lead_ms}ms at {self.gap_level} {parts}"

    def native_rate(self) -> int | None:
        return self.parts[0].native_rate() if self.parts else None

    def stamp(self) -> str:
        return " ".join(part.stamp() for part in self.parts)

    def load(self, form: AudioFormat) -> Conformed:
        rng = randomness.generator(*self.gaps_ms)

        def gap(ms: int) -> Matrix:
            return rng.standard_normal(ms * form.sample_rate // 1000, np.float32) * np.float32(self.gap_level)

        pieces = [gap(self.lead_ms)]
        parts = [part.load(form) for part in self.parts]
        for part, ms in zip(parts, self.gaps_ms):
            pieces += [part.samples, gap(ms)]
        return Conformed(np.concatenate(pieces), min((part.own_rate for part in parts), default=form.sample_rate))


def join(utterances: Sequence[Utterance], settings: JoinSettings, split: str, count: int) -> list[Utterance]:
    """`count` strings from one split's recordings. They do not depend on the run's seed."""
    groups: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        with located("data.join.by groups the words of a string; change it, or remove [data.join]"):
            groups.setdefault(field_of(utterance, settings.by), []).append(utterance)
    rng = randomness.generator("join", split)
    names = sorted(groups)
    strings = []
    for number in range(count if names else 0):
        name = names[number % len(names)]
        size = rng.integers(settings.words[0], settings.words[1] + 1)
        parts = [groups[name][k] for k in rng.integers(len(groups[name]), size=size)]
        gaps = tuple(round(gap) for gap in rng.uniform(*settings.gap_ms, size))
        audio = JoinedRecording(tuple(part.audio for part in parts if part.audio), gaps)
        text = " ".join(field_of(part, "text" if "text" in part.fields else "label") for part in parts)
        key, stable_key = "+".join(part.key for part in parts), "+".join(part.stable_key for part in parts)
        strings.append(Utterance(key, {settings.by: name, "text": text}, audio, short_key=stable_key))
    return strings
