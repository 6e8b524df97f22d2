"""A corpus with its inputs: checked, with features ready, and able to give any batch."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat, read_audio, sample_rate_of
from nervpy.data.augment import AugmentSettings, FeatureAugmenter, WaveformAugmenter
from nervpy.data.cache import DiskCache, RecordingStore
from nervpy.data.clips import read_all
from nervpy.data.inputs import Input
from nervpy.data.inputs.audio import Analyzer, AudioInput
from nervpy.data.noise import Noise
from nervpy.data.sequences import Batch, Sequences
from nervpy.data.settings import DataSettings
from nervpy.data.utterance import Recording, Utterance
from nervpy.errors import NervpyError

RATE_VOTERS = 15


def corpus_sample_rate(utterances: Sequence[Utterance]) -> int:
    """The commonest rate among a spread of files, so that one odd file is the one reported."""
    spread = utterances[:: max(1, len(utterances) // RATE_VOTERS)]
    files = [file for u in spread if u.audio and (file := u.audio.first_file)]
    if not (votes := Counter(filter(None, map(sample_rate_of, files)))):
        read_audio(files[0])  # none can be read, and this says why
    return votes.most_common(1)[0][0]


def analyze_all(recordings: Sequence[Recording], form: AudioFormat, analyzer: Analyzer) -> list[Matrix | NervpyError]:
    results = read_all(recordings, form)
    signals = {}
    for k, samples in enumerate(results):
        if not isinstance(samples, NervpyError):
            try:
                analyzer.check(samples)
                signals[k] = samples
            except NervpyError as error:
                results[k] = NervpyError(f"{recordings[k].name}: {error}")
    for k, frames in zip(signals, analyzer(list(signals.values())) if signals else ()):
        results[k] = frames
    return results


class Dataset:
    """One split. Making it reads every utterance; `problems` then has the bad ones, by key."""

    def __init__(
        self,
        split: str,
        utterances: Sequence[Utterance],
        inputs: Mapping[str, Input],
        settings: DataSettings,
        augment: AugmentSettings | None = None,
    ) -> None:
        self.split, self.utterances, self.inputs, self.augment = split, utterances, inputs, augment
        self.problems: dict[str, str] = {}
        self.lengths: dict[str, Matrix] = {}  # each input's frames in each utterance, before augmentation
        self.encoded: dict[str, list[Matrix]] = {}
        self._audio = {name: each for name, each in inputs.items() if isinstance(each, AudioInput)}
        self._features: dict[str, RecordingStore] = {}
        self._mix = self._augment_waveform = None
        # Features cannot be cached if the waveform changes.
        self.computes_features = bool(self._audio and (settings.mix or (augment and augment.changes_waveform)))
        if self._audio:
            self.form = AudioFormat(next(iter(self._audio.values())).sample_rate, settings.resample, settings.channel)
            self._waveforms = RecordingStore(partial(read_all, form=self.form))
            if settings.mix:
                self._mix = Noise(settings.mix, self.form, randomness.generator("mix", split, settings.mix.seed), split)
            if augment and augment.changes_waveform:
                self._augment_waveform = WaveformAugmenter(augment, self.form, randomness.generator("augment"))
            self._prepare_audio()
        for name in (name for name in inputs if name not in self._audio):
            self.encoded[name] = [self._encode(inputs[name], utterance) for utterance in utterances]
            self.lengths[name] = np.array([len(item) for item in self.encoded[name]])
        self.frames: Matrix = np.max(list(self.lengths.values()), 0)

    def __len__(self) -> int:
        return len(self.utterances)

    def batch(self, indices: Sequence[int], rng: np.random.Generator | None = None) -> Batch:
        """With `rng` the batch is augmented. Without, it is the same every time."""
        augmenter = FeatureAugmenter(self.augment, len(indices), rng) if rng and self.augment and self._audio else None
        encoded = self.unfinished(indices, self.inputs, rng)
        return Batch({name: each.finish(encoded[name], augmenter) for name, each in self.inputs.items()})

    def unfinished(
        self, indices: Sequence[int], names: Iterable[str], rng: np.random.Generator | None = None
    ) -> dict[str, Sequences]:
        """The named inputs before `Input.finish`."""
        signals = [self.signals(index, rng) for index in indices] if self.computes_features else []
        analyzed: dict[tuple[str, str], Sequences] = {}
        found = {}
        for name in names:
            if (each := self._audio.get(name)) is None:
                found[name] = Sequences.pad([self.encoded[name][index] for index in indices])
                continue
            if (key := (each.source, each.analysis)) not in analyzed and signals:
                chosen = [pair[each.source == "clean"] for pair in signals]
                analyzed[key] = Sequences.pad(each.analyzer([_with_a_frame(s, each.analyzer) for s in chosen]))
            elif key not in analyzed:
                store = self._features[each.analysis]
                analyzed[key] = Sequences.pad([store[_recording(self.utterances[k], each.source)] for k in indices])
            found[name] = analyzed[key]
        return found

    def signals(self, index: int, rng: np.random.Generator | None = None) -> tuple[Matrix, Matrix]:
        """An utterance's audio and its clean signal."""
        utterance = self.utterances[index]
        audio = self._waveforms[_recording(utterance, "audio")]
        clean = self._waveforms[utterance.clean] if utterance.clean else audio
        if rng and self._augment_waveform:
            audio, clean = self._augment_waveform(audio, clean, rng)
        if self._mix:
            audio = self._mix.added_to(audio, rng or randomness.generator(utterance.key, self._mix.settings.seed))
        return audio, clean

    def _prepare_audio(self) -> None:
        is_live = self.computes_features
        for name, each in self._audio.items():
            if not is_live and each.analysis not in self._features:
                compute = partial(analyze_all, form=self.form, analyzer=each.analyzer)
                self._features[each.analysis] = RecordingStore(compute, DiskCache(f"{each.analysis} {self.form}"))
            store = self._waveforms if is_live else self._features[each.analysis]
            recordings = [_recording(utterance, each.source) for utterance in self.utterances]
            failures = store.prepare(recordings)
            lengths = [store.lengths.get(recording, 0) for recording in recordings]
            self.lengths[name] = np.array([each.analyzer.count(size) for size in lengths] if is_live else lengths)
            for utterance, recording, frames in zip(self.utterances, recordings, self.lengths[name]):
                if not frames:
                    short = f"{recording.name}: is shorter than one window of {each.analyzer.size} samples"
                    self.problems.setdefault(utterance.key, str(failures.get(recording, short)))
        if twins := [(u.key, u.audio, u.clean) for u in self.utterances if u.audio and u.clean]:
            self._waveforms.prepare([recording for _, *pair in twins for recording in pair])
            for key, *pair in twins:
                if len(sizes := {self._waveforms.lengths.get(recording, 0) for recording in pair}) > 1:
                    self.problems.setdefault(key, f"{key}: it and its clean twin have {sorted(sizes)} samples")

    def _encode(self, each: Input, utterance: Utterance) -> Matrix:
        try:
            return each.encode(utterance)
        except NervpyError as error:
            self.problems.setdefault(utterance.key, f"{utterance.key}: {str(error).removeprefix(f'{utterance.key}: ')}")
            return np.zeros((0, 1), np.float32)


def _recording(utterance: Utterance, source: str) -> Recording:
    recording = (utterance.clean if source == "clean" else None) or utterance.audio
    assert recording is not None  # a reader that offers audio gives it for every utterance
    return recording


def _with_a_frame(samples: Matrix, analyzer: Analyzer) -> Matrix:
    """A faster speed may leave less than a window."""
    return samples if analyzer.count(len(samples)) else np.pad(samples, (0, analyzer.size - len(samples)))
