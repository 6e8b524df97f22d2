"""A corpus whose items, for training and scoring, are long scenes."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.augment import AugmentSettings
from nervpy.data.dataset import Dataset, Keys
from nervpy.data.inputs import Input
from nervpy.data.inputs.activity import ActivityInput
from nervpy.data.long_scenes.mixer import LongMixer
from nervpy.data.long_scenes.pool import Pool
from nervpy.data.scenes.mixer import Scene
from nervpy.data.settings import DataSettings
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError


def open_dataset(
    split: str,
    utterances: Sequence[Utterance],
    inputs: Mapping[str, Input],
    settings: DataSettings,
    augment: AugmentSettings | None = None,
) -> Dataset:
    return (LongSceneDataset if settings.long_scenes else Dataset)(split, utterances, inputs, settings, augment)


class LongSceneDataset(Dataset):
    """Its own items are the recordings, for checks and reports."""

    _long_mixer: LongMixer

    def drop(self, causes: Mapping[int, str]) -> None:
        super().drop(causes)
        self._pool: Pool | None = None

    @property
    def pool(self) -> Pool:
        if not self._pool:
            assert self.settings.long_scenes
            is_word = self.settings.long_scenes.is_word
            classes = next((each.classes for each in self.inputs.values() if isinstance(each, ActivityInput)), ())
            self._pool = Pool(self.utterances, self.sounds.samples_of, self.sounds.form.sample_rate, classes, is_word)
            kinds = [self._pool.voices, self._pool.others] if is_word else [self._pool.voices]
            may_lack_one = self.settings.keywords and self.split != "train"  # any corpus of words can be scored
            if not (any(kinds) if may_lack_one else all(kinds)):
                raise NervpyError(f"the {self.split} set has no sound {self._lacking(self._pool)}")
        return self._pool

    def _lacking(self, pool: Pool) -> str:
        if self.settings.keywords:
            return f"of {'other words than the keywords' if pool.voices else 'a keyword'}; add recordings of some"
        return f"from {'data.others' if pool.voices else 'data.path'}; add recordings there"

    def as_scored(self) -> Dataset:
        return self.in_scenes()

    def in_scenes(self, *keys: int | str) -> "LongSceneDataset":
        if self.is_in_scenes and not keys:
            return self
        settings = self.settings.long_scenes
        assert settings
        seeds = keys or (self.split, settings.seed)
        mixer = LongMixer(self.pool, settings, seeds, bool(keys), self.mined, self.sounds.noise)
        view = copy.copy(self)
        view.is_in_scenes, view._long_mixer = True, mixer
        count = max(1, round(60 * (settings.minutes if keys else settings.held_out_minutes) / settings.seconds))
        view.frames = np.full(count, next(iter(self.sounds.inputs.values())).analyzer.count(mixer.samples))
        return view

    def __len__(self) -> int:
        return len(self.frames)

    def scenes(
        self, indices: Sequence[int], keys: Sequence[Keys] | None = None, with_clean: bool = False
    ) -> list[Scene]:
        return list(map(self._long_mixer.scene, indices))

    def _mixed(self, indices: Sequence[int], names: Sequence[str], keys: Any) -> dict[str, list[Matrix]]:
        items: dict[str, list[Matrix]] = {name: [] for name in names}
        for scene in map(self._long_mixer.scene, indices):  # one at a time, while its audio is in the cache
            features = self.sounds.features([scene], names)
            for name, own in items.items():
                own += features.get(name) or [self.sounds.timing(scene).at_frames(scene.classes, scene.tick)]
        return items
