"""Three ways to cut an epoch into batches. Each depends on nothing but the seed and the epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix, threads
from nervpy.data.dataset import Dataset
from nervpy.data.sequences import Batch, Sequences
from nervpy.errors import NervpyError
from nervpy.validation import Count, SettingError

LENGTH_JITTER = 0.1  # lengths this close count as equal, so batches differ from epoch to epoch
SCORING_ROWS, SCORING_STREAMS = 8192, 256
LOADED_ROWS = 32_768  # about this many rows a thread are prepared at once

# A batch, and the fraction of the epoch that is done after it.
Batches = Iterator[tuple[Batch, float]]


@dataclass(kw_only=True)
class BatchSettings:
    """Keys of a recipe's [gconf]."""

    seed: int = 0
    batch_size: int = 32  # streams
    batch_frames: Count | None = None  # a cap on a batch's rows, padding included
    buffer_size: Count | None = None  # frames to shuffle at once; each is then a stream of one step
    chunk_steps: Count | None = None  # cut sequences into chunks, and carry the state from each to the next

    def __post_init__(self) -> None:
        if self.buffer_size and self.chunk_steps:
            raise SettingError(
                "chunk_steps", "chunk_steps keeps frames in order and buffer_size shuffles them; set one"
            )

    def streams(self) -> int:
        """The most that a training batch has."""
        steps = 1 if self.buffer_size else self.chunk_steps
        return (
            max(1, min(self.batch_size, self.batch_frames // steps)) if self.batch_frames and steps else self.batch_size
        )


def training_batches(data: Dataset, settings: BatchSettings, epoch: int) -> Batches:
    keys = settings.seed, epoch
    if settings.buffer_size:
        return _shuffled_frames(data, settings.streams(), settings.buffer_size, keys)
    if settings.chunk_steps:
        return _chunks(data, settings.streams(), settings.chunk_steps, keys)
    rng = randomness.generator("order", *keys)
    order = np.argsort(data.frames * rng.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(data)))
    groups = _group(order, data.frames, settings.batch_size, settings.batch_frames)
    groups = [groups[k] for k in rng.permutation(len(groups))]
    return ((batch, (k + 1) / len(groups)) for k, batch in enumerate(load(data, groups, keys)))


def scoring_groups(lengths: Matrix, batch_frames: int | None = None) -> list[list[int]]:
    """Utterances of like length, longest first, so that buffers are made once."""
    return _group(np.argsort(-lengths, kind="stable"), lengths, SCORING_STREAMS, batch_frames or SCORING_ROWS)


def scoring_batches(data: Dataset, settings: BatchSettings) -> Iterator[Batch]:
    if settings.chunk_steps:
        return (batch for batch, _ in _chunks(data, settings.streams(), settings.chunk_steps, None))
    return load(data, scoring_groups(data.frames, settings.batch_frames))


def load(data: Dataset, groups: Sequence[Sequence[int]], keys: tuple[int, int] | None = None) -> Iterator[Batch]:
    """Each group's batch, several prepared in parallel. With `keys` they are augmented."""

    def prepare(k: int) -> Batch:
        return data.batch(groups[k], randomness.generator("augment", *keys, k) if keys else None)

    rows = max(len(group) * int(data.frames[group].max()) for group in groups)
    # Cached features take only small array operations, for which threads would just queue on the interpreter.
    at_once = threads.available() * max(1, min(16, LOADED_ROWS // rows)) if data.computes_features else 1
    for first in range(0, len(groups), at_once):
        yield from threads.parallel_map(prepare, range(first, min(first + at_once, len(groups))))


def _group(order: Matrix, lengths: Matrix, streams: int, rows: int | None) -> list[list[int]]:
    groups: list[list[int]] = [[]]
    longest = 0
    for index, length in zip(order.tolist(), lengths[order].tolist()):
        size, longest = len(groups[-1]), max(longest, length)
        if size == streams or (size and rows and (size + 1) * longest > rows):
            groups.append([])
            longest = length
        groups[-1].append(index)
    return groups


def _aligned_utterances(data: Dataset, keys: tuple[int, int] | None) -> Iterator[tuple[dict[str, Matrix], float]]:
    """Each utterance with a row of every input for each frame, and its share of the epoch."""
    order = randomness.generator("order", *keys).permutation(len(data)) if keys else np.argsort(-data.frames)
    groups, total = _group(order, data.frames, 32, SCORING_ROWS), data.frames.sum()
    for group, batch in zip(groups, load(data, groups, keys)):
        for index, *items in zip(group, *(each.unpad() for each in batch.inputs.values())):
            frames = max(map(len, items))
            if any(len(item) not in (1, frames) for item in items):
                lengths = dict(zip(batch.inputs, map(len, items)))
                key = data.utterances[index].key
                raise NervpyError(
                    f"{key}: cannot be cut into frames or chunks, as its inputs differ in length: {lengths}"
                )
            rows = {name: np.broadcast_to(item, (frames, item.shape[1])) for name, item in zip(batch.inputs, items)}
            yield rows, data.frames[index] / total


def _shuffled_frames(data: Dataset, streams: int, buffer_size: int, keys: tuple[int, int]) -> Batches:
    """Nerv's SGDBuffer, except that the frames left at the end make a last, smaller batch."""
    capacity = min(max(streams, buffer_size // streams * streams), 4 * int(data.frames.sum()) + streams)
    buffers = {name: np.empty((capacity, each.width), np.float32) for name, each in data.inputs.items()}
    rng = randomness.generator("frames", *keys)
    filled, done, share = 0, 0.0, 0.0

    def drain() -> Batches:
        order = rng.permutation(filled)
        for first in range(0, filled, streams):
            rows = order[first : first + streams]
            inputs = {
                name: Sequences(buffer[rows][None], np.ones(len(rows), np.intp)) for name, buffer in buffers.items()
            }
            yield Batch(inputs), done + share * (first + len(rows)) / filled

    for rows, part in _aligned_utterances(data, keys):
        frames, taken = len(next(iter(rows.values()))), 0
        while taken < frames:
            count = min(frames - taken, capacity - filled)
            for name, buffer in buffers.items():
                buffer[filled : filled + count] = rows[name][taken : taken + count]
            filled, taken, share = filled + count, taken + count, share + part * count / frames
            if filled == capacity:
                yield from drain()
                filled, done, share = 0, done + share, 0.0
    yield from drain()


def _chunks(data: Dataset, streams: int, steps: int, keys: tuple[int, int] | None) -> Batches:
    """Truncated back-propagation: a stream takes the next utterance, with a reset, when its own is used up."""
    streams, utterances = min(streams, len(data)), _aligned_utterances(data, keys)
    empty = {name: np.zeros((0, each.width), np.float32) for name, each in data.inputs.items()}
    left, shares, first = [empty] * streams, np.zeros(streams), next(iter(empty))
    # The first chunk is shorter by chance, so that the cuts fall elsewhere in each epoch.
    size = int(randomness.generator("cut", *keys).integers(steps // 2, steps)) + 1 if keys else steps
    done = 0.0
    while True:
        resets = np.array([not len(rows[first]) for rows in left])
        for stream in np.flatnonzero(resets):
            left[stream], share = next(utterances, (empty, 0.0))
            shares[stream] = share / max(1, len(left[stream][first]))
        inputs = {name: Sequences.pad([rows[name][:size] for rows in left]) for name in empty}
        if not inputs[first].lengths.any():
            return
        done += float(shares @ inputs[first].lengths)
        yield Batch(inputs, resets), done
        left, size = [{name: item[size:] for name, item in rows.items()} for rows in left], steps
