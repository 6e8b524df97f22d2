"""A split's audio: its features, from the cache or, where the waveform changes, made anew."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.augment import AugmentSettings, WaveformAugmenter
from nervpy.data.cache import Computed, DiskCache, Store, attempt
from nervpy.data.clips import read_all
from nervpy.data.inputs.audio import Analyzer, AudioInput
from nervpy.data.noise import Noise
from nervpy.data.recordings import Recording
from nervpy.data.settings import DataSettings
from nervpy.data.utterance import Utterance, spread_over
from nervpy.errors import NervpyError, located


def native_formats(utterances: Sequence[Utterance]) -> Counter[tuple[int, int]]:
    """How many of the utterances have each sample rate and number of channels. Bad ones are left out."""
    found = Counter[tuple[int, int]]()
    for audio in (utterance.audio for utterance in utterances if utterance.audio):
        with suppress(NervpyError):
            found.update(filter(None, [audio.native()]))
    return found


def corpus_sample_rate(utterances: Sequence[Utterance]) -> int:
    """The commonest rate among a spread of files, so that one odd file is the one reported."""
    if not (votes := native_formats(spread_over(utterances))):
        with located(utterances[0].key):
            _recording(utterances[0], "audio").native()  # none can be read, and this says why
    return Counter(rate for rate, _ in votes.elements()).most_common(1)[0][0]


class Sounds:
    def __init__(
        self, split: str, inputs: Mapping[str, AudioInput], settings: DataSettings, augment: AugmentSettings | None
    ) -> None:
        rate = next((each.sample_rate for each in inputs.values()), 0)
        self.inputs = inputs
        self.form = AudioFormat(rate, settings.resample, settings.channel)
        self._waveforms = Store(partial(read_all, form=self.form))
        self._mix = self._augment = None
        if inputs and settings.mix:
            self._mix = Noise(settings.mix, self.form, randomness.generator("mix", split, settings.mix.seed), split)
        if augment and augment.changes_waveform:
            self._augment = WaveformAugmenter(augment, self.form, randomness.generator("augment"))
        self.is_live = bool(self._mix or self._augment)  # features cannot be cached if the waveform changes
        by_analysis = {
            each.analysis: Store(
                partial(_analyzed, self.form, each.analyzer), DiskCache(f"{each.analysis} {self.form}")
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
            recordings = [_recording(utterance, each.source) for utterance in utterances]
            failures = store.prepare(recordings)
            sizes = [store.lengths.get(recording, 0) for recording in recordings]
            if self.is_live:
                sizes = [each.analyzer.count(size) * bool(size) for size in sizes]
            lengths[name] = np.array(sizes, np.intp)
            for k in np.flatnonzero(lengths[name] == 0).tolist():
                short = f"{recordings[k].name}: is shorter than one window of {each.analyzer.size} samples"
                causes.setdefault(k, failures.get(recordings[k], short))
        twins = {k: (u.audio, u.clean) for k, u in enumerate(utterances) if self.inputs and u.audio and u.clean}
        self._waveforms.prepare([recording for pair in twins.values() for recording in pair])
        for k, pair in twins.items():
            if len(sizes := sorted({self._waveforms.lengths.get(recording, 0) for recording in pair})) > 1:
                causes.setdefault(k, f"it and its clean twin have {sizes} samples")
        return lengths, causes

    def digest(self, name: str, utterance: Utterance) -> int:
        return self._stores[name].digests[_recording(utterance, self.inputs[name].source)]

    def features(self, name: str, utterance: Utterance) -> Matrix:
        """With no augmentation."""
        if self.is_live:
            return self.changed_features([utterance], [name], None)[name][0]
        return self._stores[name][_recording(utterance, self.inputs[name].source)]

    def changed_features(
        self, utterances: Sequence[Utterance], names: Sequence[str], keys: Sequence[tuple[int | str, ...]] | None
    ) -> dict[str, list[Matrix]]:
        generators = [randomness.generator("waveform", *each) for each in keys] if keys else [None] * len(utterances)
        signals = list(map(self.signals, utterances, generators))
        analyzed: dict[tuple[str, str], list[Matrix]] = {}
        inputs = {name: self.inputs[name] for name in names if name in self.inputs}
        for each in inputs.values():
            if (each.source, each.analysis) not in analyzed:
                chosen = [_with_a_frame(pair[each.source == "clean"], each.analyzer) for pair in signals]
                analyzed[each.source, each.analysis] = each.analyzer(chosen)
        return {name: analyzed[each.source, each.analysis] for name, each in inputs.items()}

    def signals(self, utterance: Utterance, rng: np.random.Generator | None = None) -> tuple[Matrix, Matrix]:
        """An utterance's audio and its clean signal."""
        audio = self._waveforms[_recording(utterance, "audio")]
        clean = self._waveforms[utterance.clean] if utterance.clean else audio
        if rng and self._augment:
            audio, clean = self._augment(audio, clean, rng)
        if self._mix:
            audio = self._mix.added_to(audio, rng or randomness.generator(utterance.key, self._mix.settings.seed))
        return audio, clean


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
