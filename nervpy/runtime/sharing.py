"""Decides which streams of a batch go to which shard."""

import heapq
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from nervpy.core import DAGLayer
from nervpy.cumat import Matrix
from nervpy.data.sequences import Batch
from nervpy.parallel import threads

WIDE_WEIGHTS = 1 << 19  # in one layer
FEW_STREAMS = 6  # so few are bound by reading a wide layer's weights, which every shard would do in full
SHARD_COST = 1 << 24  # the Python that a shard takes, in multiply-adds
REPLAYS = 8  # of each tape, roughly, among which that is spread
VALUE_COST = 48  # of the arithmetic on one activation, in multiply-adds
STREAMS_A_SHARD = 4  # beyond two shards, fewer streams would leave the product's tiles empty
STEP_ROWS = 3  # a time step takes as long as this many rows, however few it has
SHARD_ROWS = 64  # what a shard spends on the weights and their gradients, in rows
WORTHWHILE = 0.1  # of the time; to save less, groups are not worth the tapes for their many shapes
GROUP_SIZES = (1, 0.85, 0.75, 0.65, 0.5, 0.42, 0.35, 0.28, 0.2, 0.12, 0.06)  # as shares of a thread's padded rows


class Share(NamedTuple):
    streams: slice | Matrix
    is_trimmed: bool = False  # to its own longest stream


WHOLE = Share(slice(None))


class Sharing:
    def __init__(self, dag: DAGLayer) -> None:
        activations = sum(sum(layer.dim_out) + layer.traits.kept_width for layer in dag.leaves())
        self.row_cost = max(1, dag.multiply_adds() + VALUE_COST * activations)
        self._is_wide = max((layer.traits.multiply_adds for layer in dag.leaves()), default=0) >= WIDE_WEIGHTS

    def shares(self, batch: Batch, is_taped: bool) -> Sequence[Share]:
        """With one, the threads share each large product instead. Batches that carry state are all shared alike."""
        if self._is_wide and batch.streams <= FEW_STREAMS:
            return [WHOLE]
        count = max(1, min(threads.available(), batch.streams, max(2, batch.streams // STREAMS_A_SHARD)))
        if batch.resets is None:
            values, lengths = max(batch.inputs.values(), key=lambda sequences: len(sequences.values))
            work = len(values) * batch.streams * self.row_cost * (REPLAYS if is_taped else 1)
            count = max(1, min(count, work // max(SHARD_COST, 1)))
            if lengths.min() < len(values) / 2 and (groups := self._of_like_length(lengths, count)):
                return groups
        return _interleaved(count)

    def _of_like_length(self, lengths: Matrix, count: int) -> list[Share]:
        """Groups that are each trimmed, if the threads would end them well before `count` even shares."""
        order = np.argsort(-lengths, kind="stable")
        steps, overhead = np.maximum(lengths[order], 1).tolist(), SHARD_ROWS + SHARD_COST / self.row_cost

        def duration(groups: list[slice]) -> float:
            ends = [0.0] * threads.available()
            for group in groups:
                heapq.heapreplace(ends, ends[0] + _rows(steps[group.start], len(steps[group])) + overhead)
            return max(ends)

        even = _rows(steps[0], -(-len(steps) // count))
        best = min((_groups(steps, int(size * even)) for size in GROUP_SIZES), key=duration)
        is_worthwhile = len(best) > 1 and duration(best) < (1 - WORTHWHILE) * (even + overhead)
        return [Share(order[group], is_trimmed=True) for group in best] if is_worthwhile else []


@cache
def _interleaved(count: int) -> Sequence[Share]:
    return tuple(Share(slice(k, None, count)) for k in range(count))


def _rows(steps: int, streams: int) -> int:
    return steps * max(streams, STEP_ROWS)


def _groups(steps: list[int], most_rows: int) -> list[slice]:
    """Of streams that come longest first."""
    groups, first = [], 0
    while first < len(steps):
        groups.append(slice(first, first := first + max(1, most_rows // steps[first])))
    return groups
