"""CTC's forward-backward recursion. It works on logarithms in float64, so no length makes it underflow."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.cumat.cpu.compiler import compile_kernel, helper
from nervpy.cumat.device import Matrix

BLANK = 0
NEGLIGIBLE = 40.0  # a term this many nats below the largest does not change a float64


@helper
def _log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high if low == -math.inf or high - low > NEGLIGIBLE else high + math.log(1 + math.exp(low - high))


@helper
def _advance(before: Matrix, states: Matrix, state: int, way: int) -> float:
    """The paths that reach `state`: by staying, by one step, or by a jump over a blank between different classes."""
    total, near, far = before[state], state - way, state - 2 * way
    if 0 <= near < len(states):
        total = _log_add(total, before[near])
    if 0 <= far < len(states) and states[far] != states[state]:
        total = _log_add(total, before[far])
    return float(total)


def _ctc(loss: Matrix, occupancy: Matrix, scores: Matrix, lengths: Matrix, labels: Matrix, counts: Matrix) -> None:
    streams = len(lengths)
    for stream in range(streams):
        frames, size = lengths[stream], 2 * counts[stream] + 1
        states = np.full(size, BLANK)
        for k in range(counts[stream]):
            states[2 * k + 1] = labels[k * streams + stream]
        # Only the gradient needs every frame's forward sums. Row 0 is the start, before any frame.
        kept = frames + 1 if len(occupancy) else 2
        forward = np.full((kept, size), -math.inf)
        forward[0, 0] = 0
        for t in range(frames):
            before, after, row = forward[t % kept], forward[(t + 1) % kept], t * streams + stream
            for state in range(size):
                after[state] = _advance(before, states, state, 1) + scores[row, states[state]]
        last = forward[frames % kept]
        total = _log_add(last[size - 1], last[size - 2] if size > 1 else -math.inf)
        loss[stream] = -total
        if not len(occupancy) or not total > -math.inf:
            continue
        backward = np.full((2, size), -math.inf)
        backward[frames % 2, size - 1] = 0
        for t in range(frames - 1, -1, -1):
            row = t * streams + stream
            for state in range(size):
                onward = _advance(backward[(t + 1) % 2], states, state, -1)
                backward[t % 2, state] = onward + scores[row, states[state]]
                share = forward[t + 1, state] + onward - total
                if share > -NEGLIGIBLE:
                    occupancy[row, states[state]] += math.exp(share)


@cache
def ctc_kernel(dtype: str) -> Any:
    matrix, numbers = getattr(types, dtype)[:, ::1], types.intp[::1]
    return compile_kernel(_ctc, types.void(types.float64[::1], matrix, matrix, numbers, numbers, numbers), dtype)
