"""Batches of whole utterances of like length."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.dataset import Dataset, Keys
from nervpy.data.sequences import Batch
from nervpy.parallel import ranks, threads

FRESH_STARTS = 0.25  # of the streams, where the state is handed on
LENGTH_JITTER = 0.1  # lengths this close count as equal, so batches differ from epoch to epoch
SCORING_ROWS, SCORING_STREAMS = 8192, 256
LOADED_ROWS = 32_768  # about this many rows a thread are prepared at once


class Whole:
    def __init__(self, data: Dataset, streams: int, rows: int | None, keys: Keys, hands_on: bool = False) -> None:
        """If it `hands_on` the state, most streams go on from the previous batch, and all batches are equally large."""
        rng = randomness.generator("order", *keys)
        order = np.argsort(data.frames * rng.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(data)))
        groups = grouped(order, data.frames, streams, rows)
        groups = [group for group in groups if len(group) == len(groups[0]) or not hands_on]
        self._hands_on = hands_on
        self._data = data
        self._keys = keys
        self._groups = [groups[k] for k in rng.permutation(len(groups))]

    def __len__(self) -> int:
        return len(self._groups)

    def batches(self, first: int = 0) -> Iterator[Batch]:
        keys = [(*self._keys, k) for k in range(first, len(self))]
        batches = load(self._data, self._groups[first:], keys, is_shared=True)
        return map(self._going_on, batches, range(first, len(self))) if self._hands_on else batches

    def _going_on(self, batch: Batch, number: int) -> Batch:
        draws = randomness.generator("resets", *self._keys, number).random(len(self._groups[number]) + 1)
        return replace(batch, resets=(draws[batch.first_stream :][: batch.streams] < FRESH_STARTS) | (number == 0))


def scoring_groups(lengths: Matrix, batch_frames: int | None = None) -> list[list[int]]:
    """Utterances of like length, longest first, so that buffers are made once."""
    return grouped(np.argsort(-lengths, kind="stable"), lengths, SCORING_STREAMS, batch_frames or SCORING_ROWS)


def load(
    data: Dataset, groups: Sequence[Sequence[int]], keys: Sequence[Keys] | None = None, is_shared: bool = False
) -> Iterator[Batch]:
    """Each group's batch, several prepared in parallel. With `keys`, one for each group, they are augmented."""

    def prepare(k: int) -> Batch:
        share = ranks.share(len(groups[k])) if is_shared else slice(None)
        return data.batch(groups[k], keys[k] if keys else None, share)

    at_once = 1  # cached features take only small array operations, for which threads would queue on the interpreter
    if data.sounds.is_live and groups:
        rows = max(len(group) * int(data.frames[group].max()) for group in groups)
        at_once = threads.available() * max(1, min(16, LOADED_ROWS // rows))
    for first in range(0, len(groups), at_once):
        yield from threads.parallel_map(prepare, range(first, min(first + at_once, len(groups))))


def grouped(order: Matrix, lengths: Matrix, streams: int, rows: int | None) -> list[list[int]]:
    groups: list[list[int]] = []
    longest = 0
    for index, length in zip(order.tolist(), lengths[order].tolist()):
        longest = max(longest, length)
        if not groups or len(groups[-1]) == streams or (rows and (len(groups[-1]) + 1) * longest > rows):
            groups.append([])
            longest = length
        groups[-1].append(index)
    return groups
