"""From any rate and any channels to what a model takes. The result does not depend on how the audio is cut."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, NervpyWarning

RATES = range(1000, 768_001)
LOUDEST = 16  # mixing may pass 1, but this is a 16-bit sample held as a float
LIVE_SHARE = 0.05  # a channel with this much of the loudest one's energy counts in full
MIXED_AT_ONCE = 1 << 13
OPPOSED = -0.5  # the correlation below which a channel is taken to be wired the other way round


@dataclass(frozen=True)
class AudioFormat:
    """Mono, at this rate."""

    sample_rate: int
    resample: bool = True  # or else another rate is an error
    channel: int | None = None  # by default, all are mixed

    def conform(self, samples: Matrix, rate: int) -> Matrix:
        """A whole recording, from samples x channels."""
        return Converter(self, rate, samples.shape[1]).push(samples, True)[:, 0]

    def warn_if_below(self, rate: int, what: object) -> None:
        if rate < self.sample_rate:
            lack = f"so it lacks the sound above {rate // 2} Hz that the model listens to, and results may be worse"
            message = f"{what}: the sample rate, {rate} Hz, is below the model's {self.sample_rate} Hz, {lack}"
            warnings.warn(message, NervpyWarning, stacklevel=2)


class Converter:
    """Takes samples x channels. It gives one column or, with `keeps_channels` and none chosen, all of them."""

    def __init__(self, form: AudioFormat, rate: int, channels: int, keeps_channels: bool = False) -> None:
        if channels > 1 and not 0 <= (form.channel or 0) < channels:
            raise NervpyError(f"has no channel {form.channel}; its {channels} channels count from 0")
        if rate != form.sample_rate and not form.resample:
            raise NervpyError(f"its sample rate is {rate} Hz, not {form.sample_rate} Hz, and data.resample is false")
        self._channels = channels
        self._chosen = form.channel if channels > 1 else None
        used = channels if self._chosen is None else 1
        self._resampler = Resampler(rate, form.sample_rate, used)
        self._downmix = Downmix(used) if used > 1 and not keeps_channels else None
        self.columns = 1 if self._downmix else used

    def push(self, samples: Matrix, is_last: bool) -> Matrix:
        if self._chosen is not None:
            samples = samples[:, self._chosen, None]
        check_samples(samples)
        converted = self._resampler.push(np.ascontiguousarray(samples, np.float32), is_last)
        return self._downmix.push(converted) if self._downmix else converted

    def all_of(self, blocks: Iterable[Matrix]) -> Iterator[Matrix]:
        yield from (self.push(block, False) for block in blocks)
        yield self.push(np.empty((0, self._channels), np.float32), True)


class Resampler:
    def __init__(self, rate: int, new_rate: int, channels: int) -> None:
        if rate != new_rate and rate not in RATES:
            raise NervpyError(f"its sample rate, {rate} Hz, is not between {RATES[0]:,} and {RATES[-1]:,}")
        self._stream = soxr.ResampleStream(rate, new_rate, channels) if rate != new_rate else None

    def push(self, samples: Matrix, is_last: bool) -> Matrix:
        return self._stream.resample_chunk(samples, is_last) if self._stream else samples


class Restorer:
    """Brings processed audio back to the rate and the length that it came with."""

    def __init__(self, rate: int, own_rate: int, channels: int) -> None:
        self._resampler = Resampler(rate, own_rate, channels)
        self._given = 0

    def push(self, samples: Matrix, own_length: int, is_last: bool) -> Matrix:
        """`own_length` counts the samples that have come so far."""
        missing = own_length - self._given
        restored = self._resampler.push(np.ascontiguousarray(samples, np.float32), is_last)[:missing]
        self._given += len(restored)
        return np.pad(restored, ((0, missing - len(restored)), (0, 0))) if is_last else restored


class Downmix:
    """The mean of the channels that have been live so far, so that a dead one does not lower the level.

    Channels are compared by their changes from sample to sample, in which an offset or hum has little part.
    """

    def __init__(self, channels: int) -> None:
        self._last = np.zeros((channels, 1), np.float32)
        self._energies = np.zeros((channels, 1))
        self._against = np.zeros((channels, 2, 1))  # each channel times the mix of those before it; that mix's energy

    def push(self, samples: Matrix) -> Matrix:
        if len(samples) > MIXED_AT_ONCE:
            parts = np.split(samples, range(MIXED_AT_ONCE, len(samples), MIXED_AT_ONCE))
            return np.concatenate(list(map(self.push, parts)))
        signals = np.hstack([self._last, samples.T])
        changes = np.diff(signals)
        energies = np.hstack([self._energies, changes * changes]).cumsum(1)
        self._last, self._energies, energies = signals[:, -1:], energies[:, -1:], energies[:, 1:]
        enough = LIVE_SHARE * energies.max(0) + np.finfo(np.float32).tiny
        live_channels = np.minimum(energies / enough, 1).sum(0).clip(1)
        total, total_changes = samples[:, 0], changes[0]
        for k in range(1, len(changes)):
            sums = np.hstack([self._against[k], [changes[k] * total_changes, total_changes**2]]).cumsum(1)
            self._against[k], (product, energy) = sums[:, -1:], sums[:, 1:]
            is_opposed = (product < OPPOSED * np.sqrt(energies[k] * energy)) & (energy > enough)
            sign = np.where(is_opposed, np.float32(-1), np.float32(1))
            total, total_changes = total + sign * samples[:, k], total_changes + sign * changes[k]
        return np.asarray(total / live_channels, np.float32)[:, None]


def check_samples(samples: Matrix) -> None:
    peak = np.abs(samples).max(initial=0)
    if not np.isfinite(peak):
        raise NervpyError("holds samples that are NaN or infinite")
    if peak > LOUDEST:
        raise NervpyError(f"reaches {peak:g}; floats must be within [-1, 1], so divide them by 32768")


def resample(samples: Matrix, rate: float, new_rate: float, quality: str = "HQ") -> Matrix:
    return np.asarray(soxr.resample(samples, rate, new_rate, quality))
