"""Mean and variance normalisation of features."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nervpy.cumat import Matrix, Value
from nervpy.data.sequences import Sequences
from nervpy.program.description import Description

Normalization = Literal["none", "global", "utterance", "running", "speaker"]

MIN_DEVIATION = 1e-5  # a column that varies less is constant, and is left unscaled


@dataclass
class Normalizer:
    """Divides by the training set's deviation after removing a mean.

    "global" removes the training set's mean, and "utterance" the utterance's own, which needs all of it. "running"
    removes the mean so far, in which the training set's counts for `prior_frames` frames, so it can stream.
    "speaker" is "global" on frames from which their speaker's mean has been removed already.
    """

    kind: Normalization
    prior_frames: float
    mean: Matrix | None = None
    deviation: Matrix | None = None

    def fit(self, batches: Iterable[Sequences]) -> None:
        if self.kind == "none":
            return
        count = 0
        origin, total, squares, spread = np.zeros((4, 1))
        for batch in batches:
            live = batch.live()
            frames = batch.values[live].astype(np.float64)
            origin = origin if count else frames.mean(0)  # sums about zero would cancel
            frames -= origin
            count = count + len(frames)
            total = total + frames.sum(0)
            squares = squares + (frames * frames).sum(0)
            if self.kind == "utterance":
                spread = spread + np.square(self._centred(batch)[live], dtype=np.float64).sum(0)
        variance = spread / count if self.kind == "utterance" else squares / count - (total / count) ** 2
        deviation = np.sqrt(np.maximum(variance, 0))
        self.mean = np.asarray(origin + total / count, np.float32)
        self.deviation = np.where(deviation < MIN_DEVIATION, 1, deviation).astype(np.float32)

    def __call__(self, batch: Sequences, in_bulk: bool = False) -> Sequences:
        """`in_bulk` takes a kernel, which is slow to load and gives the same but for rounding."""
        if self.mean is None or self.deviation is None:
            return batch
        if in_bulk and self.kind != "utterance":
            from nervpy.kernels.cpu.features import normalized

            prior_frames = self.prior_frames if self.kind == "running" else None
            return batch._replace(values=normalized(batch.values, self.mean, self.deviation, prior_frames))
        return batch._replace(values=self._centred(batch) / self.deviation)

    def describe(self, d: Description, x: Value) -> Value:
        if self.mean is None or self.deviation is None:
            return x
        centred = x - (d.whole_mean(x) if self.kind == "utterance" else d.row(self.mean[None]))
        if self.kind == "running":
            frames, mean = d.state(0, self.prior_frames), d.state(x.width)
            centred = centred - d.carry(mean, mean + (centred - mean) / d.carry(frames, frames + 1))
        return centred / d.row(self.deviation[None])

    def _centred(self, batch: Sequences) -> Matrix:
        if self.kind == "utterance":
            totals = batch.values.sum(0, np.float64, where=batch.live()[..., None])
            return np.asarray(batch.values - np.float32(totals / np.maximum(batch.lengths, 1)[:, None]))
        centred: Matrix = batch.values - self.mean
        if self.kind == "running":
            counts = (np.arange(1, len(centred) + 1) + self.prior_frames).astype(np.float32)
            centred -= _running_sum(centred) / counts[:, None, None]
        return centred


def _running_sum(values: Matrix) -> Matrix:
    """`values.cumsum(0)`, which NumPy does a column at a time, and so slowly for a batch."""
    if values.shape[1] < 8:
        return values.cumsum(0)
    sums = values.copy()
    for before, row in itertools.pairwise(sums):
        row += before
    return sums
