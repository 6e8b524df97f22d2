"""From any reader's recordings of single words to strings or clips. Bad ones stay in the list, to be reported."""

from collections.abc import Sequence
from dataclasses import replace

from nervpy.data.join import JoinSettings, join
from nervpy.data.keywords import KeywordSettings, for_spotting
from nervpy.data.splits import field_of
from nervpy.data.utterance import Utterance


def as_strings(words: Sequence[Utterance], settings: JoinSettings, split: str) -> list[Utterance]:
    good = [word for word in words if not word.problem]
    return join(good, settings, split, getattr(settings, split)) + [word for word in words if word.problem]


def as_clips(words: Sequence[Utterance], settings: KeywordSettings, split: str) -> list[Utterance]:
    keywords = set(map(str, settings.words))
    checked = [_alone(word, keywords) for word in words]
    good = [word for word in checked if not word.problem]
    return for_spotting(good, settings, split) + [word for word in checked if word.problem]


def with_text(word: Utterance) -> Utterance:
    """Its label serves as its transcript, if it has none."""
    if word.problem or "text" in word.fields:
        return word
    return replace(word, fields={**word.fields, "text": field_of(word, "label")})


def _alone(word: Utterance, keywords: set[str]) -> Utterance:
    """A sentence with a keyword in it would count as one without."""
    text = str(word.fields.get("text", ""))
    is_sentence = text == word.fields.get("label") and text not in keywords
    if word.problem or not is_sentence or keywords.isdisjoint(text.split()):
        return word
    return replace(word, problem=f"has a keyword among other words, and no time for it: {text!r}")
