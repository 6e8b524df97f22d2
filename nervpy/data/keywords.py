"""Makes a corpus of single words into one for keyword spotting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Ge, Le

from nervpy.core import randomness
from nervpy.data.join import JoinedRecording
from nervpy.data.splits import field_of
from nervpy.data.utterance import Utterance
from nervpy.errors import unknown
from nervpy.validation import Fraction

SILENCE, UNKNOWN = "silence", "unknown"
SILENCE_MS = 1000
SILENCE_DB = (-80, -30)


@dataclass(frozen=True, kw_only=True)
class KeywordSettings:
    words: list[str | int]
    pad_ms: Annotated[int, Ge(0), Le(60_000)] = 400  # of quiet before and after each word, for noise to fill
    silence: Fraction = 0.1  # clips with no word, for each clip with one
    snr: float = 10.0  # in the long recording that scoring makes


def for_spotting(utterances: Sequence[Utterance], settings: KeywordSettings, split: str) -> list[Utterance]:
    """Other words become UNKNOWN, and clips of SILENCE are added."""
    keywords = set(map(str, settings.words))
    labels = [field_of(utterance, "label") for utterance in utterances]
    if split == "train" and labels and (missing := sorted(keywords - set(labels))):
        raise unknown("keyword", missing[0], labels)
    clips = [
        replace(
            utterance,
            fields={**utterance.fields, "label": label if label in keywords else UNKNOWN},
            audio=JoinedRecording((utterance.audio,), (settings.pad_ms,), settings.pad_ms),
        )
        for utterance, label in zip(utterances, labels)
        if utterance.audio
    ]
    decibels = randomness.generator(SILENCE, split).uniform(*SILENCE_DB, round(settings.silence * len(clips)))
    levels = 10 ** (decibels / 20)
    quiet = (JoinedRecording((), (), SILENCE_MS, level) for level in levels.tolist())
    return clips + [Utterance(f"{SILENCE} {split} {k}", {"label": SILENCE}, audio) for k, audio in enumerate(quiet)]
