"""Which words may follow which, as an automaton that backs off to shorter contexts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix

START, END, UNKNOWN = range(3)
MARKS = ("<s>", "</s>", "<unk>")  # every vocabulary begins with these


class NGrams(NamedTuple):
    """Those of one order, with natural logarithms."""

    words: Matrix  # a row of numbers for each
    scores: Matrix
    backoffs: Matrix


class MissingContext(Exception):
    """Its arguments are the order and the row of an n-gram whose beginning is not in the model."""


class Grammar(NamedTuple):
    starts: Matrix  # each context's first arc
    arcs: Matrix  # a word and the context after it, sorted by word within each context
    scores: Matrix  # each arc's log probability
    shorter: Matrix  # the context that each backs off to, or -1
    backoffs: Matrix

    @staticmethod
    def of_arcs(sources: Matrix, arcs: Matrix, scores: Matrix, shorter: Matrix, backoffs: Matrix) -> "Grammar":
        order = np.lexsort((arcs[:, 0], sources))
        starts = sources[order].searchsorted(np.arange(len(shorter) + 1))
        parts = starts, arcs[order], scores[order], shorter, backoffs
        return Grammar(*map(np.ascontiguousarray, parts, ("i4", "i4", "f4", "i4", "f4")))

    def is_sound(self) -> bool:
        """Whether every number leads somewhere, and backing off comes to an end."""
        count = len(self.shorter)
        shapes = [(count + 1,), (len(self.scores), 2), (len(self.scores),), (count,), (count,)]
        if [table.shape for table in self] != shapes or not self.arcs.size:
            return False
        in_order = (np.diff(self.starts, prepend=0, append=len(self.arcs)) >= 0).all()
        leads_on = self.arcs.min() >= 0 and self.arcs[:, 1].max() < count
        return bool(in_order and leads_on and (self.shorter < np.arange(count)).all())

    def first_scores(self, words: int) -> Matrix:
        """Each word's log probability with no context, or 0 where there is none."""
        scores, end = np.zeros(words, np.float32), self.starts[1]
        scores[self.arcs[:end, 0]] = self.scores[:end]
        return scores


def any_words() -> Grammar:
    """All words are UNKNOWN to it, and cost nothing."""
    return from_ngrams([NGrams(np.arange(len(MARKS))[:, None], np.zeros(len(MARKS)), np.zeros(len(MARKS)))])


def from_phrases(phrases: Sequence[Sequence[int]]) -> Grammar:
    contexts: dict[tuple[int, int], int] = {}
    for phrase in phrases:
        context = 0
        for word in (START, *phrase, END):
            context = contexts.setdefault((context, word), len(contexts) + 1)
    table, count = np.array([(*arc, target) for arc, target in contexts.items()]), len(contexts) + 1
    return Grammar.of_arcs(table[:, 0], table[:, 1:], np.zeros(len(table)), np.full(count, -1), np.zeros(count))


def from_ngrams(orders: Sequence[NGrams]) -> Grammar:
    """Context 0 is the empty one, and the n-grams follow in order. The unigrams are numbered as their words are."""
    size = len(orders[0].words)
    keys, numbers = np.zeros(0, np.int64), np.zeros(0, np.int64)  # sorted: context * size + word, and what that makes

    def find(rows: Matrix) -> Matrix:
        """Each row's number, or -1."""
        found = np.zeros(len(rows), np.int64)
        for column in rows.T:
            places = keys.searchsorted(wanted := found * size + column).clip(max=len(keys) - 1)
            found = np.where(keys[places] == wanted, numbers[places], -1)
        return found

    sources, targets, shorter = [], [], [np.array([-1])]
    for order, (words, _, _) in enumerate(orders, 1):
        sources.append(find(words[:, :-1]))
        if (sources[-1] < 0).any():
            raise MissingContext(order, int(sources[-1].argmin()))
        longest_end = np.full(len(words), -1)
        for first in range(1, order + 1):
            longest_end[longest_end < 0] = find(words[longest_end < 0, first:])
        if order == len(orders):
            targets.append(longest_end)
            break
        own = sources[-1] * size + words[:, -1]
        targets.append(len(keys) + 1 + np.arange(len(own)))
        shorter.append(longest_end)
        keys, numbers = np.append(keys, own), np.append(numbers, targets[-1])
        keys, numbers = keys[ranks := keys.argsort()], numbers[ranks]
    arcs = np.stack([np.concatenate([each.words[:, -1] for each in orders]), np.concatenate(targets)], 1)
    scores = np.concatenate([each.scores for each in orders])
    backoffs = np.concatenate([[0], *(each.backoffs for each in orders[:-1])])
    return Grammar.of_arcs(np.concatenate(sources), arcs, scores, np.concatenate(shorter), backoffs)
