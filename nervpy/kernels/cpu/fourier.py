"""A stream's Fourier transforms, of any size, by Stockham's algorithm."""

from typing import NamedTuple

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import helper
from nervpy.kernels.cpu.routine import ARGUMENTS, Routine


class _Work(NamedTuple):
    roots: Matrix  # of unity
    signal: Matrix
    spare: Matrix

    @staticmethod
    def of(size: int) -> "_Work":
        roots = np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64)
        return _Work(roots, np.zeros_like(roots), np.zeros_like(roots))


def rfft(x: Matrix, spectrum: Matrix) -> Routine:
    return Routine(_rfft, x, spectrum.reshape(2, -1), _Work.of(len(x)))


def irfft(spectrum: Matrix, y: Matrix) -> Routine:
    return Routine(_irfft, spectrum.reshape(2, -1), y, _Work.of(len(y)))


@helper
def _transform(work: _Work) -> bool:
    """Returns whether the result is in `spare`."""
    roots, x, y = work
    size, left, run = len(roots), len(roots), 1
    while left > 1:
        radix = 2
        while left % radix:
            radix += 1
        left //= radix
        for j in range(left):
            source, target = x[run * j :], y[run * radix * j :]
            if radix == 2:
                upper, odd, root = source[run * left :], target[run:], roots[j * run]
                for q in range(run):
                    a, b = source[q], upper[q]
                    target[q], odd[q] = a + b, (a - b) * root
                continue
            for k in range(radix):
                for q in range(run):
                    total = source[q]
                    for r in range(1, radix):
                        total += source[q + run * left * r] * roots[r * k % radix * (size // radix)]
                    target[q + run * k] = total * roots[j * k * run]
        x, y, run = y, x, run * radix
    return bool(x.ctypes.data == work.spare.ctypes.data)


def _rfft(address: int) -> None:
    x, spectrum, work = ARGUMENTS(address)
    for n in range(len(x)):
        work.signal[n] = x[n]
    result = work.spare if _transform(work) else work.signal
    for k in range(spectrum.shape[1]):
        spectrum[0, k], spectrum[1, k] = result[k].real, result[k].imag


def _irfft(address: int) -> None:
    """The forward transform of the conjugate."""
    spectrum, y, work = ARGUMENTS(address)
    for k in range(spectrum.shape[1]):
        work.signal[-k] = complex(spectrum[0, k], spectrum[1, k])
        work.signal[k] = complex(spectrum[0, k], -spectrum[1, k])
    result = work.spare if _transform(work) else work.signal
    for n in range(len(y)):
        y[n] = result[n].real / np.float32(len(y))
