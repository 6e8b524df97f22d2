"""Reads an n-gram language model in the ARPA format, which may be gzipped."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nervpy.errors import NervpyError
from nervpy.files import numbered_lines
from nervpy.tasks.words.grammar import MARKS, START, Grammar, MissingContext, NGrams, from_ngrams

type Lines = list[tuple[int, str]]


def read_arpa(path: Path) -> tuple[list[str], Grammar]:
    """The vocabulary and the grammar. A mark that the file lacks is as likely as its rarest word."""
    sections = list(_sections(path))
    numbers = {mark: k for k, mark in enumerate(MARKS)}
    for _, line in sections[0]:
        for word in line.split()[1:2]:
            if word.lower() in MARKS:
                numbers[word] = MARKS.index(word.lower())
            numbers.setdefault(word, len(numbers))
    vocabulary = [""] * (max(numbers.values()) + 1)
    for word, number in reversed(numbers.items()):
        vocabulary[number] = word
    given, *longer = (_parsed(path, lines, order, numbers) for order, lines in enumerate(sections, 1))
    rarest = given.scores[given.words[:, 0] != START].min(initial=0)
    unigrams = NGrams(np.arange(size := len(vocabulary))[:, None], np.full(size, rarest), np.zeros(size))
    unigrams.scores[given.words[:, 0]], unigrams.backoffs[given.words[:, 0]] = given.scores, given.backoffs
    try:
        return vocabulary, from_ngrams([unigrams, *longer])
    except MissingContext as error:
        order, row = error.args
        place = f"{path}, line {sections[order - 1][row][0]}"
        raise NervpyError(f"{place}: its first {order - 1} words are not among the {order - 1}-grams") from None


def _sections(path: Path) -> Iterator[Lines]:
    """The lines of each order."""
    lines = numbered_lines(path)
    at = next((k + 1 for k, (_, line) in enumerate(lines) if line == "\\data\\"), None)
    if at is None:
        raise NervpyError(f"{path}: has no line \\data\\, so it is no ARPA file; plain text must be named .txt")
    counts = []
    while at < len(lines) and (stated := re.fullmatch(r"ngram\s+\d+\s*=\s*(\d{1,12})", lines[at][1])):
        counts.append(int(stated[1]))
        at += 1
    heads = [k for k in range(at, len(lines)) if lines[k][1][0] == "\\"]
    if not heads or lines[heads[-1]][1] != "\\end\\":
        raise NervpyError(f"{path}, line {lines[-1][0]}: the file ends without \\end\\, so it may be cut off")
    wanted = [*(f"\\{order}-grams:" for order in range(1, max(len(counts), 1) + 1)), "\\end\\"]
    for place, head in zip([at, *heads[1:]], wanted):
        if lines[place][1] != head or not counts:
            expected = head if counts else "ngram 1=COUNT"
            raise NervpyError(f"{path}, line {lines[place][0]}: expected {expected}, not {lines[place][1][:40]!r}")
    for top, end, count in zip(heads, heads[1:], counts):
        if end - top - 1 != count:
            raise NervpyError(f"{path}, line {lines[top][0]}: has {end - top - 1} n-grams, but \\data\\ says {count}")
        yield lines[top + 1 : end]


def _parsed(path: Path, lines: Lines, order: int, numbers: dict[str, int]) -> NGrams:
    words, values = list[int](), list[float]()
    for number, line in lines:
        fields = line.split()
        try:
            score, backoff = float(fields[0]), float(fields[-1]) if len(fields) == order + 2 else 0.0
            if not (order < len(fields) <= order + 2 and score <= 0 and backoff < math.inf):
                raise ValueError
            words += map(numbers.__getitem__, fields[1 : order + 1])
        except ValueError:
            expected = f"a log probability, {order} word(s) and perhaps a back-off weight"
            raise NervpyError(f"{path}, line {number}: expected {expected}, not {line[:60]!r}") from None
        except KeyError as error:
            raise NervpyError(f"{path}, line {number}: {error} is not among the 1-grams") from None
        values += score, backoff
    scores, backoffs = math.log(10) * np.array(values).reshape(-1, 2).T.clip(min=-99)
    return NGrams(np.array(words, np.int64).reshape(-1, order), scores, backoffs)
