"""Features and overlap-add for audio that comes in pieces. They give what the whole signal would."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.inputs.audio import AudioInput
from nervpy.data.sequences import Sequences
from nervpy.data.stft import STFT
from nervpy.runtime.streaming.window import WindowStage


class Framer:
    """Gives the samples of the windows that are complete, and keeps the overlap for the next."""

    def __init__(self, each: AudioInput) -> None:
        self._analyzer = each.analyzer
        self._kept = np.zeros(each.analyzer.lead, np.float32)
        self._skipped = 0  # samples to come that lie between two windows
        self.samples = 0

    def push(self, samples: Matrix, is_last: bool) -> Matrix:
        analyzer = self._analyzer
        self.samples += len(samples)
        padding = np.zeros(analyzer.tail(self.samples) if is_last and self.samples else 0, np.float32)
        joined = np.concatenate([self._kept, samples[self._skipped :], padding])
        windows = max(0, 1 + (len(joined) - analyzer.size) // analyzer.shift)
        self._kept = joined[windows * analyzer.shift :]
        self._skipped = max(0, self._skipped - len(samples), windows * analyzer.shift - len(joined))
        return joined if windows else joined[:0]


class FeatureStream:
    def __init__(self, each: AudioInput) -> None:
        self._each = each
        self._framer = Framer(each)
        self._normalizer = replace(each.normalizer)  # a copy of its own, for the running mean
        reach = int(each.look_ahead) - each.offsets[-1]
        self._derive = WindowStage(_on_one(lambda batch: each.derive(batch, None)), [each.columns], reach, reach)
        self._splice = WindowStage(_on_one(each.spliced), [each.width], each.settings.splice, each.offsets[-1])

    def push(self, samples: Matrix, is_last: bool) -> Matrix:
        analyzed = self._each.analyzer.unpadded(self._framer.push(samples, is_last))
        (derived,) = self._derive.push([analyzed], is_last)
        return self._splice.push([self._normalizer.go_on(derived)], is_last)[0]


class Resynthesis:
    """Keeps the noisy spectra until the model's frames for them come, then adds the cleaned windows up."""

    def __init__(self, each: AudioInput, stft: STFT, clean: Callable[[Matrix, Matrix], Matrix]) -> None:
        self._stft = stft
        self._clean = clean
        self._framer = Framer(each)
        self._spectra = np.empty((0, stft.bins), np.complex64)
        self._overlap = np.zeros(stft.lead, np.float32)
        self._position = -stft.lead  # of the next sample to go out; the lead is not a part of the signal

    def push(self, samples: Matrix, output: Matrix, is_last: bool) -> Matrix:
        stft = self._stft
        frames = len(output)
        spectra = np.concatenate([self._spectra, stft.spectra(self._framer.push(samples, is_last))])
        audio = stft.overlap_add(self._clean(output, spectra[:frames]))
        self._spectra = spectra[frames:]
        audio[: stft.lead] += self._overlap
        first, count = self._position, frames * stft.shift
        self._overlap = audio[count:]
        self._position = first + count
        return audio[max(0, -first) : max(0, min(count, self._framer.samples - first))]


def _on_one(function: Callable[[Sequences], Sequences]) -> Callable[[Sequence[Matrix]], Sequence[Matrix]]:
    return lambda inputs: function(Sequences.pad(inputs)).unpad()
