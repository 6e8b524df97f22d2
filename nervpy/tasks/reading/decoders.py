"""From CTC posteriors, frames x classes with the blank at 0, to a sequence of classes. Frames may come in pieces."""

import heapq
from collections import defaultdict
from weakref import WeakValueDictionary

import numpy as np

from nervpy.cumat import Matrix

BLANK = 0
PRUNING = 1e-6  # a class this much less likely than a frame's best is not tried


class Greedy:
    """The likeliest class of each frame, with repeats merged and blanks dropped."""

    def __init__(self) -> None:
        self._classes: list[int] = []
        self._last = BLANK

    def push(self, probabilities: Matrix) -> None:
        best = np.append(self._last, probabilities.argmax(1))
        self._classes += best[1:][(best[1:] != BLANK) & (best[1:] != best[:-1])].tolist()
        self._last = best[-1]

    def best(self, first: int = 0) -> list[int]:
        return self._classes[first:]


class _Prefix:
    """Prefixes form a tree, so extending one costs the same at any length, and abandoned branches are freed."""

    def __init__(self, parent: "_Prefix | None", last: int) -> None:
        self.parent, self.last = parent, last
        self.length: int = parent.length + 1 if parent else 0


class BeamSearch:
    """Prefix beam search: the sequence whose alignments together are likeliest, among `beam` kept at each frame."""

    def __init__(self, beam: int) -> None:
        self._beam = beam
        self._children: WeakValueDictionary[tuple[int, int], _Prefix] = WeakValueDictionary()
        # Each prefix's probability of ending in a blank and in its last class, the likeliest prefix first.
        self._alive = {_Prefix(None, BLANK): (1.0, 0.0)}

    def push(self, probabilities: Matrix) -> None:
        for row in probabilities:
            likely = np.flatnonzero(row >= PRUNING * row.max())
            tried = likely[np.argsort(-row[likely], kind="stable")[: self._beam + 1]].tolist()
            self._advance(row.tolist(), [k for k in tried if k != BLANK])

    def best(self, first: int = 0) -> list[int]:
        prefix = next(iter(self._alive))
        classes = []
        while prefix.parent and prefix.length > first:
            classes.append(prefix.last)
            prefix = prefix.parent
        return classes[::-1]

    def _advance(self, frame: list[float], tried: list[int]) -> None:
        grown: dict[_Prefix | tuple[_Prefix, int], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (in_blank, in_class) in self._alive.items():
            grown[prefix][0] += (in_blank + in_class) * frame[BLANK]
            grown[prefix][1] += in_class * frame[prefix.last]
            for k in tried:
                child = self._children.get((id(prefix), k)) or (prefix, k)
                grown[child][1] += (in_blank + (k != prefix.last) * in_class) * frame[k]
        kept = heapq.nlargest(self._beam, grown.items(), key=lambda item: sum(item[1]))
        scale = 1 / (sum(kept[0][1]) or 1)
        self._alive = {}
        for child, (in_blank, in_class) in kept:
            if isinstance(child, tuple):
                child = self._children.setdefault((id(child[0]), child[1]), _Prefix(*child))
            self._alive[child] = in_blank * scale, in_class * scale
