"""Deltas and normalisation of a batch, in one pass each and off the interpreter lock.

Values are [step, stream, column]. `data/mel.py` and `data/normalize.py` define both, and the tests compare them.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel

BY_STEP, ROW = types.float32[:, :, ::1], types.float32[::1]


def filtered_in_time(values: Matrix, lengths: Matrix, filters: Sequence[Matrix]) -> Matrix:
    """The values through each centred filter, side by side. Each stream's edge frames repeat."""
    steps, streams, width = values.shape
    out = np.empty((steps, streams, len(filters) * width), np.float32)
    values, lengths = np.ascontiguousarray(values, np.float32), np.array(lengths, np.intp).clip(1, steps)
    for k, taps in enumerate(filters):
        _filter_kernel()(values, lengths, taps, out, k * width)
    return out


def normalized(values: Matrix, mean: Matrix, deviation: Matrix, prior_frames: float | None) -> Matrix:
    """With `prior_frames`, `mean` counts for so many frames of a running mean."""
    if not values.shape[2] == len(mean) == len(deviation):  # the kernel checks no bounds
        raise ValueError(f"{values.shape[2]} columns have {len(mean)} means and {len(deviation)} deviations")
    values = np.ascontiguousarray(values, np.float32)
    out, sums = np.empty_like(values), np.zeros(values.shape[1:], np.float32)
    _normalize_kernel()(values, mean, deviation, np.inf if prior_frames is None else prior_frames, sums, out)
    return out


def _filter(values: Matrix, lengths: Matrix, taps: Matrix, out: Matrix, first: int) -> None:
    for step in range(len(values)):
        for stream in range(len(lengths)):
            target = out[step, stream, first : first + values.shape[2]]
            target[:] = 0
            for k in range(len(taps)):
                source, tap = values[min(max(step + k - len(taps) // 2, 0), lengths[stream] - 1), stream], taps[k]
                for j in range(len(target)):
                    target[j] += tap * source[j]


def _normalize(values: Matrix, mean: Matrix, deviation: Matrix, prior: float, sums: Matrix, out: Matrix) -> None:
    for step in range(len(values)):
        count = np.float32(step + 1 + prior)
        for stream in range(len(sums)):
            source, total, target = values[step, stream], sums[stream], out[step, stream]
            for j in range(len(target)):
                centred = source[j] - mean[j]
                total[j] += centred
                target[j] = (centred - total[j] / count) / deviation[j]


@cache
def _filter_kernel() -> Any:
    return compile_kernel(_filter, types.void(BY_STEP, types.intp[::1], ROW, BY_STEP, types.int64))


@cache
def _normalize_kernel() -> Any:
    return compile_kernel(_normalize, types.void(BY_STEP, ROW, ROW, types.float64, types.float32[:, ::1], BY_STEP))
