"""Kaldi's filterbank, MFCC and delta features.

They are computed here, for many files in one pass, because that is several times faster than kaldi-native-fbank
and leaves the interpreter to other threads. The tests compare the two.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from nervpy.cumat import Matrix, Value, concat, context_rows, log, maximum, row_mean, row_sum, split
from nervpy.data.fourier import scaled_rfft
from nervpy.data.sequences import Sequences
from nervpy.errors import NervpyError
from nervpy.program.description import Description
from nervpy.program.program import Framing
from nervpy.program.values import spread
from nervpy.validation import Count, NotNegative, Window

INT16_SCALE = 32768
FLOOR = np.finfo(np.float32).eps
FRAMES_AT_ONCE = 512
DELTA_REACH = 2  # frames on each side, for each order


@dataclass(frozen=True, kw_only=True)
class MelSettings:
    window_ms: Window = 25
    shift_ms: Window = 10
    bins: Annotated[int, Ge(3), Le(1024)] = 23
    low_hz: NotNegative = 20
    high_hz: float = 0  # zero or less counts down from half the sample rate
    preemphasis: Annotated[float, Ge(0), Le(1)] = 0.97
    window: Literal["povey", "hamming", "hanning", "rectangular"] = "povey"
    remove_dc: bool = True


@dataclass(frozen=True, kw_only=True)
class CepstrumSettings:
    ceps: Count = 13
    lifter: NotNegative = 22
    use_energy: bool = True  # log energy in place of the first coefficient


class MelAnalyzer:
    """Gives each frame's log mel energies, and after them its log energy."""

    def __init__(self, settings: MelSettings, rate: int) -> None:
        self.settings, self.rate = settings, rate
        self.size, self.shift = int(rate * settings.window_ms / 1000), int(rate * settings.shift_ms / 1000)
        if self.size < 2 or self.shift < 1:
            raise NervpyError(f"window_ms and shift_ms are too short for {rate} Hz; they are in milliseconds")
        self.framing = Framing(self.size, self.shift)
        self.fft_size = 1 << (self.size - 1).bit_length()
        cosine = np.cos(2 * np.pi * np.arange(self.size) / (self.size - 1))
        hann = 0.5 - 0.5 * cosine
        windows = {"povey": hann**0.85, "hamming": 0.54 - 0.46 * cosine, "hanning": hann, "rectangular": hann**0}
        self.window = windows[settings.window].astype(np.float32)
        self.mel_matrix = self._triangles()

    def count(self, samples: int) -> int:
        return max(0, 1 + (samples - self.size) // self.shift)

    def check(self, samples: Matrix) -> None:
        if len(samples) < self.size:
            raise NervpyError(f"has {len(samples)} samples, fewer than one window of {self.size}")

    def __call__(self, signals: Sequence[Matrix], in_bulk: bool = False) -> list[Matrix]:
        """`in_bulk` takes a kernel, which is slow to load and gives the same but for rounding."""
        counts = np.array([self.count(len(samples)) for samples in signals])
        ends = np.cumsum(counts)
        firsts = np.cumsum([0, *map(len, signals)])[:-1]
        starts = np.repeat(firsts - self.shift * (ends - counts), counts) + self.shift * np.arange(ends[-1])
        samples = np.concatenate(signals, dtype=np.float32)
        energies = np.empty((len(starts), self.settings.bins + 1), np.float32)
        (self._kernel if in_bulk else self._in_parts)(samples, starts, energies)
        energies *= INT16_SCALE**2
        np.log(np.maximum(energies, FLOOR, out=energies), out=energies)
        return [energies[end - count : end] for end, count in zip(ends.tolist(), counts.tolist())]

    def describe(self, d: Description, samples: Value) -> Value:
        x = d.frames(samples, self.framing) * INT16_SCALE
        if self.settings.remove_dc:
            x = x - row_mean(x)
        windowed = (x - self.settings.preemphasis * concat(x[:1], x[:-1])) * d.row(self.window[None])
        padding = [spread(0, self.fft_size - self.size)] if self.fft_size > self.size else []
        real, imaginary = split(d.rfft(concat(windowed, *padding)), 2)
        energies = d.product(real * real + imaginary * imaginary, self.mel_matrix), row_sum(x * x)
        return concat(*(log(maximum(each, float(FLOOR))) for each in energies))

    def of_white_noise(self, decibels: float) -> Matrix:
        """The frame that white noise at this RMS level, in dBFS, gives on average."""
        angles = 2 * np.pi * np.arange(len(self.mel_matrix)) / self.fft_size
        emphasis = np.abs(1 - self.settings.preemphasis * np.exp(1j * angles)) ** 2
        energies = np.append(emphasis @ self.mel_matrix * (self.window @ self.window), self.size)
        return np.asarray(np.log(energies * INT16_SCALE**2 * 10 ** (decibels / 10)), np.float32)

    @cached_property
    def _kernel(self) -> Callable[[Matrix, Matrix, Matrix], None]:
        from nervpy.kernels.cpu.filterbank import Filterbank

        return Filterbank(self.window, self.settings.preemphasis, self.settings.remove_dc, self.mel_matrix)

    def _in_parts(self, samples: Matrix, starts: Matrix, out: Matrix) -> None:
        windows = np.lib.stride_tricks.sliding_window_view(samples, self.size)
        padded = np.zeros((min(FRAMES_AT_ONCE, len(starts)), self.fft_size), np.float32)
        for first in range(0, len(starts), FRAMES_AT_ONCE):
            part = slice(first, first + FRAMES_AT_ONCE)
            self._energies(windows[starts[part]], padded, out[part])

    def _energies(self, frames: Matrix, padded: Matrix, out: Matrix) -> None:
        if self.settings.remove_dc:
            frames -= frames.mean(1, keepdims=True)
        out[:, -1] = np.einsum("ij,ij->i", frames, frames)
        emphasised = padded[: len(frames), : self.size]
        factor = np.float32(-self.settings.preemphasis)
        np.multiply(frames[:, :-1], factor, out=emphasised[:, 1:])
        emphasised[:, 0] = factor * frames[:, 0]
        emphasised += frames
        emphasised *= self.window
        parts = scaled_rfft(padded[: len(frames)], self.fft_size).view(np.float32)
        parts *= parts
        out[:, :-1] = (parts[:, 0::2] + parts[:, 1::2]) @ self.mel_matrix * self.fft_size**2

    def _triangles(self) -> Matrix:
        """FFT bins x mel bins."""
        low = self.settings.low_hz
        high = self.settings.high_hz + (self.rate / 2 if self.settings.high_hz <= 0 else 0)
        if not low < high <= self.rate / 2:
            raise NervpyError(
                f"low_hz and high_hz give {low:g} to {high:g} Hz, which {self.rate} Hz audio does not hold"
            )
        edges = np.linspace(_mel(low), _mel(high), self.settings.bins + 2)
        mels = _mel(np.arange(self.fft_size // 2 + 1) * self.rate / self.fft_size)[:, None]
        weights: Matrix = np.clip(np.minimum(mels - edges[:-2], edges[2:] - mels) / (edges[1] - edges[0]), 0, None)
        if not weights.any(0).all():
            raise NervpyError(f"{self.settings.bins} mel bins are too many for a window of {self.size} samples")
        return weights.astype(np.float32)


def _mel(hertz: float | Matrix) -> Matrix:
    return np.asarray(1127 * np.log1p(hertz / 700))


def cepstrum_matrix(bins: int, settings: CepstrumSettings) -> Matrix:
    """From a MelAnalyzer's columns to MFCCs: the DCT, the lifter and the choice of energy in one matrix."""
    k = np.arange(settings.ceps)
    matrix = np.zeros((bins + 1, settings.ceps), np.float32)
    matrix[:bins] = np.cos(np.pi / bins * (np.arange(bins)[:, None] + 0.5) * k) * np.sqrt(np.where(k, 2, 1) / bins)
    if settings.lifter:
        matrix *= 1 + settings.lifter / 2 * np.sin(np.pi * k / settings.lifter)
    if settings.use_energy:
        matrix[:, 0] = np.arange(bins + 1) == bins
    return matrix


def delta_filters(order: int) -> Iterator[Matrix]:
    """Kaldi's add-deltas: each order is one filter over the static features, whose edge frames repeat."""
    slope, taps = np.arange(-DELTA_REACH, DELTA_REACH + 1, dtype=np.float32), np.ones(1, np.float32)
    for _ in range(order):
        yield (taps := np.convolve(taps, slope / (slope @ slope)))


def with_deltas(features: Sequences, order: int, in_bulk: bool = False) -> Sequences:
    """`in_bulk` takes a kernel, as in MelAnalyzer."""
    if not order:
        return features
    if in_bulk:
        from nervpy.kernels.cpu.features import filtered_in_time

        return features._replace(values=filtered_in_time(*features, [np.ones(1, np.float32), *delta_filters(order)]))
    steps, streams, width = features.values.shape
    reach = order * DELTA_REACH
    rows = context_rows(features.lengths, np.arange(-reach, steps + reach), [0])[..., 0]
    padded = features.values.reshape(-1, width).take(rows, 0)
    blocks = [features.values]
    for taps in delta_filters(order):
        frames = padded[reach - len(taps) // 2 :].reshape(-1, streams * width)
        windows = np.lib.stride_tricks.sliding_window_view(frames, len(taps), 0)
        blocks.append((windows[:steps] @ taps).reshape(steps, streams, width))
    return features._replace(values=np.concatenate(blocks, 2))


def described_deltas(d: Description, static: Value, order: int) -> Value:
    blocks = [static]
    for taps in delta_filters(order):
        frames = d.window(static, range(-(len(taps) // 2), len(taps) // 2 + 1), edges="repeat")
        blocks.append(d.filter(frames, np.repeat(taps[:, None], static.width, 1)))
    return concat(*blocks)
