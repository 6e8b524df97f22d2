"""Padded batches on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nervpy import cumat
from nervpy.cumat import Matrix


class Sequences(NamedTuple):
    values: Matrix  # [step, stream, column]
    lengths: Matrix

    @staticmethod
    def pad(items: Sequence[Matrix]) -> "Sequences":
        """From a frames x columns matrix for each stream."""
        lengths = np.array([len(item) for item in items], np.intp)
        if (lengths == 1).all():  # such as labels
            return Sequences(np.array(items, np.float32).reshape(1, len(items), -1), lengths)
        values = np.zeros((max(1, int(lengths.max())), len(items), items[0].shape[1]), np.float32)
        for stream, item in enumerate(items):
            values[: len(item), stream] = item
        return Sequences(values, lengths)

    def unpad(self) -> list[Matrix]:
        return [self.values[:length, stream] for stream, length in enumerate(self.lengths)]

    def live(self) -> Matrix:
        """[step, stream]: whether it is a frame."""
        mask: Matrix = np.arange(len(self.values))[:, None] < self.lengths
        return mask

    def stretched(self, lengths: Matrix) -> "Sequences":
        """With frames dropped or repeated evenly, to reach these lengths."""
        if np.array_equal(lengths, self.lengths):
            return self
        steps = np.minimum(np.arange(lengths.max())[:, None] * self.lengths // lengths, len(self.values) - 1)
        return Sequences(self.values[steps, np.arange(len(lengths))], lengths)

    def context(self, offsets: Sequence[int]) -> Matrix:
        """[step, stream, offset, column], with each stream's edge frames repeated."""
        rows = cumat.context_rows(self.lengths, np.arange(len(self.values)), offsets)
        return self.values.reshape(-1, self.values.shape[2]).take(rows, 0)


@dataclass(frozen=True)
class Batch:
    inputs: dict[str, Sequences]
    resets: Matrix | None = None  # the streams that begin here, where others go on from the last batch
    first_stream: int = 0  # its number in the whole batch, of which other ranks have the rest
    scored: Matrix | None = None  # for each stream, the first step that the loss counts and the end of them

    @staticmethod
    def empty(widths: Mapping[str, int]) -> "Batch":
        """One stream with no frames, for a rank that has no share."""
        return Batch({name: Sequences.pad([np.zeros((0, width))]) for name, width in widths.items()})

    @property
    def streams(self) -> int:
        return len(next(iter(self.inputs.values())).lengths)

    def piece(self, first: int, steps: int) -> "Batch":
        """So many of the steps, going on from those before."""
        inputs = {
            name: Sequences(values[first : first + steps], (lengths - first).clip(0, steps))
            for name, (values, lengths) in self.inputs.items()
        }
        return Batch(inputs, np.full(self.streams, first == 0), self.first_stream)
