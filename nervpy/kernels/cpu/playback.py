"""Plays a recording into a scene: at another speed, through a filter, and faded at both ends."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel, helper

type Filter = tuple[float, float, float, float]  # (1 + b1 z + b2 z**2) / (1 + a1 z + a2 z**2), where z is a delay
BLOCK = 1024
FRACTION_BITS = 24


def play(out: Matrix, source: Matrix, start: float, speed: float, gain: float, colour: Filter, fade: int) -> None:
    """Adds to all of `out`. The int16 `source` goes round at its ends, and a negative speed plays it backwards."""
    fours = np.ndarray(max(len(source) - 3, 0), np.int64, source, strides=(source.itemsize,))  # one load for each four
    _kernel()(out, source, fours, float(start), float(speed), gain, *colour, fade)


def _play(
    out: Matrix,
    source: Matrix,
    fours: Matrix,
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
    block, filtered = np.zeros(BLOCK + 2, np.float32), np.empty(BLOCK, np.float32)
    found = np.empty(BLOCK, np.int64)
    before = earlier = np.float32(0)
    slope = np.float32(1 / max(fade, 1))
    # Only finding the samples and the filter's feedback go one at a time. The rest is apart, so that it is vectorised.
    for first in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - first)
        lowest, highest = min(place, place + count * step), max(place, place + count * step)
        if lowest >= one and highest >> FRACTION_BITS <= len(fours):
            for n in range(count):
                found[n] = fours[np.uint64(((place + n * step) >> FRACTION_BITS) - 1)]
        else:
            for n in range(count):
                k = ((place + n * step) >> FRACTION_BITS) - 1
                found[n] = fours[np.uint64(k)] if 0 <= k < len(fours) else _round_the_ends(source, k)
        fraction, fraction_step = np.int32(place & (one - 1)), np.int32(step & (one - 1))
        place = (place + count * step) % end
        for n in range(count):  # along a cubic through the four
            low, high = np.int32(found[n]), np.int32(found[n] >> 32)
            t = np.float32(np.int32((fraction + np.int32(n) * fraction_step) & (one - 1))) * np.float32(1 / one)
            p, q = np.float32(np.int16(low)), np.float32(np.int16(low >> 16))
            r, s = np.float32(np.int16(high)), np.float32(np.int16(high >> 16))
            bend = p + p - np.float32(5) * q + np.float32(4) * r - s + t * (np.float32(3) * (q - r) + s - p)
            block[n + 2] = q + np.float32(0.5) * t * (r - p + t * bend)
        for n in range(count):
            # The tiny offset keeps the filter's tail from becoming denormal, and so slow.
            filtered[n] = block[n + 2] + np.float32(b1) * block[n + 1] + np.float32(b2) * block[n] + np.float32(1e-18)
        for n in range(count if a1 or a2 else 0):
            before, earlier = filtered[n] - np.float32(a2) * earlier - np.float32(a1) * before, before
            filtered[n] = before
        part, left = out[first : first + count], np.int32(len(out) - first)
        for n in range(count):
            edge = np.float32(min(np.int32(first + n + 1), np.int32(left - n))) * slope
            part[n] += filtered[n] * (np.float32(gain) * min(edge, np.float32(1)))
        block[0], block[1] = block[count], block[count + 1]


@helper
def _round_the_ends(source: Matrix, first: int) -> np.int64:
    """Four samples in one word, the first lowest."""
    four = np.int64(0)
    for k in range(4):
        four |= np.int64(np.uint16(source[(first + k) % len(source)])) << 16 * k
    return four


@cache
def _kernel() -> Any:
    source = types.Array(types.int16, 1, "C", readonly=True)
    fours = types.Array(types.int64, 1, "A", readonly=True, aligned=False)
    return compile_kernel(_play, types.void(types.float32[::1], source, fours, *[types.float64] * 7, types.int64))
