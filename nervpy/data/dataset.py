"""A corpus with its inputs: checked, with features ready, and able to give any batch."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data import speakers
from nervpy.data.augment import AugmentSettings, FeatureAugmenter
from nervpy.data.cache import Computed, Store, attempt
from nervpy.data.inputs import Input
from nervpy.data.inputs.audio import AudioInput
from nervpy.data.inputs.base import FrameInput
from nervpy.data.scenes.mixer import Material, Mixer, Scene
from nervpy.data.sequences import Batch, Sequences
from nervpy.data.settings import DataSettings
from nervpy.data.sounds import Keys, Sounds
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError
from nervpy.parallel import ranks

__all__ = ["Dataset", "Keys"]


class Dataset:
    """One split. Making it reads every utterance; `problems` then has the bad ones by key, and the rest remain.

    Its items are the utterances as they were recorded. `in_scenes` gives the same split as a microphone might hear it.
    """

    mined: Matrix = np.zeros((0, 2), np.float32)  # places that the next long scenes should dwell on; see Script

    def __init__(
        self,
        split: str,
        utterances: Sequence[Utterance],
        inputs: Mapping[str, Input],
        settings: DataSettings,
        augment: AugmentSettings | None = None,
    ) -> None:
        self.split = split
        self.utterances = list(utterances)
        self.inputs = inputs
        self.settings = settings
        self.problems: dict[str, str] = {}
        self.lengths: dict[str, Matrix] = {}  # each input's frames in each utterance, before augmentation
        self.is_in_scenes = False
        self.trimmed = 0  # utterances whose inputs differed in length by a few frames
        self.drop({k: u.problem for k, u in enumerate(utterances) if u.problem})
        audio = {name: each for name, each in inputs.items() if isinstance(each, AudioInput)}
        self.augment = augment if audio and augment != AugmentSettings() else None
        self.sounds = Sounds(split, audio, settings, self.augment)
        self._stores = {
            name: Store(partial(_encoded, each), is_cheap=True) for name, each in inputs.items() if name not in audio
        }
        self._speakers: dict[str, dict[str, tuple[Matrix, Matrix]]] = {}
        self._leader = next(
            (k for k, each in inputs.items() if isinstance(each, FrameInput) and not each.follows_frames), ""
        )
        self.drop(self._read())
        self.drop(self._align())
        for name, each in inputs.items():
            if isinstance(each, FrameInput) and each.settings.normalize == "speaker":
                self.drop(self._survey_speakers(name, each))

    def __len__(self) -> int:
        return len(self.utterances)

    @property
    def is_in_memory(self) -> bool:
        return all(store.is_in_memory for store in (*self._stores.values(), *self.sounds.stores))

    def drop(self, causes: Mapping[int, str]) -> None:
        """Move utterances, by their index, to `problems`."""
        for k, cause in causes.items():
            key = self.utterances[k].key
            self.problems.setdefault(key, cause if key in cause.partition(": ")[0] else f"{key}: {cause}")
        kept = [k for k in range(len(self.utterances)) if k not in causes]
        self.utterances = [self.utterances[k] for k in kept]
        self.lengths = {name: lengths[kept] for name, lengths in self.lengths.items()}
        self.frames: Matrix = np.max([np.zeros(len(kept), np.intp), *self.lengths.values()], 0)
        self._mixer: Mixer | None = None
        self._material: Material | None = None

    def as_scored(self) -> "Dataset":
        """The items that the main scores are for, and that inputs take their statistics from."""
        return self

    def in_scenes(self, *keys: int | str) -> "Dataset":
        """Itself, if the recipe has no scenes. Without `keys` they are the fixed ones, for scoring."""
        if not self.sounds.scenes:
            return self
        keys = keys or (self.split, self.sounds.scenes.seed)
        may_chain = all(each.can_be_chained for each in self.inputs.values())
        view = copy.copy(self)
        view.is_in_scenes = True
        view._mixer = self._new_mixer(keys, may_chain)
        analyzer = next(iter(self.sounds.inputs.values())).analyzer
        view.frames = np.array(list(map(analyzer.count, view._mixer.plan.samples.tolist())), np.intp)
        return view

    def _new_mixer(self, keys: Keys | None = None, may_chain: bool = False) -> Mixer:
        self._material = self._material or self.sounds.material(self.utterances)
        return self.sounds.mixer(self._material, keys, may_chain)

    def members(self, index: int) -> list[int]:
        """The utterances that are heard in an item."""
        return self._mixer.members(index) if self._mixer and self.is_in_scenes else [index]

    def scenes(
        self, indices: Sequence[int], keys: Sequence[Keys] | None = None, with_clean: bool = False
    ) -> list[Scene]:
        """The items' audio. `keys` has those of each, to augment it."""
        self._mixer = self._mixer or self._new_mixer()
        return self.sounds.mix(self._mixer, indices, [self.utterances[k].stable_key for k in indices], keys, with_clean)

    def digest(self, name: str, index: int) -> int:
        """Of an input's content."""
        utterance = self.utterances[index]
        return self._stores[name].digests[utterance] if name in self._stores else self.sounds.digest(name, utterance)

    def item(self, name: str, index: int) -> Matrix:
        return self.items(name, [index])[0]

    def items(self, name: str, indices: Sequence[int]) -> list[Matrix]:
        """Frames at an input, before augmentation and normalisation."""
        if self.is_in_scenes or (self.sounds.is_live and name not in self._stores):
            return self._mixed(indices, [name], None)[name]
        return self._stored(name, indices)

    def batch(self, indices: Sequence[int], keys: Keys | None = None, share: slice = slice(None)) -> Batch:
        """With `keys` the batch is augmented. Only the streams in `share` are made, as they are in the whole batch."""
        streams = range(len(indices))[share]
        rng = randomness.generator("augment", *keys) if keys and self.augment else None
        if not streams:
            return Batch.empty({name: each.width for name, each in self.inputs.items()})
        augmenter = FeatureAugmenter(self.augment, len(indices), rng, share) if rng and self.augment else None
        encoded = self.unfinished(indices[share], self.inputs, [(*keys, k) for k in streams] if keys else None)
        finished = {name: each.finish(encoded[name], augmenter) for name, each in self.inputs.items()}
        followers = [name for name, each in self.inputs.items() if each.follows_frames]
        for name in followers:
            finished[name] = finished[name].stretched(finished[self._leader].lengths)
        if augmenter and augmenter.settings.pace:
            framewise = [self._leader, *followers]
            finished |= zip(framewise, augmenter.at_changing_pace([finished[name] for name in framewise]))
        return Batch(finished, first_stream=streams[0])

    def unfinished(
        self, indices: Sequence[int], names: Iterable[str], keys: Sequence[Keys] | None = None
    ) -> dict[str, Sequences]:
        """The named inputs before `Input.finish`. `keys` has those of each utterance."""
        names = list(names)
        items = (
            self._mixed(indices, names, keys) if self.sounds.is_live else {k: self._stored(k, indices) for k in names}
        )
        for name in self._speakers.keys() & names:
            rows = (self._speakers[name][_speaker(self.utterances[k])] for k in indices)
            items[name] = [(item - mean) * scale for item, (mean, scale) in zip(items[name], rows)]
        return {name: Sequences.pad(items[name]) for name in names}

    def _stored(self, name: str, indices: Sequence[int]) -> list[Matrix]:
        find = self._stores[name].__getitem__ if name in self._stores else partial(self.sounds.cached_features, name)
        found = map(find, map(self.utterances.__getitem__, indices))
        return list(map(self.inputs[name].fitted, found, self.lengths[name][list(indices)].tolist()))

    def _mixed(
        self, indices: Sequence[int], names: Sequence[str], keys: Sequence[Keys] | None
    ) -> dict[str, list[Matrix]]:
        scenes = self.scenes(indices, keys, with_clean=any(self.inputs[name].source == "clean" for name in names))
        items = self.sounds.features(scenes, names)
        for name in (name for name in names if name not in items):
            each = self.inputs[name]
            if self.is_in_scenes and (each.can_be_chained or each.follows_frames):
                parts = (self._stored(name, self.members(k)) for k in indices)
                items[name] = [each.in_scene(own, self.sounds.timing(scene)) for own, scene in zip(parts, scenes)]
            else:
                items[name] = self._stored(name, indices)
        return items

    def _read(self) -> dict[int, str]:
        self.lengths, causes = self.sounds.prepare(self.utterances)
        for name, store in self._stores.items():
            failures = store.prepare(self.utterances)
            self.lengths[name] = np.array([store.lengths.get(u, 0) for u in self.utterances], np.intp)
            causes = {k: failures[u] for k, u in enumerate(self.utterances) if u in failures} | causes
        return dict(sorted(causes.items()))

    def _align(self) -> dict[int, str]:
        """Trim the features and whatever follows their frames to the shortest, within the tolerance."""
        if not (followers := [name for name, each in self.inputs.items() if each.follows_frames]):
            return {}
        if not self._leader:
            raise NervpyError(f"inputs.{followers[0]} goes with frames of features, and the model takes none")
        frames = self.lengths[self._leader]
        tolerance = self.settings.length_tolerance
        causes = {}
        common = frames
        is_trimmed = np.zeros(len(self), bool)
        for name in followers:
            each = self.inputs[name]
            covered = np.array(list(map(each.frames_covered, self.lengths[name].tolist(), frames.tolist())), np.intp)
            for k in np.flatnonzero(np.abs(covered - frames) > tolerance).tolist():
                lengths = f"{frames[k]} frames of features and {covered[k]} of its {each.source}"
                causes[k] = f"has {lengths}, and data.length_tolerance is {tolerance}"
            common = np.minimum(common, covered)
            is_trimmed = is_trimmed | (covered != frames)
        alike = [
            name
            for name, each in self.inputs.items()
            if isinstance(each, FrameInput) and np.array_equal(self.lengths[name], frames)
        ]
        self.lengths |= dict.fromkeys([*alike, *followers], common)
        self.trimmed = int(is_trimmed.sum()) - len(causes)
        return causes

    def _survey_speakers(self, name: str, each: FrameInput) -> dict[int, str]:
        """Statistics come from the corpus where it has them, and else from the speaker's utterances in this split."""
        members: dict[str, list[int]] = {}
        for k, utterance in enumerate(self.utterances):
            members.setdefault(_speaker(utterance), []).append(k)

        def rows(indices: list[int]) -> tuple[Matrix, Matrix] | str:
            given = self.utterances[indices[0]].stored.get("cmvn") if each.source == "features" else None
            try:
                totals = (
                    given.read() if given else np.sum([speakers.statistics(self.item(name, k)) for k in indices], 0)
                )
                width = self.item(name, indices[0]).shape[1]
                return speakers.mean_and_scale(totals, width, each.settings.speaker_variance)
            except NervpyError as error:
                return str(error)

        found = dict(zip(members, ranks.shared_map(lambda part: list(map(rows, part)), list(members.values()))))
        self._speakers[name] = {speaker: pair for speaker, pair in found.items() if not isinstance(pair, str)}
        return {k: cause for speaker, cause in found.items() if isinstance(cause, str) for k in members[speaker]}


def _speaker(utterance: Utterance) -> str:
    return str(utterance.fields.get("speaker") or utterance.key)


def _encoded(each: Input, utterances: Sequence[Utterance]) -> list[Computed | str]:
    return [attempt(lambda u=u: Computed.of(each.encode(u))) for u in utterances]  # type: ignore[misc]
