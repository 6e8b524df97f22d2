"""Samples that come from Python."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError

MAX_CHANNELS = 64
USUAL_CHANNELS = 8  # so few columns are channels, however few rows there are


class ArrayLayout(NamedTuple):
    """Libraries differ: soundfile gives samples x channels, and librosa and torchaudio the other way round."""

    channels: int = 1
    channel_axis: int | None = None  # none in a vector

    @staticmethod
    def of(samples: Matrix) -> "ArrayLayout":
        if samples.ndim != 2:
            return ArrayLayout()
        rows, columns = samples.shape
        axis = int(columns <= max(rows, USUAL_CHANNELS) and columns > 0)
        if not 0 < samples.shape[axis] <= MAX_CHANNELS:
            raise NervpyError(f"samples have 1 to {MAX_CHANNELS} channels, unlike an array of {rows} x {columns}")
        return ArrayLayout(samples.shape[axis], axis)

    def read(self, samples: Matrix) -> Matrix:
        """As samples x channels."""
        columns = samples[:, None] if samples.ndim == 1 else samples.T if self.channel_axis == 0 else samples
        if self.channels == 1 and 1 in columns.shape:  # a first piece of 1 x 1 does not tell the axis
            return columns.reshape(-1, 1)
        if not columns.size:
            return np.empty((0, self.channels), np.float32)
        if columns.shape[1] != self.channels:
            raise NervpyError(f"the stream began with {self.channels} channel(s), unlike samples of {samples.shape}")
        return columns

    def written(self, columns: Matrix) -> Matrix:
        """The reverse of `read`."""
        return columns[:, 0] if self.channel_axis is None else columns.T if self.channel_axis == 0 else columns


def as_floats(samples: ArrayLike) -> Matrix:
    try:
        given = np.asarray(samples)
    except ValueError:
        raise NervpyError("samples must be equally many in every channel") from None
    if given.ndim not in (1, 2) or not (given.dtype.kind == "f" or given.dtype == np.int16):
        raise NervpyError(f"samples are floats in [-1, 1] or int16, not {given.dtype} of shape {given.shape}")
    return given / np.float32(32768) if given.dtype == np.int16 else given


def checked_rate(rate: float | None) -> int | None:
    if rate is not None and not (isinstance(rate, Real) and rate > 0 and rate % 1 == 0):
        raise NervpyError(f"sample_rate is a whole number of hertz, not {rate!r}")
    return None if rate is None else int(rate)
