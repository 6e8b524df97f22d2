"""Finds the places in other speech that a model comes nearest to taking for its word."""

from typing import NamedTuple

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.batching.whole import grouped
from nervpy.data.long_scenes.dataset import LongSceneDataset
from nervpy.data.sequences import Batch, Sequences
from nervpy.parallel import threads
from nervpy.tasks.base import TaskModel

PIECE_SECONDS, BATCH_SECONDS = 8, 256
TAIL_SECONDS = 0.25  # of silence after a piece, since a word is spotted just after its end
SEARCHED = 0.5  # of an epoch's length, at most
KEPT = 400  # places
APART_SECONDS = 1
LEVEL = 0.05
REMEMBERED_SECONDS = 6 * 3600  # of pieces, whose features then need not be made again


class Piece(NamedTuple):
    sound: int  # its number among the others
    first: int  # sample
    size: int


class Miner:
    def __init__(self, model: TaskModel, data: LongSceneDataset, frame_seconds: float) -> None:
        assert data.settings.long_scenes
        self._model, self._data, self._frame_seconds = model, data, frame_seconds
        self._searched_seconds = SEARCHED * 60 * data.settings.long_scenes.minutes
        longest = PIECE_SECONDS * data.pool.rate
        self._pieces = [
            Piece(k, first, min(longest, len(sound.samples) - first))
            for k, sound in enumerate(data.pool.others.sounds)
            for first in range(0, len(sound.samples), longest)
        ]
        self._seconds = np.array([piece.size for piece in self._pieces]) / data.pool.rate + TAIL_SECONDS
        self._remembered: dict[int, dict[str, Matrix]] = {}
        self._most_remembered = self._seconds.cumsum().searchsorted(REMEMBERED_SECONDS)

    def hard_negatives(self, epoch: int) -> Matrix:
        """Rows of a sound's number and a time. Half of the earlier ones stay, so that they are not forgotten."""
        rng = randomness.generator("mining", self._model.recipe.run.seed, epoch)
        order = rng.permutation(len(self._pieces))
        order = order[: 1 + self._seconds[order].cumsum().searchsorted(self._searched_seconds)]
        longest_first = order[np.argsort(-self._seconds[order], kind="stable")]
        groups = grouped(longest_first, self._seconds, len(order), BATCH_SECONDS)
        found: list[tuple[float, int, float]] = []
        for group, batch in zip(groups, threads.read_ahead(map(self._batch, groups))):
            for number, output in zip(group, self._model.network("decode").run(batch)):
                found += self._peaks(self._pieces[number], output[:, 1:].max(1))
        hardest = np.array(sorted(found, reverse=True)[:KEPT], np.float32)[:, 1:]
        earlier = self._data.mined
        return np.concatenate([hardest, rng.permutation(earlier)[: len(earlier) // 2]])

    def _peaks(self, piece: Piece, nearness: Matrix) -> list[tuple[float, int, float]]:
        """Each one's nearness, sound and time."""
        apart = max(1, round(APART_SECONDS / self._frame_seconds))
        frames = [start + int(nearness[start : start + apart].argmax()) for start in range(0, len(nearness), apart)]
        begins = piece.first / self._data.pool.rate
        return [(float(nearness[k]), piece.sound, begins + (k + 1) * self._frame_seconds) for k in frames]

    def _batch(self, group: list[int]) -> Batch:
        features = list(map(self._features, group))
        inputs = self._model.frontend.audio.items()
        return Batch({name: each.finish(Sequences.pad([own[name] for own in features])) for name, each in inputs})

    def _features(self, number: int) -> dict[str, Matrix]:
        if number in self._remembered:
            return self._remembered[number]
        pool, piece = self._data.pool, self._pieces[number]
        sound = pool.others.sounds[piece.sound]
        signal = np.zeros(piece.size + int(TAIL_SECONDS * pool.rate), np.float32)
        signal[: piece.size] = sound.samples[piece.first :][: piece.size] * np.float32(LEVEL * sound.gain)
        inputs = self._model.frontend.audio.items()
        features = {name: each.analyzer([signal], in_bulk=True)[0] for name, each in inputs}
        if number < self._most_remembered:
            self._remembered[number] = features
        return features
