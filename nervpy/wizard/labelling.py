"""What a corpus's labels say that it is for. Where they leave a doubt, the user is asked."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from nervpy.advice import option
from nervpy.data.paths import files_like
from nervpy.data.spoken_text import normalized, read_lexicon
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, abridge

MOST_WORDS = 200
WORDS_FOR_SUBWORDS = 500_000  # some fifty hours, so that even the rarer subwords are heard often
MOST_RARE_WORDS = 0.05  # the share of words that come only once, which is about that of unknown ones in new speech
# A run of Thai, Lao, Tibetan, Burmese, Khmer, kana or Han letters that is longer than a word: these have no spaces.
UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uff9f\U00020000-\U0003ffff]{5,}")


def frame_classes(utterances: Sequence[Utterance]) -> tuple[bool, int | None]:
    """Whether the alignments are more than one label each, and the number of classes where they are numbered."""
    largest = -1
    has_changes = False
    for utterance in utterances:
        with suppress(NervpyError):
            if len(labels := utterance.stored["alignment"].read()):
                largest = largest if labels.dtype == object else max(largest, int(labels.max()))
                has_changes |= bool((labels != labels[0]).any())
    if largest >= 0:
        return True, max(largest + 1, 2)
    return has_changes, None


def label_or_transcript(utterances: Sequence[Utterance], are_folders: bool) -> str:
    """For utterances with a text. With `are_folders`, their labels are only the names of the folders that hold them."""
    texts = values(utterances, "text")
    labels = values(utterances, "label")
    if not are_classes(labels):
        return "transcript"
    are_words = are_classes(texts) and all(len(text.split()) == 1 and not UNSPACED.search(text) for text in set(texts))
    if labels == texts:
        return "label" if are_words else "transcript"
    if len(set(labels)) == len(set(texts)) == len(set(zip(labels, texts))):  # two names for each class
        return "label"
    if are_folders and not are_words:
        return "transcript"
    raise NervpyError(
        f"has both labels ({abridge(sorted(set(labels)), 3)}) and transcripts; "
        f"pass {option('task', 'classify')} or {option('task', 'transcribe')}"
    )


def values(utterances: Iterable[Utterance], field: str) -> list[str]:
    return [str(utterance.fields.get(field, "")).strip() for utterance in utterances]


def are_classes(labels: Sequence[str]) -> bool:
    return 2 <= len(set(labels)) <= len(labels) / 2


def require_classes(labels: Sequence[str]) -> None:
    if not are_classes(labels):
        found = f"{len(labels):,} recordings with {len(set(labels)):,} label(s), {abridge(sorted(set(labels)), 3)}"
        raise NervpyError(f"has {found}; to classify, it needs two or more classes with several recordings each")


def units_of(texts: Sequence[str]) -> str:
    """Words, if there are few and they recur. Otherwise new speech would be full of words that the model lacks."""
    words = Counter(word for text in texts for word in normalized(text).split())
    rare = sum(count == 1 for count in words.values())
    is_closed = len(words) <= MOST_WORDS and rare <= MOST_RARE_WORDS * words.total()
    if any(map(UNSPACED.search, words)):
        return "characters"
    return "words" if is_closed else "subwords" if words.total() >= WORDS_FOR_SUBWORDS else "characters"


def lexicon_for(corpus: Path, utterances: Sequence[Utterance]) -> Path | None:
    """A Sphinx corpus's pronouncing dictionary, if it has every word."""
    words = {word for text in values(utterances, "text") for word in normalized(text).split()}
    for file in files_like(corpus / "etc", "*.dic"):
        if (entries := read_lexicon(file)) and words <= {normalized(each.word) for each in entries}:
            return file if all(each.phones for each in entries) else None
    return None


def refuse_spellings(names: Iterable[str]) -> None:
    """Names that differ only in letter case, spacing or Unicode form would be classes of their own."""
    spellings: dict[str, str] = {}
    for name in sorted(set(names)):
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        if (first := spellings.setdefault(plain, name)) != name:
            raise NervpyError(
                f"has both {first!r} and {name!r}; are they one class? If so, spell them alike. "
                "If not, give them names that differ in more than letter case, spaces or Unicode form"
            )
