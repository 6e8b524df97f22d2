"""The kernel for `kernels/ctc.py`.

A probability is a pair (m, e) that stands for m * UNIT**e. So no length makes it underflow, as with logarithms, but a
sum needs no `exp` or `log`.
"""

import math

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import inlined
from nervpy.kernels.cpu.launch import INDICES, MATRIX, kernel
from nervpy.kernels.cpu.routine import ARGUMENTS
from nervpy.kernels.ctc import BLANK

UNIT, ROOT = 2.0**256, 2.0**128  # m stays between 1 / ROOT and ROOT
LOG_UNIT = math.log(UNIT)
NEVER = -1e30  # the e of zero

type Pair = tuple[float, float]


@inlined
def _from_log(log: float) -> Pair:
    e = np.rint(log / LOG_UNIT)
    return (0.0, NEVER) if log < -1e15 else (math.exp(log - e * LOG_UNIT), e)


@inlined
def _power(e: float) -> float:
    """UNIT**e, or zero where a term so small could change nothing."""
    return 1.0 if e == 0 else 1 / UNIT if e == -1 else UNIT if e == 1 else 0.0


@inlined
def _plus(a: Pair, b: Pair) -> Pair:
    e = max(a[1], b[1])
    return a[0] * _power(a[1] - e) + b[0] * _power(b[1] - e), e


@inlined
def _times(a: Pair, b: Pair) -> Pair:
    m, e = a[0] * b[0], a[1] + b[1]
    return (m / UNIT, e + 1) if m > ROOT else (m * UNIT, e - 1) if m < 1 / ROOT else (m, e)


@inlined
def _at(pairs: Matrix, row: int, state: int) -> Pair:
    return pairs[row, state, 0], pairs[row, state, 1]


@inlined
def _reaching(pairs: Matrix, row: int, states: Matrix, state: int, way: int) -> Pair:
    """The paths that reach `state`: by staying, by one step, or by a jump over a blank between different classes."""
    total, near, far = _at(pairs, row, state), state - way, state - 2 * way
    if 0 <= near < len(states):
        total = _plus(total, _at(pairs, row, near))
    if 0 <= far < len(states) and states[far] != states[state]:
        total = _plus(total, _at(pairs, row, far))
    return total  # type: ignore[no-any-return]


@kernel(MATRIX, MATRIX, MATRIX, MATRIX, INDICES, MATRIX, INDICES)
def run(address: int) -> None:
    loss, usable, occupancy, scores, lengths, labels, counts = ARGUMENTS(address)
    streams = len(lengths)
    for stream in range(streams):
        frames, size = lengths[stream], 2 * counts[stream] + 1
        states, has_stray = np.full(size, BLANK), False
        for k in range(counts[stream]):
            label = labels[k * streams + stream, 0]
            is_class = 1 <= label < scores.shape[1]
            states[2 * k + 1], has_stray = int(label) if is_class else BLANK, has_stray or not is_class
        # Only the gradient needs every frame's forward sums. Row 0 is the start, before any frame.
        kept = frames + 1 if len(occupancy) else 2
        forward, backward = np.zeros((kept, size, 2)), np.zeros((2, size, 2))
        forward[0, :, 1] = backward[frames % 2, :, 1] = NEVER
        forward[0, 0, 0], forward[0, 0, 1] = backward[frames % 2, -1, 0], backward[frames % 2, -1, 1] = 1, 0
        for t in range(frames):
            before, after, row = t % kept, (t + 1) % kept, t * streams + stream
            blank = _from_log(scores[row, BLANK])
            for state in range(size):
                score = _from_log(scores[row, states[state]]) if state % 2 else blank
                paths = _times(_reaching(forward, before, states, state, 1), score)
                forward[after, state, 0], forward[after, state, 1] = paths
        m, e = _reaching(forward, frames % kept, states, size - 1, 1)  # the last blank, or the class before it
        if has_stray:
            loss[stream, 0], usable[stream, 0] = np.nan, np.nan
            continue
        loss[stream, 0], usable[stream, 0] = -(np.log(m) + e * LOG_UNIT) if m != 0 else 0, m != 0
        if not len(occupancy) or not m > 0:
            continue
        for t in range(frames - 1, -1, -1):
            row = t * streams + stream
            blank = _from_log(scores[row, BLANK])
            for state in range(size):
                onward, so_far = _reaching(backward, (t + 1) % 2, states, state, -1), _at(forward, t + 1, state)
                score = _from_log(scores[row, states[state]]) if state % 2 else blank
                backward[t % 2, state, 0], backward[t % 2, state, 1] = _times(onward, score)
                occupancy[row, states[state]] += so_far[0] * onward[0] / m * _power(so_far[1] + onward[1] - e)
