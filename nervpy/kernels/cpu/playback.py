"""Plays a recording into a scene: at another speed, through a filter, and faded at both ends."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel

type Filter = tuple[float, float, float, float]  # (1 + b1 z + b2 z**2) / (1 + a1 z + a2 z**2), where z is a delay
BLOCK = 1024
FRACTION_BITS = 24


def play(out: Matrix, source: Matrix, start: float, speed: float, gain: float, colour: Filter, fade: int) -> None:
    """Adds to all of `out`. The int16 `source` goes round at its ends, and a negative speed plays it backwards."""
    _kernel()(out, source, float(start), float(speed), gain, *colour, fade)


def _play(
    out: Matrix,
    source: Matrix,
    start: float,
    speed: float,
    gain: float,
    b1: float,
    b2: float,
    a1: float,
    a2: float,
    fade: int,
) -> None:
    size, one = len(source), 1 << FRACTION_BITS
    place, step, end = int(start * one) % (size * one), int(speed * one) % (size * one), size * one
    step -= end * (speed < 0)
    block = np.zeros(BLOCK + 2, np.float32)
    before = earlier = np.float32(0)
    slope = np.float32(1 / max(fade, 1))
    for first in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - first)
        for n in range(count):  # along a cubic through the four nearest samples
            k, t = place >> FRACTION_BITS, np.float32(place & (one - 1)) * np.float32(1 / one)
            if 1 <= k < size - 2:
                near = (
                    source[np.uint64(k - 1)],
                    source[np.uint64(k)],
                    source[np.uint64(k + 1)],
                    source[np.uint64(k + 2)],
                )
            else:
                near = source[(k - 1) % size], source[k], source[(k + 1) % size], source[(k + 2) % size]
            p, q, r, s = np.float32(near[0]), np.float32(near[1]), np.float32(near[2]), np.float32(near[3])
            bend = p + p - np.float32(5) * q + np.float32(4) * r - s + t * (np.float32(3) * (q - r) + s - p)
            block[n + 2] = q + np.float32(0.5) * t * (r - p + t * bend)
            place += step
            place += end if place < 0 else -end if place >= end else 0
        for n in range(count):
            # The tiny offset keeps the filter's tail from becoming denormal, and so slow.
            fed = block[n + 2] + np.float32(b1) * block[n + 1] + np.float32(b2) * block[n] + np.float32(1e-18)
            before, earlier = fed - np.float32(a2) * earlier - np.float32(a1) * before, before
            edge = np.float32(min(first + n + 1, len(out) - first - n)) * slope
            out[first + n] += before * (np.float32(gain) * min(edge, np.float32(1)))
        block[0], block[1] = block[count], block[count + 1]


@cache
def _kernel() -> Any:
    source = types.Array(types.int16, 1, "C", readonly=True)
    return compile_kernel(_play, types.void(types.float32[::1], source, *[types.float64] * 7, types.int64))
