"""Shuffled frames, as in Nerv's SGDBuffer, or shuffled chunks of a fixed size with context on both sides.

The buffer is cut into a stretch for each stream, and each stretch is shuffled. So a batch draws from all over the
buffer, and a rank reads only the utterances in its own streams' stretches. What is left at the end makes a last,
smaller batch.
"""

from collections.abc import Iterator

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.batching.frames import aligned
from nervpy.data.dataset import Dataset, Keys
from nervpy.data.sequences import Batch, Sequences
from nervpy.parallel import ranks


class Buffered:
    def __init__(
        self, data: Dataset, streams: int, steps: int, context: tuple[int, int] | None, frames: int, keys: Keys
    ) -> None:
        self._data = data
        self._streams = streams
        self._steps = steps
        self._context = context
        self._keys = keys
        self._order = randomness.generator("order", *keys).permutation(len(data))
        self._firsts = np.append(0, np.cumsum(-(-data.frames[self._order] // steps)))  # each utterance's first chunk
        self._depth = max(1, frames // (steps * streams))  # batches from a full buffer

    def __len__(self) -> int:
        return int(-(-self._firsts[-1] // self._streams))

    def batches(self, first: int = 0) -> Iterator[Batch]:
        for start in range(first // self._depth * self._depth, len(self), self._depth):
            yield from self._drain(start, max(0, first - start))

    def _drain(self, start: int, skipped: int) -> Iterator[Batch]:
        depth = min(self._depth, len(self) - start)
        share = ranks.share(self._streams)
        count = min(depth * self._streams, self._firsts[-1] - start * self._streams)
        is_used = (np.arange(depth * self._streams) < count).reshape(depth, -1)
        draws = np.where(is_used, randomness.generator("frames", *self._keys, start).random(is_used.shape), 1)
        sizes = is_used.sum(0)
        chunks = (start * self._streams + np.cumsum(sizes) - sizes + draws.argsort(0))[:, share]  # [batch, stream]
        is_used = is_used[:, share]
        if is_used.any():
            buffers, places = self._fill(np.where(is_used, chunks, chunks[0, 0]))
        for k in range(skipped, depth):
            if not is_used[k].any():
                yield Batch.empty({name: each.width for name, each in self._data.inputs.items()})
                continue
            begin, first, end, stop = places[:, k, is_used[k]]
            rows = np.minimum(begin + np.arange(max(1, (stop - begin).max()))[:, None], stop - 1)
            inputs = {name: Sequences(buffer.take(rows, 0), stop - begin) for name, buffer in buffers.items()}
            scored = np.stack([first, end], 1) - begin[:, None] if self._context else None
            yield Batch(inputs, None, share.start, scored)

    def _fill(self, chunks: Matrix) -> tuple[dict[str, Matrix], Matrix]:
        """The frames that the chunks need, and the rows where each one's context and scored part begin and end."""
        places = np.searchsorted(self._firsts, chunks, "right") - 1
        lowest = places.min()
        data = self._data
        indices = self._order[lowest : places.max() + 1]
        items = list(aligned(data, indices, self._keys))
        lengths = np.array([len(next(iter(rows.values()))) for rows in items])
        frames = lengths[places - lowest]
        planned = data.frames[self._order[places]]
        # Augmentation may have changed a length, and the chunks then spread over the new one.
        first = (chunks - self._firsts[places]) * frames // planned * self._steps
        left, right = self._context or (0, 0)
        end = np.minimum(first + self._steps, frames)
        edges = np.stack([np.maximum(first - left, 0), first, end, np.minimum(end + right, frames)])
        buffers = {name: np.concatenate([rows[name] for rows in items]) for name in data.inputs}
        return buffers, edges + (np.cumsum(lengths) - lengths)[places - lowest]
