"""A split's audio: its features, from the cache or, where it is mixed into scenes, made anew."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.augment import AugmentSettings, WaveformAugmenter
from nervpy.data.cache import Computed, Store, attempt
from nervpy.data.clips import read_all, waveform_store
from nervpy.data.disk_cache import DiskCache
from nervpy.data.inputs.audio import Analyzer, AudioInput
from nervpy.data.noise import Noise
from nervpy.data.recordings import Recording
from nervpy.data.scenes.labels import Timing
from nervpy.data.scenes.mixer import Effects, Material, Mixer, Scene
from nervpy.data.scenes.takes import Take, takes_of
from nervpy.data.settings import DataSettings
from nervpy.data.utterance import Utterance, spread_over
from nervpy.errors import NervpyError, abridge, located

type Keys = tuple[int | str, ...]  # of something's random changes


def corpus_sample_rate(utterances: Sequence[Utterance]) -> int:
    """The commonest rate among a spread of files."""
    votes = Counter[int]()
    for utterance in spread_over(utterances):
        with suppress(NervpyError):
            votes.update(filter(None, [_recording(utterance, "audio").native_rate()]))
    if not votes:
        with located(utterances[0].key):
            _recording(utterances[0], "audio").native_rate()  # none can be read, and this says why
    return votes.most_common(1)[0][0]


class Sounds:
    def __init__(
        self, split: str, inputs: Mapping[str, AudioInput], settings: DataSettings, augment: AugmentSettings | None
    ) -> None:
        rate = next((each.sample_rate for each in inputs.values()), 0)
        self.inputs = inputs
        self.form = AudioFormat(rate, settings.resample, settings.channel)
        self.scenes = settings.scenes if inputs else None
        self._waveforms = waveform_store(self.form, settings.path)
        mix = settings.mix if inputs and (split == "train" or not settings.clean) else None  # pairs are scored as such
        self._mix_seed = mix.seed if mix else 0
        self.noise = Noise(mix, self.form, randomness.generator("mix", split, mix.seed), split) if mix else None
        self._fixed = Effects(noises=[self.noise] if self.noise else ())
        self._random = self._fixed
        if augment and augment.changes_waveform:
            noises = [Noise(augment.noise, self.form, randomness.generator("augment"))] if augment.noise else []
            self._random = Effects(WaveformAugmenter(augment, self.form), [*noises, *self._fixed.noises])
        self.has_effects = any(self._random)
        # Features cannot be cached if the waveform changes.
        self.is_live = bool(self.scenes or self.has_effects or (inputs and settings.long_scenes))
        by_analysis = {
            each.analysis: Store(
                partial(_analyzed, self.form, each.analyzer), DiskCache(f"{each.analysis} {self.form} {settings.path}")
            )
            for each in inputs.values()
        }
        self._stores = {
            name: self._waveforms if self.is_live else by_analysis[k.analysis] for name, k in inputs.items()
        }
        self.stores = list(self._stores.values())

    def prepare(self, utterances: Sequence[Utterance]) -> tuple[dict[str, Matrix], dict[int, str]]:
        """Each input's frames in each utterance, and why some have none."""
        lengths = {}
        causes: dict[int, str] = {}
        for name, each in self.inputs.items():
            store = self._stores[name]
            takes = [self._takes(utterance, each.source) for utterance in utterances]
            failures = store.prepare([take.audio for own in takes for take in own])
            for k, own in enumerate(takes):
                if cause := next((failures[take.audio] for take in own if take.audio in failures), None):
                    causes.setdefault(k, cause)
            sizes = [sum(k.before + store.lengths.get(k.audio, 0) + k.after for k in own) for own in takes]
            lengths[name] = np.array(list(map(each.analyzer.count, sizes)) if self.is_live else sizes, np.intp)
            for k in np.flatnonzero(lengths[name] == 0).tolist():
                causes.setdefault(
                    k, f"{takes[k][0].audio.name}: is shorter than one window of {each.analyzer.size} samples"
                )
        self._warn_of_low_rates()
        return lengths, self._check_twins(utterances) | causes

    def digest(self, name: str, utterance: Utterance) -> int:
        digests = [self._stores[name].digests[take.audio] for take in self._takes(utterance, self.inputs[name].source)]
        return digests[0] if len(digests) == 1 else zlib.crc32(str(digests).encode())

    def digests_of(self, recordings: Sequence[Recording]) -> Mapping[Recording, int]:
        """Of their samples."""
        if failures := list(self._waveforms.prepare(recordings).values()):
            raise NervpyError(failures[0])
        return self._waveforms.digests

    def samples_of(self, utterance: Utterance) -> Matrix:
        return self._waveforms[_recording(utterance, "audio")]

    def cached_features(self, name: str, utterance: Utterance) -> Matrix:
        return self._stores[name][_recording(utterance, self.inputs[name].source)]

    def material(self, utterances: Sequence[Utterance]) -> Material:
        return Material.of([self._takes(utterance, "audio") for utterance in utterances], self._waveforms)

    def mixer(self, material: Material, keys: Keys | None = None, may_chain: bool = False) -> Mixer:
        """Without `keys`, each utterance is as it was recorded."""
        return Mixer(material, self.form.sample_rate, self.scenes if keys else None, may_chain, keys or ())

    def mix(
        self, mixer: Mixer, indices: Sequence[int], names: Sequence[str], keys: Sequence[Keys] | None, with_clean: bool
    ) -> list[Scene]:
        """With `keys` the scenes are augmented. Without, each has the noise that goes with its name."""
        effects = self._random if keys else self._fixed
        seeds = [("waveform", *each) for each in keys] if keys else [(name, self._mix_seed) for name in names]
        generators = [randomness.generator(*each) for each in seeds] if any(effects) else []
        return mixer.mix(indices, effects, generators, with_clean)

    def features(self, scenes: Sequence[Scene], names: Sequence[str]) -> dict[str, list[Matrix]]:
        analyzed: dict[tuple[str, str], list[Matrix]] = {}
        inputs = {name: self.inputs[name] for name in names if name in self.inputs}
        for each in inputs.values():
            if (each.source, each.analysis) not in analyzed:
                signals = [scene.clean if each.source == "clean" else scene.audio for scene in scenes]
                signals = [_with_a_frame(samples, each.analyzer) for samples in signals]
                analyzed[each.source, each.analysis] = each.analyzer(signals, in_bulk=True)
        return {name: analyzed[each.source, each.analysis] for name, each in inputs.items()}

    def timing(self, scene: Scene) -> Timing:
        analyzer = next(iter(self.inputs.values())).analyzer
        frames = max(1, analyzer.count(len(scene.audio)))
        return Timing(scene.spans, frames, analyzer.shift, analyzer.size / 2 - analyzer.framing.lead)

    def _takes(self, utterance: Utterance, source: str) -> list[Take]:
        recording = _recording(utterance, source)
        if self.scenes:
            return takes_of(recording, utterance.clean, self.form.sample_rate)
        return [Take(recording, utterance.clean)]

    def _check_twins(self, utterances: Sequence[Utterance]) -> dict[int, str]:
        twins = {k: (u.audio, u.clean) for k, u in enumerate(utterances) if self.inputs and u.audio and u.clean}
        self._waveforms.prepare([recording for pair in twins.values() for recording in pair])
        sizes = {k: sorted({self._waveforms.lengths.get(each, 0) for each in pair}) for k, pair in twins.items()}
        return {k: f"it and its clean twin have {both} samples" for k, both in sizes.items() if len(both) > 1}

    def _warn_of_low_rates(self) -> None:
        rates = {each: rate for store in self.stores for each, rate in store.own_rates.items()}
        if low := [each for each, rate in rates.items() if rate < self.form.sample_rate]:
            self.form.warn_if_below(min(map(rates.__getitem__, low)), abridge([each.name for each in low], 1))


def _analyzed(form: AudioFormat, analyzer: Analyzer, recordings: Sequence[Recording]) -> list[Computed | str]:
    """The digest is that of the samples, which is the same on every machine."""

    def checked(recording: Recording, read: Computed) -> Computed:
        with located(recording.name):
            analyzer.check(read.values)
        return read

    results = [
        read if isinstance(read, str) else attempt(partial(checked, recording, read))
        for recording, read in zip(recordings, read_all(recordings, form))
    ]
    signals = [each.values for each in results if not isinstance(each, str)]
    frames = iter(analyzer(signals) if signals else ())
    return [each if isinstance(each, str) else each._replace(values=next(frames)) for each in results]


def _recording(utterance: Utterance, source: str) -> Recording:
    recording = (utterance.clean if source == "clean" else None) or utterance.audio
    assert recording is not None  # a reader that offers audio gives it for every utterance that has no problem
    return recording


def _with_a_frame(samples: Matrix, analyzer: Analyzer) -> Matrix:
    """A faster speed may leave less than a window."""
    return samples if analyzer.count(len(samples)) else np.pad(samples, (0, analyzer.size - len(samples)))
