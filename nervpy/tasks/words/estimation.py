"""Estimates an n-gram model from sentences, by interpolated Kneser-Ney with one discount for each order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.tasks.words.grammar import END, MARKS, START, Grammar, NGrams, from_ngrams

DISCOUNTS = 0.1, 0.9  # the usual estimate is kept between these, for text that has no rare or no common n-grams


class _Counted(NamedTuple):
    words: Matrix
    counts: Matrix
    beginnings: Matrix  # each one's row in the order below, without its last word
    ends: Matrix  # and without its first


def estimate(sentences: Iterable[Sequence[str]], order: int) -> tuple[list[str], Grammar]:
    """The vocabulary and the grammar."""
    numbers = {mark: k for k, mark in enumerate(MARKS)}
    text: list[int] = []
    for sentence in sentences:
        text += START, *(numbers.setdefault(word, len(numbers)) for word in sentence if word not in MARKS[:2]), END
    counted = _count(np.array(text, np.int64), len(numbers), order)
    orders, below = list[NGrams](), np.array([1 / (len(numbers) - 1)])
    for k, (words, counts, beginnings, ends) in enumerate(counted):
        if k + 1 < order:  # how many words it follows, unless none can come before it
            counts = np.where(words[:, 0] == START, counts, np.bincount(counted[k + 1].ends, minlength=len(words)))
        counts = np.where(words[:, -1] == START, 0, counts)
        once, twice = (counts == 1).sum(), (counts == 2).sum()
        taken = np.minimum(counts, np.clip(once / max(once + 2 * twice, 1), *DISCOUNTS))
        totals, freed = (np.bincount(beginnings, each, len(below)) for each in (counts, taken))
        shares = np.where(totals > 0, freed / totals.clip(min=1), 1)
        below = (counts - taken) / totals[beginnings].clip(min=1) + shares[beginnings] * below[ends]
        if orders:
            orders[-1] = orders[-1]._replace(backoffs=np.log(shares))
        orders.append(NGrams(words, np.log(below), np.zeros(len(words))))
    return list(numbers), from_ngrams(orders)


def _count(text: Matrix, size: int, order: int) -> list[_Counted]:
    none = np.zeros(size, np.int64)
    counted = [_Counted(np.arange(size)[:, None], np.bincount(text, minlength=size), none, none)]
    rows = text  # of the n-gram that ends at each place, or -1 where it would reach into the sentence before
    for _ in range(1, order):
        places = 1 + np.flatnonzero((rows[:-1] >= 0) & (text[1:] != START))
        keys = rows[places - 1] * size + text[places]
        keys, first, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        words = np.column_stack([counted[-1].words[keys // size], keys % size])
        counted.append(_Counted(words, counts, keys // size, rows[places[first]]))
        rows = np.full(len(text), -1)
        rows[places] = inverse
    return counted
