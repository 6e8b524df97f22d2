"""Labels with a start and an end: Audacity's label files, and RTTM."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from nervpy.errors import NervpyError
from nervpy.files import read_text

SPEECH = "speech"
# A line that begins with a start and an end: Audacity's, the same with spaces, or TIMIT's in samples.
TIMED_LINE = re.compile(r'"?[\d.,]+"?\t"?[\d.,]+"?(\t|$)|[\d.,]+ +\d+[.,]\d{3,}\b|\d+[.,]\d+ +\d+[.,]\d+\b|0 \d{4,} \D')


class Timed(NamedTuple):
    """In seconds."""

    start: float
    end: float
    label: str


def has_times(text: str) -> bool:
    """Whether it holds timed labels, and so is no transcript."""
    return bool(TIMED_LINE.match(text.lstrip().partition("\n")[0]))


def read_audacity(file: Path) -> dict[int, Timed]:
    """By line: a start, an end and perhaps a label on each."""
    labels = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if not line.strip() or line.startswith("\\"):  # Audacity's line for a range of frequencies
            continue
        try:
            start, end, *words = line.replace('"', "").split()
            labels[number] = _checked(float(start.replace(",", ".")), float(end.replace(",", ".")), " ".join(words))
        except ValueError:
            expected = "a start, a later end and a label"
            raise NervpyError(f"{file}, line {number}: expected {expected}, not {line!r}") from None
    return labels


def read_rttm(file: Path) -> dict[str, list[Timed]]:
    """By recording. Whoever speaks, it is SPEECH."""
    turns: dict[str, list[Timed]] = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if line.split()[:1] != ["SPEAKER"]:
            continue
        try:
            _, recording, _, start, duration, *_ = line.split()
            turns.setdefault(recording, []).append(_checked(float(start), float(start) + float(duration), SPEECH))
        except ValueError:
            expected = "SPEAKER, a recording, a channel, a start and a duration"
            raise NervpyError(f"{file}, line {number}: expected {expected}, not {line!r}") from None
    return turns


def _checked(start: float, end: float, label: str) -> Timed:
    if not 0 <= start <= end < math.inf:
        raise ValueError
    return Timed(start, end, label)
