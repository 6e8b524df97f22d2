"""Mean and variance normalisation of features."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.sequences import Sequences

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
    _frames = 0  # that `go_on` has seen, and their sum
    _sum = np.zeros((1, 1), np.float32)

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

    def __call__(self, batch: Sequences) -> Sequences:
        return batch if self.deviation is None else batch._replace(values=self._centred(batch) / self.deviation)

    def go_on(self, frames: Matrix) -> Matrix:
        """The next frames of one utterance that comes in pieces. Use a copy of the normaliser for each."""
        if self.kind != "running" or not len(frames):
            return self(Sequences(frames[:, None], np.array([len(frames)]))).values[:, 0]
        centred = frames - self.mean
        sums = np.concatenate([np.broadcast_to(self._sum, centred[:1].shape), centred]).cumsum(0)[1:]
        means = sums / self._counts(self._frames, len(frames))[:, None]
        self._frames = self._frames + len(frames)
        self._sum = sums[-1:]
        return np.asarray((centred - means) / self.deviation)

    def _counts(self, before: int, frames: int) -> Matrix:
        return (np.arange(before + 1, before + frames + 1) + self.prior_frames).astype(np.float32)

    def _centred(self, batch: Sequences) -> Matrix:
        if self.kind == "utterance":
            totals = batch.values.sum(0, np.float64, where=batch.live()[..., None])
            return np.asarray(batch.values - np.float32(totals / np.maximum(batch.lengths, 1)[:, None]))
        centred: Matrix = batch.values - self.mean
        if self.kind == "running":
            centred -= _running_sum(centred) / self._counts(0, len(centred))[:, None, None]
        return centred


def _running_sum(values: Matrix) -> Matrix:
    """`values.cumsum(0)`, which NumPy does a column at a time, and so slowly for a batch."""
    if values.shape[1] < 8:
        return values.cumsum(0)
    sums = values.copy()
    for before, row in itertools.pairwise(sums):
        row += before
    return sums
