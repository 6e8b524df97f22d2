"""From CTC posteriors, frames x classes with the blank at 0, to a sequence of classes."""

import heapq
from collections import defaultdict

import numpy as np

from nervpy.cumat import Matrix

BLANK = 0
PRUNING = 1e-6  # a class this much less likely than a frame's best is not tried


def greedy(probabilities: Matrix) -> list[int]:
    """The likeliest class of each frame, with repeats merged and blanks dropped."""
    best = probabilities.argmax(1)
    return list(best[(best != BLANK) & (best != np.append(BLANK, best[:-1]))].tolist())


def beam_search(probabilities: Matrix, beam: int) -> list[int]:
    """Prefix beam search: the sequence whose alignments together are likeliest, among `beam` kept at each frame."""
    # Prefixes form a tree, so extending one costs the same at any length. A node is (parent, last class).
    nodes: list[tuple[int, int]] = [(0, BLANK)]
    children: dict[tuple[int, int], int] = {}
    alive = {0: (1.0, 0.0)}  # each prefix's probability of ending in a blank, and in its last class
    for row in probabilities:
        likely = np.flatnonzero(row >= PRUNING * row.max())
        tried = [k for k in likely[np.argsort(-row[likely], kind="stable")[: beam + 1]].tolist() if k != BLANK]
        frame = row.tolist()
        grown: dict[int | tuple[int, int], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (in_blank, in_class) in alive.items():
            last = nodes[prefix][1]
            grown[prefix][0] += (in_blank + in_class) * frame[BLANK]
            grown[prefix][1] += in_class * frame[last]
            for k in tried:
                grown[children.get((prefix, k), (prefix, k))][1] += (in_blank + (k != last) * in_class) * frame[k]
        kept = heapq.nlargest(beam, grown.items(), key=lambda item: sum(item[1]))
        scale, alive = 1 / (sum(kept[0][1]) or 1), {}
        for key, (in_blank, in_class) in kept:
            if isinstance(key, tuple):
                nodes.append(key)
                children[key] = len(nodes) - 1
            alive[children[key] if isinstance(key, tuple) else key] = in_blank * scale, in_class * scale
    node, classes = next(iter(alive)), []
    while node:
        node, last = nodes[node]
        classes.append(last)
    return classes[::-1]
