"""From any reader's recordings of single words to strings. Bad ones stay in the list, to be reported."""

from collections.abc import Sequence
from dataclasses import replace

from nervpy.data.join import JoinSettings, join
from nervpy.data.splits import field_of
from nervpy.data.utterance import Utterance


def as_strings(words: Sequence[Utterance], settings: JoinSettings, split: str) -> list[Utterance]:
    good = [word for word in words if not word.problem]
    return join(good, settings, split, getattr(settings, split)) + [word for word in words if word.problem]


def with_text(word: Utterance) -> Utterance:
    """Its label serves as its transcript, if it has none."""
    if word.problem or "text" in word.fields:
        return word
    return replace(word, fields={**word.fields, "text": field_of(word, "label")})
