"""Unpacks Kaldi's three kinds of compressed matrix."""

from functools import cache
from typing import Any

import numpy as np
from numba import typeof, types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel

TWO_BYTES, ONE_BYTE = b"23"  # the character after CM


def _decompress(values: Matrix, content: bytes, start: int, kind: int, lowest: float, span: float) -> None:
    """The caller has checked that the content is long enough."""
    stored, flat, (rows, columns) = np.frombuffer(content, np.uint8)[start:], values.reshape(-1), values.shape
    step = span / np.float32(255 if kind == ONE_BYTE else 65535)
    if kind == ONE_BYTE:
        for k in range(len(flat)):
            flat[k] = lowest + step * np.float32(stored[k])
        return
    words = stored[: 2 * len(flat) if kind == TWO_BYTES else 8 * columns].view(np.uint16)
    if kind == TWO_BYTES:
        for k in range(len(flat)):
            flat[k] = lowest + step * np.float32(words[k])
        return
    # Each column has four percentiles, and its bytes 0, 64, 192 and 255 stand for them.
    row = np.empty(rows, np.float32)
    for column in range(columns):
        p0, p25 = lowest + step * words[4 * column], lowest + step * words[4 * column + 1]
        p75, p100 = lowest + step * words[4 * column + 2], lowest + step * words[4 * column + 3]
        low, middle, high = (p25 - p0) / np.float32(64), (p75 - p25) / np.float32(128), (p100 - p75) / np.float32(63)
        first = np.uint64(8 * columns + column * rows)
        for k in range(rows):
            byte = np.float32(stored[first + np.uint64(k)])
            upper = p25 + middle * (byte - np.float32(64)) if byte <= 192 else p75 + high * (byte - np.float32(192))
            row[k] = p0 + low * byte if byte <= 64 else upper
        for k in range(rows):
            values[k, column] = row[k]


@cache
def decompressor() -> Any:
    numbers = types.int64, types.int64, types.float32, types.float32
    (kernel,) = compile_kernel(_decompress, types.void(types.float32[:, ::1], typeof(b""), *numbers)).overloads.values()
    return kernel.entry_point  # dispatching on bytes would take longer than a short utterance
