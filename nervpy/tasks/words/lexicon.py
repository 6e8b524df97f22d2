"""How words are spelt in a model's units, as a tree that leads back to its root."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.tasks.words.grammar import UNKNOWN

ROOT, AFTER_WORD = 0, 1  # the states in which an utterance may end. The second awaits a space, where units have one
NO_WORD = -1


class Lexicon(NamedTuple):
    starts: Matrix  # each state's first arc
    arcs: Matrix  # a unit, the next state, and the word that it completes. They are sorted by unit within each state
    prospects: Matrix  # the best log probability of any word still ahead, so that half-spelt words compete fairly
    words: Matrix  # each word's number in the grammar


def any_units(classes: int) -> Lexicon:
    """Any unit may follow any other, and none is taken for a word."""
    return _sorted([(ROOT, unit, ROOT, NO_WORD) for unit in range(1, classes)], [0, 0], [UNKNOWN])


def from_spellings(
    spellings: Iterable[tuple[int, Sequence[int]]], words: Sequence[int], scores: Matrix, space: int | None
) -> Lexicon:
    """`spellings` has a word and its units, and `scores` are by the grammar's numbers, which `words` gives."""
    branches: dict[tuple[int, int], int] = {}
    ends, prospects = set[tuple[int, int, int, int]](), [0.0, 0.0]
    for word, (*start, last) in spellings:
        state, score = ROOT, float(scores[words[word]])
        for unit in start:
            if (state := branches.setdefault((state, unit), len(prospects))) == len(prospects):
                prospects.append(score)
            prospects[state] = max(prospects[state], score)
        ends.add((state, last, ROOT if space is None else AFTER_WORD, word))
    spaces = [] if space is None else [(state, space, ROOT, NO_WORD) for state in (ROOT, AFTER_WORD)]
    return _sorted([*ends, *spaces, *((*arc, state, NO_WORD) for arc, state in branches.items())], prospects, words)


def _sorted(arcs: list[tuple[int, int, int, int]], prospects: Sequence[float], words: Sequence[int]) -> Lexicon:
    table = np.array(sorted(arcs), np.int32).reshape(-1, 4)
    starts = table[:, 0].searchsorted(np.arange(len(prospects) + 1))
    return Lexicon(*map(np.ascontiguousarray, (starts, table[:, 1:], prospects, words), ("i4", "i4", "f4", "i4")))
