"""Truncated back-propagation: a stream takes the next utterance, with a reset, when its own is used up."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.batching.frames import aligned
from nervpy.data.dataset import Dataset, Keys
from nervpy.data.sequences import Batch, Sequences
from nervpy.parallel import ranks


class Carried:
    def __init__(self, data: Dataset, streams: int, steps: int, keys: Keys | None) -> None:
        self._data, self._steps, self._keys = data, steps, keys
        order = randomness.generator("order", *keys).permutation(len(data)) if keys else np.argsort(-data.frames)
        # The first chunk is shorter by chance, so that the cuts fall elsewhere in each epoch.
        self._opening = int(randomness.generator("cut", *keys).integers(steps // 2, steps)) + 1 if keys else steps
        free = [(0, stream) for stream in range(min(streams, len(data)))]
        self._queues: list[list[tuple[int, int]]] = [[] for _ in free]  # each utterance's first batch, and its index
        for index in order.tolist():
            start, stream = free[0]
            self._queues[stream].append((start, index))
            heapq.heapreplace(free, (start + len(self._ends(start, index)), stream))
        self._count = max(free)[0]

    def __len__(self) -> int:
        return self._count

    def batches(self, first: int = 0) -> Iterator[Batch]:
        share = ranks.share(len(self._queues))
        queues = [self._chunks(queue, first) for queue in self._queues[share] or [[]]]
        for _, *chunks in zip(range(first, self._count), *queues):
            inputs = {name: Sequences.pad([rows[name] for rows, _ in chunks]) for name in self._data.inputs}
            yield Batch(inputs, np.array([is_first for _, is_first in chunks]), share.start)

    def _ends(self, start: int, index: int) -> range:
        opening = self._steps if start else self._opening
        return range(opening, max(self._data.frames[index], opening) + self._steps, self._steps)

    def _chunks(self, queue: list[tuple[int, int]], first: int) -> Iterator[tuple[dict[str, Matrix], bool]]:
        for start, index in queue:
            if start + len(ends := self._ends(start, index)) > first:
                (rows,) = aligned(self._data, np.array([index]), self._keys)
                planned = self._data.frames[index]
                frames = len(next(iter(rows.values())))  # augmentation may have changed it, and the cuts move along
                edges = list(itertools.pairwise(end * frames // planned for end in (0, *ends)))
                for k in range(max(0, first - start), len(edges)):
                    yield {name: item[slice(*edges[k])] for name, item in rows.items()}, k == 0
        empty = {name: np.zeros((0, each.width), np.float32) for name, each in self._data.inputs.items()}
        yield from itertools.repeat((empty, True))
