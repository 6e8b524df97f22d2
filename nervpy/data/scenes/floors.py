"""What a microphone gives when nobody speaks: hiss, rumble and hum, in many colours."""

import numpy as np

from nervpy.cumat import Matrix

FLOORS = 48
LEAST_SECONDS = 2
SLOPES = (-0.3, 0, 0, 0.25, 0.5, 0.5, 1, 1, 2, 4)  # of amplitude against frequency: 0 is white, and 1 brown
RIPPLES = 6
HARMONICS = 12


def make_floors(rate: int, rng: np.random.Generator) -> Matrix:
    """Floors x samples, each of unit power. They are made as spectra, so each loops with no click."""
    size = 1 << (LEAST_SECONDS * rate - 1).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / rate).astype(np.float32)
    spectra = rng.standard_normal((FLOORS, 2 * len(hertz)), np.float32).view(np.complex64) * _colours(hertz, rng)
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True)
    for spectrum in spectra[::3]:
        spectrum *= 10 ** rng.uniform(-3, 0)  # from bare hum to hum in hiss
        _add_hum(spectrum, size / rate, rng)
    floors = np.fft.irfft(spectra, size)
    floors[::2] *= _wander(len(floors[::2]), size, rng)
    return np.asarray(floors / floors.std(1, keepdims=True), np.float32)


def _colours(hertz: Matrix, rng: np.random.Generator) -> Matrix:
    """Amplitudes that fall from a corner, with a microphone's ripples."""
    slopes = rng.choice(SLOPES, (FLOORS, 1)).astype(np.float32)
    corners = np.exp(rng.uniform(np.log(5), np.log(400), (FLOORS, 1))).astype(np.float32)
    pitch = np.log1p(hertz / 300) / np.log1p(hertz[-1] / 300)
    waves = np.cos(np.pi * np.arange(1, RIPPLES + 1, dtype=np.float32)[:, None] * pitch)
    depths = rng.standard_normal((FLOORS, RIPPLES), np.float32) * rng.random((FLOORS, 1), np.float32) / 2
    return np.asarray(np.exp(depths @ waves - slopes * np.log(np.maximum(hertz / corners, 1))))


def _add_hum(spectrum: Matrix, seconds: float, rng: np.random.Generator) -> None:
    """Of the mains, of a rectifier on it, or of a fan."""
    hertz = rng.choice([50, 60, 50, 60, 100, 120, rng.uniform(30, 250)])
    harmonics = np.arange(1, 2 + int(HARMONICS * rng.random() ** 2))
    bins = round(hertz * seconds) * harmonics
    amplitudes = rng.uniform(0.2, 1, len(bins)) / harmonics ** rng.uniform(0, 2)
    tones = amplitudes * np.exp(2j * np.pi * rng.random(len(bins)))
    spectrum[bins[bins < len(spectrum)]] += tones[bins < len(spectrum)]


def _wander(count: int, size: int, rng: np.random.Generator) -> Matrix:
    """Levels that drift by a few decibels, and end where they began."""
    angles = np.arange(1, 5, dtype=np.float32)[:, None] * np.linspace(0, 2 * np.pi, size, False, dtype=np.float32)
    depths = rng.standard_normal((count, 2 * len(angles)), np.float32) / 10
    return np.asarray(np.exp(depths @ np.concatenate([np.sin(angles), np.cos(angles)])))
