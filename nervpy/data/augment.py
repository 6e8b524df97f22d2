"""Random changes to training data: first to the waveform, then to the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat, resample
from nervpy.data.clips import Clips
from nervpy.data.fourier import scaled_rfft
from nervpy.data.noise import NoiseSettings, Probability
from nervpy.data.sequences import Sequences
from nervpy.validation import Milliseconds, NotNegative, Whole, check_range

Factor = Annotated[float, Ge(0.25), Le(4)]

Masks = Annotated[int, Ge(0), Le(1000)]
LOG_POWER_PER_DB = np.log(10) / 10
RIPPLES = 4  # across the spectrum
PACE_STRETCHES = {6: 1.0, 50: 0.6}  # the frames of a sound and of a word, each with its share of `pace`


@dataclass(frozen=True, kw_only=True)
class ReverbSettings:
    path: Path  # a folder of room impulse responses
    probability: Probability = 0.5


@dataclass(frozen=True, kw_only=True)
class AugmentSettings:
    # On the waveform, so features are computed anew in each epoch.
    speed: tuple[Factor, Factor] | None = None
    shift_ms: Milliseconds = 0.0
    reverb: ReverbSettings | None = None
    noise: NoiseSettings | None = None
    # On cached features, at almost no cost.
    gain: tuple[float, float] | None = None  # dB
    tempo: tuple[Factor, Factor] | None = None
    pace: Annotated[float, Ge(0), Le(1)] | None = None  # the most that the logarithm of a sound's tempo wanders
    warp: NotNegative = 0.0  # mel bins
    bend: NotNegative | None = None  # mel bins
    equalize: NotNegative = 0.0  # dB
    frequency_masks: Masks = 0
    frequency_mask_bins: Whole = 6
    time_masks: Masks = 0
    time_mask_frames: Whole = 8

    def __post_init__(self) -> None:
        for name in ("speed", "gain", "tempo"):
            check_range(name, getattr(self, name))

    @property
    def changes_waveform(self) -> bool:
        return bool(self.speed or self.shift_ms or self.reverb or self.noise)

    @property
    def needs_log_mel(self) -> bool:
        changes = self.tempo, self.pace, self.warp, self.bend, self.equalize, self.frequency_masks, self.time_masks
        return any(changes)


class WaveformAugmenter:
    """Speed and shift move the clean signal along with the audio. Reverberation touches the audio alone."""

    def __init__(self, settings: AugmentSettings, form: AudioFormat) -> None:
        self.settings, self.rate = settings, form.sample_rate
        self.rooms = Clips(settings.reverb.path, form) if settings.reverb else None

    def __call__(self, audio: Matrix, clean: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        speed = rng.uniform(*self.settings.speed) if self.settings.speed else 1.0
        shift = round(rng.uniform(-1, 1) * self.settings.shift_ms * self.rate / 1000)
        moved = self._moved(audio, speed, shift)
        clean = moved if clean is audio else self._moved(clean, speed, shift)
        audio = moved
        if self.rooms and self.settings.reverb and rng.random() < self.settings.reverb.probability:
            audio = reverberate(audio, self.rooms.draw(rng))
        return audio, clean

    def _moved(self, samples: Matrix, speed: float, shift: int) -> Matrix:
        if speed != 1:
            samples = resample(samples, self.rate * speed, self.rate, "LQ")
        # Silence goes before or after, so that a shift never cuts speech off.
        return np.pad(samples, (max(shift, 0), max(-shift, 0))) if shift else samples


def reverberate(samples: Matrix, response: Matrix) -> Matrix:
    """The same length and power as `samples`, with the direct sound where it was."""
    direct = int(np.abs(response).argmax())
    response = response[: direct + len(samples)]
    size = 1 << (len(samples) + len(response)).bit_length()
    spectrum = size**2 * scaled_rfft(samples, size) * scaled_rfft(response, size)
    wet = np.fft.irfft(spectrum)[direct : direct + len(samples)]
    return np.asarray(wet * np.sqrt((samples @ samples) / max(wet @ wet, 1e-30)), np.float32)


class FeatureAugmenter:
    """The changes to one batch. Every audio input of the batch gets the same gains and tempo."""

    def __init__(
        self, settings: AugmentSettings, streams: int, rng: np.random.Generator, share: slice = slice(None)
    ) -> None:
        """It draws for all the streams, so that a `share` of them changes as it would in the whole batch."""
        self.settings = settings
        self.rng = rng
        self._streams = streams
        self._share = share
        self.gains = self._draw(1, *settings.gain or (0, 0)).astype(np.float32)
        self.tempo = rng.uniform(*settings.tempo or (1, 1))  # one for the batch, so that it adds no padding
        self._pace_seeds = rng.integers(2**63, size=streams)[share].tolist() if settings.pace else []

    def _draw(self, columns: int, lowest: float, highest: float) -> Matrix:
        return self.rng.uniform(lowest, highest, (self._streams, columns))[self._share]

    def on_magnitudes(self, batch: Sequences) -> Sequences:
        return batch._replace(values=batch.values * 10 ** (self.gains / 20))

    def on_log_mel(self, batch: Sequences) -> Sequences:
        """The last column is the frame's log energy."""
        values, lengths = batch
        _, streams, columns = values.shape
        bins = values.shape[2] - 1
        if self.tempo != 1:
            lengths = np.ceil(lengths / self.tempo).astype(np.intp)
            steps = (np.arange(lengths.max()) * self.tempo).astype(np.intp)
            values = values[np.minimum(steps, len(values) - 1)]
        if self.settings.warp or self.settings.bend:
            values = (values.transpose(1, 0, 2) @ self._warps(streams, bins)).transpose(1, 0, 2)
        offsets = np.broadcast_to(self.gains, (streams, columns)).copy()
        if self.settings.equalize:
            depths = self._draw(RIPPLES, -1, 1) / np.arange(1, RIPPLES + 1)
            offsets[:, :bins] += self.settings.equalize * depths @ _ripples(bins)
        return Sequences(np.add(values, offsets * np.float32(LOG_POWER_PER_DB), order="C"), lengths)

    def at_changing_pace(self, batches: Sequence[Sequences]) -> list[Sequences]:
        """Drops frames here and repeats them there. The batches share their lengths, keep them, and change alike."""
        lengths = batches[0].lengths
        steps = np.zeros(batches[0].values.shape[:2], np.intp)
        for stream, (length, seed) in enumerate(zip(lengths.tolist(), self._pace_seeds)):
            if length > 1:
                places = self._paces(length - 1, np.random.default_rng(seed)).cumsum()
                steps[1:length, stream] = np.rint(places * ((length - 1) / places[-1]))
        return [Sequences(each.values[steps, np.arange(len(lengths))], lengths) for each in batches]

    def _paces(self, frames: int, rng: np.random.Generator) -> Matrix:
        drifts = (
            rng.uniform(-share, share, frames // size + 1).repeat(size)[:frames]
            for size, share in PACE_STRETCHES.items()
        )
        return np.asarray(np.exp(sum(drifts) * (self.settings.pace or 0)))

    def mask(self, batch: Sequences, bins: int) -> None:
        """SpecAugment, on normalised features. A time mask covers at most a fifth of its utterance."""
        values, lengths = batch
        if count := self.settings.frequency_masks:
            sizes = np.full(len(lengths), bins)
            kept = self._outside_bands(count, np.minimum(sizes, self.settings.frequency_mask_bins), sizes, bins)
            values *= np.tile(kept.T, values.shape[2] // bins)
        if count := self.settings.time_masks:
            widest = np.minimum(self.settings.time_mask_frames, lengths // 5)
            values *= self._outside_bands(count, widest, lengths, len(values))[:, :, None]

    def _outside_bands(self, count: int, widest: Matrix, sizes: Matrix, places: int) -> Matrix:
        """[place, stream]: 0 inside any of `count` random bands, and 1 elsewhere."""
        widths = (self._draw(count, 0, 1).T[:, None] * (widest + 1)).astype(np.intp)
        starts = (self._draw(count, 0, 1).T[:, None] * (sizes - widths + 1)).astype(np.intp)
        position = np.arange(places)[:, None]
        return np.asarray(((position < starts) | (position >= starts + widths)).all(0), np.float32)

    def _warps(self, streams: int, bins: int) -> Matrix:
        """For each stream, a matrix that moves the spectrum along the mel axis, as another vocal tract would."""
        place = np.arange(bins)
        reach = np.minimum(1, 3 * place / bins)  # low frequencies move least
        moves = self._draw(1, -1, 1) * self.settings.warp
        if self.settings.bend:  # each formant goes its own way
            moves = moves + self.settings.bend * self._draw(RIPPLES, -1, 1) @ _ripples(bins)
        source = np.clip(place + moves * reach, 0, bins - 1)
        below = np.minimum(source.astype(np.intp), bins - 2)
        stream = np.arange(streams)[:, None]
        matrices = np.zeros((streams, bins + 1, bins + 1), np.float32)
        matrices[stream, below, place] = below + 1 - source
        matrices[stream, below + 1, place] = source - below
        matrices[:, bins, bins] = 1
        return matrices


def _ripples(bins: int) -> Matrix:
    """Rows of ever more half cycles of a cosine."""
    return np.asarray(np.cos(np.pi * np.arange(1, RIPPLES + 1)[:, None] * np.linspace(0, 1, bins)))
