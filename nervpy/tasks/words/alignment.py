"""The likeliest path of known words through the frames, by Viterbi's algorithm."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.tasks.words.lexicon import NO_WORD
from nervpy.tasks.words.search import BLANK, Token

MOST_CELLS = 1 << 30  # frames times states, at a byte each


class _Chain:
    """States, each with its unit and those that may come before it. State 0 is the blank at the start."""

    def __init__(self, needs_blanks: bool) -> None:
        self._needs_blanks = needs_blanks
        self.units, self.words, self.sources = [BLANK], [NO_WORD], [[0]]

    def add(self, unit: int, after: list[int], word: int = NO_WORD) -> int:
        before = [k for k in after if not (self._needs_blanks and self.units[k] == unit)]
        self.sources.append([len(self.units), *before])
        self.units.append(unit)
        self.words.append(word)
        return len(self.units) - 1

    def spell(self, units: Sequence[int], after: list[int], word: int) -> int:
        for unit in units[:-1]:
            after = [self.add(unit, after)]
            after += [self.add(BLANK, after)] if self._needs_blanks else []
        return self.add(units[-1], after, word)


def aligned(
    scores: Matrix, spellings: Sequence[Sequence[Sequence[int]]], space: int | None, needs_blanks: bool
) -> list[list[Token]]:
    """Each word's units, in whichever of its spellings fits best."""
    chain, ends = _Chain(needs_blanks), [0]
    for number, choices in enumerate(spellings):
        if number and space is not None:
            ends = [chain.add(space, ends)]
            ends.append(chain.add(BLANK, ends))
        ends = [chain.spell(units, ends, number) for units in choices]
        ends.append(chain.add(BLANK, ends))
    words, time = [list[Token]()], 0
    for state, run in itertools.groupby(_path(scores, chain, ends)):
        first, time, unit = time, time + len(list(run)), chain.units[state]
        if unit not in (BLANK, space):
            words[-1].append(Token(unit, chain.words[state], first, time - 1, float(scores[first:time, unit].max())))
        if chain.words[state] != NO_WORD:
            words.append([])
    return words[:-1]


def _path(scores: Matrix, chain: _Chain, ends: list[int]) -> list[int]:
    states, widest = len(chain.units), max(map(len, chain.sources))
    if len(scores) * states > MOST_CELLS:
        raise NervpyError("is too long to align in one piece; cut it into parts of up to twenty minutes")
    sources = np.array([each + each[:1] * (widest - len(each)) for each in chain.sources])
    choices, units = np.empty((len(scores), states), np.min_scalar_type(widest)), np.array(chain.units)
    best = np.where(np.arange(states) == 0, 0, -math.inf)
    for frame, chosen in zip(scores, choices):
        chosen[:] = (ways := best[sources]).argmax(1)
        best = ways.max(1) + frame[units]
    if best[state := ends[int(best[ends].argmax())]] == -math.inf:
        raise NervpyError(f"has {len(scores)} frames, which are too few for its transcript")
    path = []
    for chosen in choices[::-1]:
        path.append(state)
        state = int(sources[state, chosen[state]])
    return path[::-1]
