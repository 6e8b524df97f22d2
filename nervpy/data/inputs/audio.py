"""Features of audio."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
from annotated_types import Ge, Le

from nervpy.cumat import Matrix, Value, concat, log, maximum
from nervpy.data import speakers
from nervpy.data.augment import FeatureAugmenter
from nervpy.data.inputs.base import FrameInput, FrameSettings
from nervpy.data.mel import CepstrumSettings, MelAnalyzer, MelSettings, cepstrum_matrix, described_deltas, with_deltas
from nervpy.data.normalize import Normalization
from nervpy.data.sequences import Sequences
from nervpy.data.stft import STFT, ComplexSTFT
from nervpy.program.description import Description
from nervpy.program.program import Framing
from nervpy.validation import SettingError, Window

SPECTRUM_FLOOR = 1e-4  # of a magnitude: about the rounding noise of 16-bit audio


class Analyzer(Protocol):
    """The costly part of a feature, which is what the cache holds."""

    size: int
    shift: int
    framing: Framing

    def describe(self, d: Description, samples: Value) -> Value: ...

    def count(self, samples: int) -> int: ...

    def check(self, samples: Matrix) -> None: ...

    def __call__(self, signals: Sequence[Matrix], in_bulk: bool = False) -> list[Matrix]: ...


class AudioInput(FrameInput):
    analyzer: Analyzer
    sample_rate = 0

    def __init__(self, name: str, settings: FrameSettings) -> None:
        super().__init__(name, settings)
        self.can_be_chained = settings.normalize != "speaker"

    def set_sample_rate(self, rate: int) -> None:
        self.sample_rate = rate

    @property
    def analysis(self) -> str:
        """Everything that the analyzer's output depends on, but the audio."""
        raise NotImplementedError

    def describe(self, d: Description, samples: Value) -> Value:
        """What `analyzer` and `finish` give outside training, as a part of a frame program."""
        x = self.analyzer.describe(d, samples)
        if self.settings.normalize == "speaker":
            x = speakers.described_as_own(d, x, self.settings.speaker_variance)
        return d.window(self.normalizer.describe(d, self.described_derive(d, x)), self.offsets, edges="repeat")

    def described_derive(self, d: Description, analyzed: Value) -> Value:
        return analyzed

    def state(self) -> dict[str, Any]:
        return super().state() | {"sample_rate": self.sample_rate}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.set_sample_rate(state["sample_rate"])
        super().restore(state)


@dataclass(frozen=True, kw_only=True)
class FbankSettings(FrameSettings, MelSettings):
    features: str = "fbank"
    deltas: Annotated[int, Ge(0), Le(4)] = 0  # the order
    floor_db: Annotated[float, Ge(-200), Le(0)] | None = None  # no bin falls below that of white noise at this dBFS


@dataclass(frozen=True, kw_only=True)
class MFCCSettings(FbankSettings, CepstrumSettings):
    def __post_init__(self) -> None:
        if self.ceps > self.bins:
            raise SettingError("ceps", f"ceps ({self.ceps}) cannot be more than bins ({self.bins})")


class MelInput(AudioInput):
    Settings: ClassVar[Any] = FbankSettings
    matrix: Matrix | None = None  # from the log energies to cepstra

    def __init__(self, name: str, settings: FbankSettings) -> None:
        super().__init__(name, settings)
        self.bins = settings.ceps if isinstance(settings, MFCCSettings) else settings.bins
        self.look_ahead += 2 * settings.deltas
        self.set_columns(self.bins * (settings.deltas + 1))

    def set_sample_rate(self, rate: int) -> None:
        self.sample_rate = rate
        self.analyzer = analyzer = MelAnalyzer(self.settings, rate)
        self.floor = None if self.settings.floor_db is None else analyzer.of_white_noise(self.settings.floor_db)

    @cached_property
    def analysis(self) -> str:
        values = [getattr(self.settings, field.name) for field in fields(MelSettings)]
        return f"log mel, version 1: {[value if isinstance(value, str) else float(value) for value in values]}"

    def static(self, energies: Matrix) -> Matrix:
        return energies[..., :-1] if self.matrix is None else energies @ self.matrix

    def derive(self, batch: Sequences, augmenter: FeatureAugmenter | None) -> Sequences:
        if augmenter:
            batch = augmenter.on_log_mel(batch)
        if self.floor is not None:
            batch = batch._replace(values=np.maximum(batch.values, self.floor))
        return with_deltas(batch._replace(values=self.static(batch.values)), self.settings.deltas, bool(augmenter))

    def described_derive(self, d: Description, analyzed: Value) -> Value:
        mel, energy = analyzed[:-1], analyzed[-1:]
        if self.floor is not None:
            mel, energy = maximum(mel, d.row(self.floor[None, :-1])), maximum(energy, float(self.floor[-1]))
        static = mel if self.matrix is None else d.product(concat(mel, energy), self.matrix)
        return described_deltas(d, static, self.settings.deltas)


class MFCCInput(MelInput):
    Settings = MFCCSettings

    def __init__(self, name: str, settings: MFCCSettings) -> None:
        super().__init__(name, settings)
        self.matrix = cepstrum_matrix(settings.bins, settings)


@dataclass(frozen=True, kw_only=True)
class SpectrumSettings(FrameSettings):
    features: str
    window_ms: Window = 32
    shift_ms: Window = 16

    def __post_init__(self) -> None:
        if self.normalize == "speaker" or self.label_delay:
            raise SettingError("features", 'normalize = "speaker" and label_delay need fbank or mfcc features')


@dataclass(frozen=True, kw_only=True)
class MagnitudeSettings(SpectrumSettings):
    normalize: Normalization = "none"


class MagnitudeInput(AudioInput):
    """STFT magnitudes of samples in [-1, 1]. Their number depends on the sample rate."""

    Settings: ClassVar[Any] = MagnitudeSettings
    analyzer: STFT

    def set_sample_rate(self, rate: int) -> None:
        sizes = (round(rate * ms / 1000) for ms in (self.settings.window_ms, self.settings.shift_ms))
        self.sample_rate = rate
        self.analyzer = STFT(*sizes)
        self.set_columns(self.analyzer.bins)

    @property
    def analysis(self) -> str:
        return f"magnitudes, version 1: {self.analyzer.size} {self.analyzer.shift}"

    def derive(self, batch: Sequences, augmenter: FeatureAugmenter | None) -> Sequences:
        return augmenter.on_magnitudes(batch) if augmenter else batch


class ComplexInput(MagnitudeInput):
    """The spectrum itself, with the real parts first."""

    def set_sample_rate(self, rate: int) -> None:
        super().set_sample_rate(rate)
        self.analyzer = ComplexSTFT(self.analyzer.size, self.analyzer.shift)
        self.set_columns(2 * self.analyzer.bins)

    @property
    def analysis(self) -> str:
        return f"complex {super().analysis}"


class SpectrumInput(MagnitudeInput):
    """The logarithm of the magnitudes."""

    Settings = SpectrumSettings

    def derive(self, batch: Sequences, augmenter: FeatureAugmenter | None) -> Sequences:
        return batch._replace(values=np.log(super().derive(batch, augmenter).values + np.float32(SPECTRUM_FLOOR)))

    def described_derive(self, d: Description, analyzed: Value) -> Value:
        return log(analyzed + SPECTRUM_FLOOR)
