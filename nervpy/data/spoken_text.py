"""Text as it is spoken: the normal form of transcripts, and pronouncing dictionaries."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from nervpy.errors import NervpyError
from nervpy.files import numbered_lines

TAG = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")
VARIANT = re.compile(r"(?<=\S)\(\d+\)$")


class Entry(NamedTuple):
    word: str
    phones: tuple[str, ...]  # none in a plain list of words
    line: int


def normalized(text: str) -> str:
    """NFKC in lower case, with spaces for punctuation. What stays: o'clock, 3.5, <unk> and [noise]."""
    words = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'").split()
    return " ".join(" ".join(k if k.isalnum() or TAG.fullmatch(k) else _unpunctuated(k) for k in words).split())


def _unpunctuated(word: str) -> str:
    def stays(before: str, mark: str, after: str) -> bool:
        if mark == "'":
            return before.isalnum() and after.isalnum()
        return unicodedata.category(mark)[0] != "P" or (before.isdigit() and after.isdigit())

    visible = "".join(mark for mark in word if unicodedata.category(mark) != "Cf")
    return "".join(k[1] if stays(*k) else " " for k in zip(f" {visible}", visible, f"{visible[1:]} "))


def read_lexicon(path: Path) -> list[Entry]:
    """A word on each line, then perhaps its phones, as Sphinx, CMUdict and Kaldi have them."""
    entries = []
    for number, line in numbered_lines(path):
        if not line.startswith((";;;", "# ")):
            word, *phones = line.partition(" #")[0].split()
            entries.append(Entry(VARIANT.sub("", word), tuple(phones), number))
    if not entries:
        raise NervpyError(f"{path}: lists no word")
    return entries
