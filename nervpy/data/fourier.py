"""The forward Fourier transform, kept in float32."""

import numpy as np

from nervpy.cumat import Matrix


def scaled_rfft(samples: Matrix, size: int) -> Matrix:
    """The transform of the last axis, divided by `size`.

    Unscaled, NumPy computes a float32 transform in float64, which takes eight times as long.
    """
    return np.fft.rfft(samples, size, norm="forward")
