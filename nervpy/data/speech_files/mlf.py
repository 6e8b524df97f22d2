"""HTK's master label files."""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, located
from nervpy.files import numbered_lines

MAX_FRAMES = 1 << 26
TIME = re.compile(r"[0-9]{1,18}")
QUOTED = "|".join(rf"{mark}(?:\\.|[^{mark}\\])+{mark}" for mark in "\"'")
WORD = re.compile(rf"(?:{QUOTED})(?!\S)|(?:\\.|\S)+")
HAS_MARKS = re.compile(r"""["'\\]""")
ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
ESCAPED_LETTERS = re.compile(r"(?:\\3[0-7]{2}(?:\\2[0-7]{2})+)+")  # UTF-8 in octal, unlike a Windows path


class Labels(NamedTuple):
    place: str
    names: list[str]  # of the first level
    words: list[str]  # of the last level, which may be the first
    times: Matrix | None  # each label's start and end, in 100 ns

    def repeats(self, period: int) -> Matrix:
        """How many frames each label has."""
        if self.times is None:
            raise NervpyError(f"{self.place}: its labels have no times, so they can be a transcript but no alignment")
        starts, ends = ((2 * self.times + period) // (2 * period)).T
        before = np.append(0, ends[:-1])
        for k in np.flatnonzero((starts != before) | (ends < starts))[:1]:
            fault = "leaves a gap" if starts[k] > before[k] else "overlaps the one before, or ends before it starts"
            raise NervpyError(f"{self.place}: its label {self.names[k]} at {self.times[k, 0]} {fault}")
        if ends[-1] > MAX_FRAMES:
            raise NervpyError(f"{self.place}: its labels cover {ends[-1]} frames, and the limit is {MAX_FRAMES}")
        return np.asarray(ends - starts)


def read(path: Path, as_written: bool = False) -> Iterator[tuple[str, Labels]]:
    """Each utterance's name, without its quotes, and its labels. HTK's quotes and escapes in them are undone."""
    lines = iter(numbered_lines(path))
    if next(lines, (0, ""))[1] != "#!MLF!#":
        raise NervpyError(f"{path}, line 1: an MLF begins with #!MLF!#")
    for number, line in lines:
        if line == "#!MLF!#":  # files that were joined
            continue
        place = f"{path}, line {number}"
        rows: list[list[str]] = []
        if not (name := re.fullmatch(r'"([^"]+)"', line)):
            cause = "redirects with -> and => are not read" if re.search("[-=]>", line) else "expected a quoted name"
            raise NervpyError(f"{place}: {cause}: {line[:80]!r}")
        for inner, text in lines:
            if text == ".":
                break
            if text == "///":
                raise NervpyError(f"{path}, line {inner}: alternatives with /// are not read; keep the best one")
            if re.fullmatch(r'".*\.(lab|rec)"', text):
                raise NervpyError(f"{path}, line {inner}: the labels of {name[1]} do not end with a line '.'")
            rows.append(text.split() if as_written or not HAS_MARKS.search(text) else WORD.findall(text))
        else:
            raise NervpyError(f"{place}: is cut off: the labels of {name[1]} do not end with a line '.'")
        with located(place):
            key = name[1] if as_written else ESCAPED_LETTERS.sub(lambda letters: _plain(letters[0]), name[1])
        yield key, _labels(place, rows, as_written)


def lines(utterances: Iterable[tuple[str, Iterable[tuple[str, float, float]]]]) -> Iterator[str]:
    """A file, from each utterance's name and its labels, each with its start and end in seconds."""
    yield "#!MLF!#\n"
    for key, labels in utterances:
        if re.search(r'["\n]', key):
            raise NervpyError(f"{key!r}: a name in an MLF cannot hold a quotation mark or a line break")
        yield f'"{key}.lab"\n'
        for name, start, end in labels:
            yield " ".join([str(round(start * 1e7)), str(round(end * 1e7)), HAS_MARKS.sub(r"\\\g<0>", name)]) + "\n"
        yield ".\n"


@lru_cache(1 << 16)
def _plain(word: str) -> str:
    """HTK quotes a word that begins with a quote, and writes each byte beyond ASCII in octal."""
    inner = word[1:-1] if re.fullmatch(QUOTED, word) else word
    content = ESCAPE.sub(lambda escape: escape[2] or bytes([int(escape[1], 8)]), inner.encode())
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise NervpyError(f"the escapes in {word} are not UTF-8; write the labels again as UTF-8") from None


def _labels(place: str, rows: list[list[str]], as_written: bool) -> Labels:
    timed = [len(row) > 2 and bool(TIME.fullmatch(row[0]) and TIME.fullmatch(row[1])) for row in rows]
    if any(timed) != all(timed) and rows:
        raise NervpyError(
            f"{place}: some of its labels have a start and an end, and {' '.join(rows[timed.index(False)])!r} has not"
        )
    times = np.array([row[:2] for row in rows], np.int64) if any(timed) else None
    levels = [_without_scores(row[2 * any(timed) :]) for row in rows]
    if not as_written:
        with located(place):
            levels = [list(map(_plain, level)) for level in levels]
    depth = max(map(len, levels), default=0)
    words = [level[-1] for level in levels if len(level) == depth and level[-1] not in ("<s>", "</s>")]
    return Labels(place, [level[0] for level in levels], words, times)


def _without_scores(fields: list[str]) -> list[str]:
    """A number after a label is its score."""
    labels: list[str] = []
    may_be_score = False
    for field in fields:
        if may_be_score := not (may_be_score and re.fullmatch(r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?", field)):
            labels.append(sys.intern(field))
    return labels
