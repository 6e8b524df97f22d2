"""Kaldi's tables, from a key to the rest of a line or to an object, and joining them to a corpus."""

import glob
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from nervpy import terminal
from nervpy.cumat import Matrix
from nervpy.data.paths import Resolver
from nervpy.data.speech_files import ark
from nervpy.data.utterance import Held, Stored, Unreadable
from nervpy.errors import NervpyError
from nervpy.files import is_gzipped, numbered_lines


def by_key[Entry](entries: Iterable[tuple[str, Entry, str]]) -> dict[str, Entry]:
    """From each key, its entry and its place in a file."""
    table: dict[str, Entry] = {}
    for key, entry, place in entries:
        if key in table:
            raise NervpyError(f"{place}: the key {key} comes twice")
        table[key] = entry
    return table


def read_table(path: Path, may_be_empty: bool = False) -> dict[str, str]:
    table: dict[str, str] = {}
    for number, line in numbered_lines(path):
        parts = line.split(None, 1)
        if parts[0] in table or (len(parts) == 1 and not may_be_empty):
            fault = "comes twice" if parts[0] in table else "has nothing after it"
            raise NervpyError(f"{path}, line {number}: the key {parts[0]} {fault}")
        table[parts[0]] = parts[1] if len(parts) > 1 else ""
    return table


def matching(pattern: Path) -> list[Path]:
    """The file itself, or those that fit it as a glob."""
    found = [pattern] if pattern.is_file() else sorted(map(Path, glob.glob(str(pattern))))  # noqa: PTH207
    if not found:
        raise NervpyError(f"{pattern}: no such file")
    return found


def read_objects(files: Iterable[Path], base: Path | None, hold: bool = False) -> dict[str, Stored]:
    """From scp lists and archives. They are read when needed, unless they are gzipped or small enough to `hold`."""
    return by_key(entry for file in files for entry in _objects(file, base, hold))


def _objects(path: Path, base: Path | None, hold: bool) -> Iterable[tuple[str, Stored, str]]:
    place = str(path)
    archive = ark.Archive(path)
    if path.suffix.lower() != ".scp":
        hold = hold or is_gzipped(path)
        return [
            (key, Held(_narrowed(value)) if hold else ark.Entry(archive, at), place)
            for key, at, value in archive.records(hold)
        ]
    resolve = Resolver(path, base)
    archive_named = cache(lambda name: ark.Archive(resolve(name)))

    def target(text: str) -> Stored:
        if text[-1] == "|":
            return Unreadable(f"{path}: its line is a command, and only those of wav.scp can be run; write an archive")
        name, offset, ranges = ark.parse_target(text)
        try:
            return ark.Entry(archive_named(name), offset or 0, ranges)
        except NervpyError as error:
            return Unreadable(str(error))

    return [(key, target(text), place) for key, text in read_table(path).items()]


def _narrowed(values: Matrix) -> Matrix:
    """Alignments are all kept in memory, and nearly always fit in 16 bits."""
    fits = values.dtype == np.int32 and values.size and 0 <= values.min() <= values.max() < 2**16
    return values.astype(np.uint16) if fits else values


def report_join(ours: Collection[str], here: object, theirs: Mapping[str, object], there: object) -> None:
    """Say how many keys each side lacks. No key in common is an error."""
    common = sum(key in theirs for key in ours)
    if not common:
        examples = f"{next(iter(ours), 'nothing')} and {next(iter(theirs), 'nothing')}"
        raise NervpyError(f"{here} and {there} have no key in common; they begin with {examples}")
    if common < max(len(ours), len(theirs)):
        terminal.say(f"{there} lacks {len(ours) - common} key(s) of {here}, which lacks {len(theirs) - common} of its")
