"""Rooms and microphones, drawn at random. No recorded impulse response is needed."""

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.fourier import scaled_rfft

type Colour = tuple[float, float, float, float]
PLAIN: Colour = (0.0, 0.0, 0.0, 0.0)

ROOMS = 24
REVERBERATION_SECONDS = (0.12, 0.9)  # to fall by 60 dB
DIRECT_DB = (-3, 15)  # over the reverberation
REFLECTIONS, REFLECTION_SECONDS = 8, (0.002, 0.03)
RESPONSE_SECONDS = 0.6
BLOCKS = 8  # of a scene; NumPy transforms them side by side, in half the time that the whole takes
SMOOTH_FACTORS = (16, 18, 20, 24, 25, 27, 30, 32)


class Rooms:
    """For signals of one length. A response is the direct sound, a few reflections, and a tail of noise."""

    def __init__(self, samples: int, rate: int, rng: np.random.Generator) -> None:
        self._block = -(-samples // BLOCKS)
        needed = self._block + int(RESPONSE_SECONDS * rate)
        self._size = min(size for factor in SMOOTH_FACTORS if (size := factor << (needed.bit_length() - 5)) >= needed)
        self._rate, self._seeds, self._spectra = rate, rng.integers(2**63, size=ROOMS).tolist(), dict[int, Matrix]()

    def heard_in_one(self, samples: Matrix, rng: np.random.Generator) -> Matrix:
        """At about the same power, and with no delay."""
        if (seed := self._seeds[rng.integers(ROOMS)]) not in self._spectra:
            response = self._response(np.random.default_rng(seed))
            self._spectra[seed] = scaled_rfft(response, self._size) * np.float32(self._size) ** 2
        padded = np.pad(samples, (self._size - self._block, BLOCKS * self._block - len(samples)))
        blocks = np.lib.stride_tricks.sliding_window_view(padded, self._size)[:: self._block]
        heard = np.fft.irfft(scaled_rfft(blocks, self._size) * self._spectra[seed], self._size)
        return heard[:, -self._block :].reshape(-1)[: len(samples)]

    def _response(self, rng: np.random.Generator) -> Matrix:
        time = np.arange(int(RESPONSE_SECONDS * self._rate)) / self._rate
        seconds, noise = np.exp(rng.uniform(*np.log(REVERBERATION_SECONDS))), rng.standard_normal(len(time))
        low = np.convolve(noise, np.hanning(3 + self._rate // 2000), "same") * 4000 / (self._rate + 4000)
        # Walls and air take high frequencies sooner.
        tail = low * 1000 ** (-time / seconds) + (noise - low) * 1000 ** (-time / (seconds * rng.uniform(0.4, 0.9)))
        tail *= np.minimum(time / REFLECTION_SECONDS[1], 1)
        places = (rng.uniform(*REFLECTION_SECONDS, REFLECTIONS) * self._rate).astype(np.intp)
        tail[places] += rng.uniform(-0.4, 0.4, REFLECTIONS) * np.linalg.norm(tail)
        tail *= 10 ** (-rng.uniform(*DIRECT_DB) / 20) / np.linalg.norm(tail)
        tail[0] = 1
        return np.asarray(tail / np.linalg.norm(tail), np.float32)


def colour(rng: np.random.Generator, strength: float) -> Colour:
    """A second-order filter: a tilt and a broad bump or dip. It is stable for a strength under 0.5."""
    b1, b2, a1, a2 = rng.uniform(-strength, strength, 4).tolist()
    return b1, b2, a1, a2


def gain_at_speech(filter: Colour) -> float:
    """At the low frequencies that hold most of its power."""
    b1, b2, a1, a2 = filter
    delay = np.exp(-0.2j)
    return float(abs((1 + b1 * delay + b2 * delay**2) / (1 + a1 * delay + a2 * delay**2)))
