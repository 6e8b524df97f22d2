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
    snr: float = 10.0  # in the long recording that scoring makes
    # For clips.
    pad_ms: Annotated[int, Ge(0), Le(60_000)] = 400  # of quiet before and after each word, for noise to fill
    silence: Fraction = 0.1  # clips with no word, for each clip with one


def named_for_spotting(utterances: Sequence[Utterance], settings: KeywordSettings, split: str) -> list[Utterance]:
    """Other words become UNKNOWN. Bad recordings stay in the list, to be reported."""
    keywords = set(map(str, settings.words))
    checked = [_alone(each, keywords) for each in utterances]
    labels = {each: field_of(each, "label") for each in checked if not each.problem}
    if split == "train" and labels and (missing := sorted(keywords - set(labels.values()))):
        raise unknown("keyword", missing[0], labels.values())
    return [
        each if each.problem or labels[each] in keywords else replace(each, fields={**each.fields, "label": UNKNOWN})
        for each in checked
    ]


def as_clips(utterances: Sequence[Utterance], settings: KeywordSettings, split: str) -> list[Utterance]:
    """For a recipe without long scenes: each word between two pads, and clips of SILENCE."""
    words = named_for_spotting(utterances, settings, split)
    clips = [
        replace(word, audio=JoinedRecording((word.audio,), (settings.pad_ms,), settings.pad_ms))
        for word in words
        if word.audio and not word.problem
    ]
    decibels = randomness.generator(SILENCE, split).uniform(*SILENCE_DB, round(settings.silence * len(clips)))
    levels = 10 ** (decibels / 20)
    quiet = (JoinedRecording((), (), SILENCE_MS, level) for level in levels.tolist())
    clips += [Utterance(f"{SILENCE} {split} {k}", {"label": SILENCE}, audio) for k, audio in enumerate(quiet)]
    return clips + [word for word in words if word.problem]


def _alone(word: Utterance, keywords: set[str]) -> Utterance:
    """A sentence with a keyword in it would count as one without."""
    text = str(word.fields.get("text", ""))
    is_sentence = text == word.fields.get("label") and text not in keywords
    if word.problem or not is_sentence or keywords.isdisjoint(text.split()):
        return word
    return replace(word, problem=f"has a keyword among other words, and no time for it: {text!r}")
