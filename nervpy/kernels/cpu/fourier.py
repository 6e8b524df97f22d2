"""A stream's Fourier transforms, of any size, by Pease's algorithm: each pass is a flat loop, which is vectorised."""

from functools import cache
from typing import NamedTuple

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import helper
from nervpy.kernels.cpu.routine import ARGUMENTS, Routine

SKEW = 80  # floats after each row; loads wait for stores whose addresses differ by a multiple of 4 KiB


class _Work(NamedTuple):
    """Complex numbers are a row of real parts and one of imaginary parts."""

    radices: Matrix  # of each pass
    roots: Matrix  # of unity
    twiddles: Matrix  # for each pass
    places: Matrix  # of each frequency, after the last pass
    signals: Matrix  # two, which the passes write in turn

    @staticmethod
    def of(size: int) -> "_Work":
        return _Work(*_tables(size), np.zeros((2, 2, size + SKEW), np.float32))


def rfft(x: Matrix, spectrum: Matrix) -> Routine:
    return Routine(_rfft, x, spectrum.reshape(2, -1), _Work.of(len(x)))


def irfft(spectrum: Matrix, y: Matrix) -> Routine:
    return Routine(_irfft, spectrum.reshape(2, -1), y, _Work.of(len(y)))


@cache
def _tables(size: int) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    radices, turns, frequencies = [], [], np.zeros(1, np.intp)
    while (done := len(frequencies)) < size:
        radices.append(radix := next(k for k in range(2, size + 1) if size // done % k == 0))
        turns.append(np.outer(range(radix), np.arange(size // radix) // done * done).ravel())
        frequencies = np.add.outer(frequencies, done * np.arange(radix)).ravel()
    angles = -2 * np.pi * np.array([np.arange(size), *turns]) / size
    roots, *twiddles = np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)
    return np.array(radices, np.intp), roots, np.reshape(twiddles, (-1, 2, size)), np.argsort(frequencies)


@helper
def _pairs(x: Matrix, y: Matrix, twiddles: Matrix) -> None:
    half = twiddles.shape[1] // 2
    a_real, a_imag, b_real, b_imag, y_real, y_imag = x[0], x[1], x[0, half:], x[1, half:], y[0], y[1]
    cos, sin = twiddles[0, half:], twiddles[1, half:]
    for n in range(half):
        real, imag = a_real[n] - b_real[n], a_imag[n] - b_imag[n]
        sum_real, sum_imag = a_real[n] + b_real[n], a_imag[n] + b_imag[n]
        turned_real, turned_imag = real * cos[n] - imag * sin[n], real * sin[n] + imag * cos[n]
        y_real[2 * n], y_real[2 * n + 1] = sum_real, turned_real
        y_imag[2 * n], y_imag[2 * n + 1] = sum_imag, turned_imag


@helper
def _groups(x: Matrix, y: Matrix, twiddles: Matrix, roots: Matrix, radix: int) -> None:
    count = twiddles.shape[1] // radix
    for k in range(radix):
        for n in range(count):
            y[0, radix * n + k] = y[1, radix * n + k] = 0
        for r in range(radix):
            cos, sin = roots[0, r * k % radix * count], roots[1, r * k % radix * count]
            for n in range(count):
                real, imag = x[0, r * count + n], x[1, r * count + n]
                y[0, radix * n + k] += real * cos - imag * sin
                y[1, radix * n + k] += real * sin + imag * cos
        for n in range(count):
            real, imag = y[0, radix * n + k], y[1, radix * n + k]
            cos, sin = twiddles[0, k * count + n], twiddles[1, k * count + n]
            y[0, radix * n + k], y[1, radix * n + k] = real * cos - imag * sin, real * sin + imag * cos


@helper
def _transform(work: _Work) -> int:
    """Of the first signal. Returns which of the two has the result."""
    for step, radix in enumerate(work.radices):
        x, y = work.signals[step % 2], work.signals[1 - step % 2]
        if radix == 2:
            _pairs(x, y, work.twiddles[step])
        else:
            _groups(x, y, work.twiddles[step], work.roots, radix)
    return len(work.radices) % 2


def _rfft(address: int) -> None:
    x, spectrum, work = ARGUMENTS(address)
    for n in range(len(x)):
        work.signals[0, 0, n], work.signals[0, 1, n] = x[n], 0
    result = work.signals[_transform(work)]
    for k in range(spectrum.shape[1]):
        spectrum[0, k], spectrum[1, k] = result[0, work.places[k]], result[1, work.places[k]]


def _irfft(address: int) -> None:
    """The forward transform of the conjugate."""
    spectrum, y, work = ARGUMENTS(address)
    signal = work.signals[0, :, : len(y)]
    for k in range(spectrum.shape[1]):
        signal[0, -k], signal[1, -k] = spectrum[0, k], spectrum[1, k]
        signal[0, k], signal[1, k] = spectrum[0, k], -spectrum[1, k]
    result, scale = work.signals[_transform(work), 0], np.float32(1 / len(y))
    for n in range(len(y)):
        y[n] = result[work.places[n]] * scale
