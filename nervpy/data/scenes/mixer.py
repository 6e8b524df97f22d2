"""Makes the audio of scenes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.augment import WaveformAugmenter
from nervpy.data.cache import Store
from nervpy.data.noise import Noise
from nervpy.data.recordings import Recording
from nervpy.data.scenes import plan
from nervpy.data.scenes.floors import make_floors
from nervpy.data.scenes.settings import SceneSettings
from nervpy.data.scenes.takes import Take
from nervpy.data.utterance import Placed

AS_RECORDED = SceneSettings(pauses=0, silence=1, background=0, chain=0)


class Scene(NamedTuple):
    audio: Matrix
    clean: Matrix  # with no noise and no room; empty unless it was asked for
    spans: Matrix  # each take's first sample and its end; in a long scene, each word's
    classes: Matrix = np.zeros(0)  # of a long scene, at each tick
    tick: float = 0  # samples
    keywords: Matrix = np.zeros(0)  # of a long scene, each word's class
    spoken: Sequence[Placed] = ()  # in a long scene


class Effects(NamedTuple):
    """What is drawn for each scene by itself."""

    on_takes: WaveformAugmenter | None = None
    noises: Sequence[Noise] = ()  # that run through the whole scene


class Material(NamedTuple):
    """What a split's scenes are made of, in any epoch."""

    takes: Sequence[Take]
    sizes: plan.Takes
    waveforms: Store[Recording]

    @staticmethod
    def of(utterances: Sequence[Sequence[Take]], waveforms: Store[Recording]) -> "Material":
        takes = [take for own in utterances for take in own]
        sizes = np.array([(waveforms.lengths[take.audio], take.before, take.after) for take in takes], np.intp)
        return Material(takes, plan.Takes(np.array(list(map(len, utterances))), *sizes.T), waveforms)


class Mixer:
    """A scene for each utterance. `keys` decide the pauses and floors; without settings there are none."""

    def __init__(
        self,
        material: Material,
        rate: int,
        settings: SceneSettings | None = None,
        may_chain: bool = False,
        keys: Sequence[int | str] = (),
    ) -> None:
        self._takes, sizes, self._waveforms = material
        rng = randomness.generator("scenes", *keys)
        self.plan = plan.draw(sizes, settings or AS_RECORDED, rate, may_chain, rng)
        self._floors = make_floors(rate, rng) if settings else None

    def members(self, scene: int) -> list[int]:
        follower = int(self.plan.followers[scene])
        return [scene] if follower == plan.NOBODY else [scene, follower]

    def mix(
        self, indices: Sequence[int], effects: Effects, generators: Sequence[np.random.Generator], with_clean: bool
    ) -> list[Scene]:
        """`generators` has one for each scene, if there are effects. A scene does not depend on the others."""
        scenes = np.asarray(indices)
        slots = self.plan.slots(scenes)
        slot_counts = np.diff(self.plan.first_slots)[scenes]
        owners = np.repeat(np.arange(len(scenes)), slot_counts)
        has_take = self.plan.takes[slots] != plan.NOBODY
        pairs = [self._read(self._takes[k]) for k in self.plan.takes[slots[has_take]].tolist()]
        if effects.on_takes:
            pairs = [effects.on_takes(*pair, generators[k]) for pair, k in zip(pairs, owners[has_take])]

        pauses, sizes = self.plan.pauses[slots], np.zeros(len(slots), np.intp)
        sizes[has_take] = [len(audio) for audio, _ in pairs]
        ends = np.cumsum(pauses + sizes)
        starts = ends - sizes
        edges = np.append(0, ends[~has_take])
        audio, energies = _laid_out([audio for audio, _ in pairs], starts[has_take], edges[-1])
        clean = _laid_out([clean for _, clean in pairs], starts[has_take], edges[-1])[0] if with_clean else audio[:0]
        levels = np.sqrt(np.bincount(owners[has_take], energies) / np.bincount(owners, sizes))

        parts = list(map(slice, edges[:-1].tolist(), edges[1:].tolist()))
        for noise in effects.noises:
            for part, level, rng in zip(parts, levels.tolist(), generators):
                audio[part] = noise.added_to(audio[part], rng, level)
        if self._floors is not None:
            self._add_floors(audio, edges[:-1], np.diff(edges), self.plan.backgrounds, scenes, levels)
            is_cut = self.plan.is_cut[slots] & (pauses > 0)
            for end, pause in zip(starts[is_cut].tolist(), pauses[is_cut].tolist()):
                audio[end - pause : end] = 0
            self._add_floors(audio, starts - pauses, pauses, self.plan.floors, slots, levels[owners])

        spans = np.stack([starts, ends], 1) - edges[owners, None]
        lasts = np.flatnonzero(~has_take).tolist()
        return [
            Scene(audio[part], clean[part], spans[last + 1 - count : last])
            for part, last, count in zip(parts, lasts, slot_counts.tolist())
        ]

    def _read(self, take: Take) -> tuple[Matrix, Matrix]:
        audio = self._waveforms[take.audio]
        return audio, self._waveforms[take.clean] if take.clean else audio

    def _add_floors(
        self, audio: Matrix, starts: Matrix, sizes: Matrix, floors: plan.Floors, chosen: Matrix, speech_levels: Matrix
    ) -> None:
        from nervpy.kernels.cpu.stretches import add_stretches

        assert self._floors is not None
        places = (floors.place[chosen] * self._floors.size).astype(np.intp)
        add_stretches(audio, starts, sizes, self._floors, places, floors.level[chosen] * speech_levels)


def _laid_out(signals: Sequence[Matrix], starts: Matrix, total: int) -> tuple[Matrix, Matrix]:
    """The signals in silence, and the energy of each."""
    from nervpy.kernels.cpu.stretches import add_stretches

    out = np.zeros(total, np.float32)
    sizes = np.array(list(map(len, signals)))
    joined = np.concatenate(signals, dtype=np.float32)[None]
    return out, add_stretches(out, starts, sizes, joined, np.cumsum(sizes) - sizes, np.ones(len(sizes)))
