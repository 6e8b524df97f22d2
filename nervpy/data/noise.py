"""Noise from a folder of recordings, or generated, mixed in at a chosen signal-to-noise ratio."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.clips import Clips
from nervpy.data.fourier import scaled_rfft
from nervpy.errors import NervpyError
from nervpy.validation import NotNegative, Whole, check_range

Color = Literal["white", "pink", "brown", "hum"]
Probability = Annotated[float, Ge(0), Le(1)]

SLOPES = {"white": 0.0, "pink": 0.5, "brown": 1.0}  # of amplitude against frequency
LOWEST_HZ = 15  # the slope levels off here, or inaudible rumble would make up nearly all of the power
BANK_SECONDS = 120  # of each colour, generated once for each split and then cut at random
LEVEL_SECONDS = 0.3  # between the points of a changing level


@dataclass(frozen=True, kw_only=True)
class NoiseSettings:
    path: Path | None = None  # a folder of recordings
    voices: Annotated[int, Ge(1), Le(1000)] = (
        1  # how many of them sound at once; several recordings of speech make babble
    )
    colors: tuple[Color, ...] = ()
    snr: tuple[float, float] = (5.0, 20.0)
    probability: Probability = 1.0
    level_change: NotNegative = 0.0  # the noise wanders by up to this many dB either way
    seed: Whole = 0  # for the noise of validation and test data

    def __post_init__(self) -> None:
        check_range("snr", self.snr)
        if self.path is None and not self.colors:
            raise NervpyError("needs a path to a folder of noise, or colors, or both")


class Noise:
    """Each draw blends a random choice of the sources (each colour, and the folder) in random proportions."""

    def __init__(
        self, settings: NoiseSettings, form: AudioFormat, rng: np.random.Generator, split: str | None = None
    ) -> None:
        self.settings, self.rate = settings, form.sample_rate
        self.clips = Clips(settings.path, form, split) if settings.path else None
        self.banks: dict[str, Matrix] = {
            color: self._colored(SLOPES[color], rng) for color in settings.colors if color in SLOPES
        }
        self.sources = [*settings.colors, *(["folder"] if self.clips else [])]

    def added_to(self, samples: Matrix, rng: np.random.Generator, level: float | None = None) -> Matrix:
        """`level` is the signal's RMS, where that is not the samples' own."""
        if rng.random() >= self.settings.probability:
            return samples
        noise = np.zeros(len(samples), np.float32)
        for k in rng.permutation(len(self.sources))[: rng.integers(1, len(self.sources) + 1)]:
            noise += _at_level(self._draw(self.sources[k], len(samples), rng), rng.uniform(0.2, 1))
        if change := self.settings.level_change:
            position = np.arange(len(samples)) / (LEVEL_SECONDS * self.rate) + rng.random()
            levels = 10 ** (rng.uniform(-change, change, int(position[-1]) + 2) / 20)
            noise *= np.interp(position, np.arange(len(levels)), levels)
        level = (level or _rms(samples)) * 10 ** (-rng.uniform(*self.settings.snr) / 20)
        return samples + _at_level(noise, level)

    def _draw(self, source: str, size: int, rng: np.random.Generator) -> Matrix:
        if source == "hum":
            return self._hum(size, rng)
        if source == "folder" and self.clips:
            return np.asarray(
                sum(_at_level(_cut(self.clips.draw(rng), size, rng), 1) for _ in range(self.settings.voices))
            )
        return _cut(self.banks[source], size, rng)

    def _colored(self, slope: float, rng: np.random.Generator) -> Matrix:
        spectrum = scaled_rfft(rng.standard_normal(BANK_SECONDS * self.rate, np.float32), BANK_SECONDS * self.rate)
        hertz = np.arange(len(spectrum), dtype=np.float32) / BANK_SECONDS
        return np.fft.irfft(spectrum * np.maximum(hertz, LOWEST_HZ) ** -slope)

    def _hum(self, size: int, rng: np.random.Generator) -> Matrix:
        """Mains at 50 or 60 Hz, with eight harmonics."""
        harmonics = np.arange(1, 9)[:, None]
        speeds = harmonics * ((50, 60)[rng.integers(2)] * rng.uniform(0.99, 1.01) / self.rate)  # turns a sample
        phases, amplitudes = rng.random((8, 1), np.float32), np.float32(rng.uniform(0.2, 1, (8, 1)) / harmonics)
        # sin(a + b) = sin a cos b + cos a sin b, with a for each block and b within it, takes very few sines.
        block = math.isqrt(size) + 1
        within = speeds * np.arange(block)
        a, b = _angles(within * block + phases), _angles(within)
        starts = np.concatenate([amplitudes * np.sin(a), amplitudes * np.cos(a)])
        return np.asarray(starts.T @ np.concatenate([np.cos(b), np.sin(b)])).reshape(-1)[:size]


def _angles(turns: Matrix) -> Matrix:
    return np.asarray(2 * np.pi * (turns - np.floor(turns)), np.float32)


def _cut(samples: Matrix, size: int, rng: np.random.Generator) -> Matrix:
    if len(samples) > size:
        return samples[rng.integers(len(samples) - size) :][:size]
    return np.resize(np.roll(samples, rng.integers(len(samples))), size)


def _rms(samples: Matrix) -> float:
    return math.sqrt(samples @ samples / len(samples))


def _at_level(samples: Matrix, rms: float) -> Matrix:
    return samples * np.float32(rms / (_rms(samples) or 1))
