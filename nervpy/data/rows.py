"""Manifests as rows: JSON Lines, JSON, and CSV as spreadsheets save it."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from nervpy.data.cells import from_cell
from nervpy.errors import NervpyError, abridge
from nervpy.files import read_listing

DELIMITERS = ",;\t|"
TITLE_LINES = 50  # the header is sought among the first so many
type Row = dict[str, Any]


def folded(name: str) -> str:
    """A column's name without regard to case, spaces or punctuation."""
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


def cell_text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def read_rows(path: Path, landmarks: Collection[str] = ()) -> list[tuple[str, Row]]:
    """Each row's place, and its values by folded column name. A CSV header is the first line with a landmark."""
    text = read_listing(path)
    rows = (
        _json(path, text)
        if text.lstrip()[:1] in ("{", "[") or path.suffix.lower() == ".jsonl"
        else _csv(path, text, landmarks)
    )
    if not (found := list(rows)):
        raise NervpyError(f"{path}: lists no utterance")
    return found


def _json(path: Path, text: str) -> Iterator[tuple[str, Row]]:
    """One object a line, a list of objects, or SpeechBrain's object of objects by key."""
    decoder = json.JSONDecoder()
    space = re.compile(r"\s*")
    at = 0
    line = 1
    while (start := space.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise NervpyError(f"{path}, line {line}: is cut off, or is not JSON: {error}") from None
        if isinstance(value, dict) and value and all(isinstance(each, dict) for each in value.values()):
            value = [{"id": key} | each for key, each in value.items()]
        for k, row in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"{path}, item {k}" if isinstance(value, list) else f"{path}, line {line}"
            if not isinstance(row, dict):
                raise NervpyError(f"{place}: expected an object, not {str(row)[:40]}")
            yield place, dict(zip(_names(place, list(row)), row.values()))
        line += text.count("\n", start, at)


def _csv(path: Path, text: str, landmarks: Collection[str]) -> Iterator[tuple[str, Row]]:
    lines = io.StringIO(text).readlines()
    skipped, delimiter = _find_header(path, lines, landmarks)
    # Quotes in a tab-separated file may be plain text, as in Common Voice, unless a spreadsheet wrote them.
    is_plain = delimiter == "\t" and not all(
        re.fullmatch(r'"([^"]|"")*"\s*', k) for k in re.findall(r'(?:^|\t)("[^\t\n]*)', text, re.M)
    )
    quoting: Any = csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL
    reader = csv.reader(
        lines[skipped:], delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=delimiter != "\t"
    )
    try:
        header = _names(f"{path}, line {skipped + 1}", next(reader))
        width = len(header) - next(k for k, name in enumerate(reversed(header)) if name)
        for cells in ([cell.strip() for cell in row] for row in reader):
            place = f"{path}, line {skipped + reader.line_num}"
            if not any(cells) or list(map(folded, cells)) == header:  # files that were joined repeat it
                continue
            if len(cells) < width or any(cells[width:]):
                advice = f"it is cut off, or a value with {delimiter!r} in it needs quotes"
                raise NervpyError(f"{place}: has {len(cells)} values for {width} columns; {advice}")
            yield place, {name: from_cell(cell) for name, cell in zip(header, cells) if name}
    except csv.Error as error:
        raise NervpyError(f"{path}, line {skipped + reader.line_num}: is cut off, or is not CSV: {error}") from None


def _find_header(path: Path, lines: list[str], landmarks: Collection[str]) -> tuple[int, str]:
    for number, line in enumerate(lines[:TITLE_LINES]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            if any(folded(cell) in landmarks for cell in line.split(delimiter)):
                return number, delimiter
    advice = 'give the one with the audio files such a name, or name it as in columns = { audio = "NAME" } under [data]'
    raise NervpyError(f"{path}: found no header with a column such as {abridge(landmarks, 4)}; {advice}")


def _names(place: str, given: list[str]) -> list[str]:
    names = list(map(folded, given))
    for name in names:
        if name and names.count(name) > 1:
            raise NervpyError(f"{place}: two columns are named {name}")
    return names
