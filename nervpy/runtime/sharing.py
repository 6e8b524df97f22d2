"""Decides which streams of a batch go to which shard."""

from typing import NamedTuple

import numpy as np

from nervpy.core import DAGLayer
from nervpy.cumat import Matrix
from nervpy.data.sequences import Batch
from nervpy.parallel import threads

WIDE_WEIGHTS = 1 << 19  # in one layer
FEW_STREAMS = 6  # so few are bound by reading a wide layer's weights, which every shard would do in full
SHARDED_FROM = 1 << 25  # multiply-adds in a batch; below this, a second shard costs more Python than it saves
VALUE_COST = 48  # of the arithmetic on one activation, in multiply-adds
STREAMS_A_SHARD = 4  # beyond two shards, fewer streams would leave the product's tiles empty
STEP_ROWS = 3  # a time step takes as long as this many rows, however few it has
SHARD_ROWS = 64  # what a shard spends on the weights and their gradients, in rows
WORTHWHILE = 0.3  # of the rows; to save fewer, unequal shards would leave threads idle for longer


class Share(NamedTuple):
    streams: slice | Matrix
    is_trimmed: bool = False  # to its own longest stream


WHOLE = Share(slice(None))


class Sharing:
    def __init__(self, dag: DAGLayer) -> None:
        activations = sum(sum(layer.dim_out) + layer.traits.kept_width for layer in dag.leaves())
        self._row_cost = max(1, dag.multiply_adds() + VALUE_COST * activations)
        self._is_wide = max((layer.traits.multiply_adds for layer in dag.leaves()), default=0) >= WIDE_WEIGHTS

    def shares(self, batch: Batch) -> list[Share]:
        """With one, the threads share each large product instead. Batches that carry state are all shared alike."""
        if self._is_wide and batch.streams <= FEW_STREAMS:
            return [WHOLE]
        if batch.resets is None:
            longest = max(batch.inputs.values(), key=lambda sequences: len(sequences.values))
            if len(longest.values) * batch.streams * self._row_cost < SHARDED_FROM:
                return [WHOLE]
            groups = self._of_like_length(np.argsort(-longest.lengths, kind="stable"), longest.lengths)
            if len(groups) > 1:
                return _spread_over_threads(groups, longest.lengths)
        count = _most_shards(batch.streams, threads.available())
        return [Share(slice(k, None, count)) for k in range(count)]

    def _of_like_length(self, streams: Matrix, lengths: Matrix) -> list[Matrix]:
        """The streams, which come longest first, cut wherever that saves far more padding than a shard costs."""
        steps, count = lengths[streams], len(streams)
        cuts, whole = np.arange(1, count), _rows(steps[0], count)
        saved = whole - _rows(steps[0], cuts) - _rows(steps[1:], count - cuts)
        if saved.max(initial=0) <= WORTHWHILE * whole + SHARD_ROWS + SHARDED_FROM / self._row_cost:
            return [streams]
        return [
            group for part in np.split(streams, [saved.argmax() + 1]) for group in self._of_like_length(part, lengths)
        ]


def _rows(steps: Matrix | int, streams: Matrix | int) -> Matrix:
    return np.asarray(steps * np.maximum(streams, STEP_ROWS))


def _most_shards(streams: int, thread_count: int) -> int:
    return max(1, min(thread_count, streams, max(2, streams // STREAMS_A_SHARD)))


def _spread_over_threads(groups: list[Matrix], lengths: Matrix) -> list[Share]:
    """Each group gets threads in proportion to its work."""
    work = np.array([_rows(lengths[group[0]], len(group)) for group in groups])
    counts = map(_most_shards, map(len, groups), np.rint(threads.available() * work / work.sum()).astype(int))
    return [Share(group[k::count], is_trimmed=True) for group, count in zip(groups, counts) for k in range(count)]
