"""Finds the places in other speech that a model comes nearest to taking for its word."""

from collections.abc import Iterator

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.long_scenes.dataset import LongSceneDataset
from nervpy.data.sequences import Batch, Sequences
from nervpy.parallel import threads
from nervpy.tasks.base import TaskModel
from nervpy.tasks.reading.detector import DetectorSettings

PIECE_SECONDS, PIECES_A_BATCH = 8, 32
SEARCHED = 0.5  # of an epoch's length, at most
KEPT = 400  # places
APART_SECONDS = 1
LEVEL = 0.05

type Piece = tuple[int, int]  # a sound's number, and its first sample


def hard_negatives(model: TaskModel, data: LongSceneDataset, settings: DetectorSettings, epoch: int) -> Matrix:
    """Rows of a sound's number and a time. Half of the earlier ones stay, so that they are not forgotten."""
    assert data.settings.long_scenes
    sounds, size = data.pool.others.sounds, PIECE_SECONDS * data.pool.rate
    rng = randomness.generator("mining", model.recipe.run.seed, epoch)
    pieces = [(k, first) for k, sound in enumerate(sounds) for first in range(0, len(sound.samples), size)]
    seconds = np.array([min(size, len(sounds[k].samples) - first) for k, first in pieces]) / data.pool.rate
    order = rng.permutation(len(pieces))
    order = order[: 1 + seconds[order].cumsum().searchsorted(SEARCHED * 60 * data.settings.long_scenes.minutes)]
    chosen, found = [pieces[k] for k in order[np.argsort(-seconds[order], kind="stable")]], []
    apart = max(1, round(APART_SECONDS / settings.frame_seconds))
    for (number, first), output in zip(chosen, _outputs(model, data, chosen)):
        nearness = output[:, 1:].max(1)
        for start in range(0, len(output), apart):
            frame = start + int(nearness[start : start + apart].argmax())
            found.append((nearness[frame], number, first / data.pool.rate + (frame + 1) * settings.frame_seconds))
    hardest = np.array(sorted(found, reverse=True)[:KEPT], np.float32)[:, 1:]
    return np.concatenate([hardest, rng.permutation(data.mined)[: len(data.mined) // 2]])


def _outputs(model: TaskModel, data: LongSceneDataset, pieces: list[Piece]) -> Iterator[Matrix]:
    sounds, rate = data.pool.others.sounds, data.pool.rate

    def batch_of(group: list[Piece]) -> Batch:
        cuts = (
            sounds[k].samples[first:][: PIECE_SECONDS * rate] * np.float32(LEVEL * sounds[k].gain) for k, first in group
        )
        signals = [np.pad(cut, (0, rate // 4)) for cut in cuts]  # a word is spotted just after its end
        inputs = model.frontend.audio.items()
        return Batch({name: each.finish(Sequences.pad(each.analyzer(signals, in_bulk=True))) for name, each in inputs})

    groups = [pieces[first : first + PIECES_A_BATCH] for first in range(0, len(pieces), PIECES_A_BATCH)]
    for batch in threads.read_ahead(map(batch_of, groups)):
        yield from model.network("decode").run(batch)
