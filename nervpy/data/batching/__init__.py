"""Ways to cut an epoch into batches.

Each is planned from the utterances' lengths, the seed and the epoch alone. So it can begin at any batch, and each
rank can make just its own streams of it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Protocol

from annotated_types import Gt, Le

from nervpy.data.batching.buffered import Buffered
from nervpy.data.batching.carried import Carried
from nervpy.data.batching.whole import Whole, load, scoring_groups
from nervpy.data.dataset import Dataset
from nervpy.data.sequences import Batch
from nervpy.parallel import ranks
from nervpy.validation import Count, Reach, SettingError

__all__ = ["BatchSettings", "Epoch", "Remembered", "load", "plan_epoch", "scoring_batches", "scoring_groups"]

MAX_EXTENT = 1_000_000
Extent = Annotated[int, Gt(0), Le(MAX_EXTENT)]
CHUNK_BUFFER = 200_000  # frames, among which fixed chunks are shuffled by default
REMEMBERED_BYTES = 1 << 26


class Epoch(Protocol):
    def __len__(self) -> int: ...

    def batches(self, first: int = 0) -> Iterator[Batch]:
        """This rank's share of each."""


@dataclass(kw_only=True)
class BatchSettings:
    """Keys of a recipe's [gconf]."""

    seed: int = 0
    batch_size: int = 32  # streams
    batch_frames: Count | None = None  # a cap on a batch's rows, padding included
    buffer_size: Count | None = None  # frames to shuffle at once; each is then a stream of one step
    chunk_steps: Extent | None = None  # cut sequences into chunks, and carry the state from each to the next
    chunk_context: tuple[Reach, Reach] | None = None  # or give each these frames before and after, unscored

    def __post_init__(self) -> None:
        if self.batch_size > MAX_EXTENT:
            raise SettingError("batch_size", f"batch_size: is over the limit of {MAX_EXTENT:,}")
        if self.chunk_context and not self.chunk_steps:
            raise SettingError("chunk_context", "chunk_context needs chunk_steps, the frames that are scored")
        if self.buffer_size and self.carries_state:
            raise SettingError(
                "chunk_steps", "chunk_steps keeps frames in order and buffer_size shuffles them; set one"
            )

    @property
    def carries_state(self) -> bool:
        return bool(self.chunk_steps and not self.chunk_context)

    def streams(self) -> int:
        """The most that a training batch has."""
        steps = self.chunk_steps + sum(self.chunk_context or ()) if self.chunk_steps else self.buffer_size and 1
        if self.batch_frames and steps:
            return max(1, min(self.batch_size, self.batch_frames // steps))
        return self.batch_size


def plan_epoch(data: Dataset, settings: BatchSettings, epoch: int, hands_on: bool = False) -> Epoch:
    keys = (settings.seed, epoch)
    data = data.in_scenes(*keys)
    streams = settings.streams()
    steps = settings.chunk_steps or 1
    if settings.carries_state:
        return Carried(data, streams, steps, keys)
    if settings.buffer_size or settings.chunk_context:
        return Buffered(data, streams, steps, settings.chunk_context, settings.buffer_size or CHUNK_BUFFER, keys)
    return Whole(data, settings.batch_size, settings.batch_frames, keys, hands_on)


def scoring_batches(data: Dataset, settings: BatchSettings) -> Iterator[Batch]:
    """This rank's share."""
    if settings.carries_state:
        return Carried(data, settings.streams(), settings.chunk_steps or 1, None).batches()
    return load(data, ranks.dealt(scoring_groups(data.frames, settings.batch_frames)))


class Remembered:
    """Batches that are the same in every epoch. They are made just once, if they are few enough to keep."""

    def __init__(self, make: Callable[[], Iterator[Batch]]) -> None:
        self._make = make
        self._kept: list[Batch] = []

    def __iter__(self) -> Iterator[Batch]:
        if self._kept:
            yield from self._kept
            return
        kept, size = list[Batch](), 0
        for batch in self._make():
            size += sum(values.nbytes for values, _ in batch.inputs.values())
            kept = [*kept, batch] if size <= REMEMBERED_BYTES else []
            yield batch
        self._kept = kept
