"""From one utterance's log scores, frames x classes with the blank at 0, to its units. Frames may come in pieces."""

import bisect
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.cumat.matrix import kernels
from nervpy.tasks.words.grammar import END, START, Grammar
from nervpy.tasks.words.lexicon import AFTER_WORD, NO_WORD, ROOT, Lexicon

BLANK = 0


class Token(NamedTuple):
    unit: int
    word: int  # of the lexicon, if this unit completes one
    first: int  # frame
    last: int
    peak: float  # its highest log score


class Hypothesis(NamedTuple):
    tokens: list[Token]
    acoustics: float = 0  # the log probability of all its alignments
    is_whole: bool = True  # whether an utterance may end so


class Greedy:
    """The likeliest class of each frame, with repeats merged and blanks dropped, as an export to C has it."""

    def __init__(self) -> None:
        self._tokens: list[Token] = []
        self._time = 0

    def push(self, frames: Matrix) -> None:
        best = frames.argmax(1)
        for k in np.flatnonzero(best != BLANK).tolist():
            unit, time, peak = int(best[k]), self._time + k, float(frames[k, best[k]])
            if self._tokens and (held := self._tokens[-1]).unit == unit and held.last == time - 1:
                self._tokens[-1] = held._replace(last=time, peak=max(held.peak, peak))
            else:
                self._tokens.append(Token(unit, NO_WORD, time, time, peak))
        self._time += len(frames)

    def best(self) -> Hypothesis:
        return Hypothesis(list(self._tokens))

    def latest(self, since: int) -> list[Token]:
        return self._tokens[bisect.bisect_left(self._tokens, since, key=lambda token: token.first) :]


class Weights(NamedTuple):
    lm_weight: float = 0.0
    word_bonus: float = 0.0
    needs_blanks: bool = True  # between two equal units, as in CTC
    unit_cost: float = 0.0  # for beginning one, where it could otherwise last a single frame for nothing


class BeamSearch:
    """The words whose alignments together, with the grammar's weighted score, are best among `beam` kept."""

    def __init__(self, beam: int, lexicon: Lexicon, grammar: Grammar, weights: Weights) -> None:
        self._kernel, self._weights = kernels("beam"), weights
        self._lexicon, self._grammar = tuple(lexicon), tuple(grammar)
        self._prefixes = np.zeros((beam, 4), np.int64)
        self._scores, self._nodes = np.zeros((beam, 3)), np.zeros((1, 6))
        self._prefixes[0] = 0, 1, ROOT, self._kernel.follow(self._grammar, 0, START)[1]
        self._scores[0] = 0, -np.inf, 0
        self._sizes, self._time = np.ones(2, np.int64), 0

    def push(self, frames: Matrix) -> None:
        frames, growth = np.ascontiguousarray(frames, np.float64), 2 * len(self._prefixes)
        while len(frames):
            while len(self._nodes) < self._sizes[1] + growth:
                self._nodes = np.concatenate([self._nodes, np.zeros((max(len(self._nodes), 4096), 6))])
            part, frames = np.split(frames, [(len(self._nodes) - self._sizes[1]) // growth])
            tables = (self._prefixes, self._scores, self._nodes), self._sizes, self._lexicon, self._grammar
            self._kernel.advance(part, self._time, *tables, tuple(self._weights))
            self._time += len(part)

    def best(self) -> Hypothesis:
        """If the utterance ends here. One that is whole comes before any that is not."""
        kernel, count = self._kernel, self._sizes[0]
        in_blank, in_unit, bonus = self._scores[:count].T
        acoustics, totals = np.logaddexp(in_blank, in_unit), np.full(count, -np.inf)
        for k, (_, _, spelling, context) in enumerate(self._prefixes[:count].tolist()):
            if spelling in (ROOT, AFTER_WORD) and (ending := kernel.follow(self._grammar, context, END)[0]) > -np.inf:
                totals[k] = acoustics[k] + bonus[k] + self._weights.lm_weight * ending
        chosen = int(totals.argmax())
        return Hypothesis(self._tokens(chosen, 0), float(acoustics[chosen]), bool(totals[chosen] > -np.inf))

    def latest(self, since: int) -> list[Token]:
        """The best prefix, from a frame on."""
        return self._tokens(0, since)

    def _tokens(self, prefix: int, since: int) -> list[Token]:
        tokens, node, following = [], int(self._prefixes[prefix, self._kernel.NODE]), self._time
        while node:
            parent, unit, word, first, last, peak = self._nodes[node].tolist()
            if first < since:
                break
            tokens.append(Token(int(unit), int(word), int(first), min(int(last), following - 1), peak))
            node, following = int(parent), int(first)
        return tokens[::-1]
