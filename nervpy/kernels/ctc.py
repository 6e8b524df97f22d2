"""CTC, by its definition. This is the plain path, and the reference for the CPU's and the GPU's kernels.

A transcript's states are its labels, with a blank before, between and after them. A path begins in one of the first
two states and ends in one of the last two. At each frame it stays, moves on, or jumps a blank between two different
labels. The loss is -log of the sum over all paths of the product of their frames' posteriors.
"""

import numpy as np

from nervpy.devices.device import Matrix

BLANK = 0


def ctc(losses: Matrix, occupancy: Matrix, scores: Matrix, lengths: Matrix, labels: Matrix, counts: Matrix) -> None:
    """`scores` (log posteriors) and `labels` are time-major. `occupancy` is added to, unless it has no rows."""
    streams = len(lengths)
    for stream, (frames, count) in enumerate(zip(lengths, counts)):
        states = np.full(2 * count + 1, BLANK)
        states[1::2] = labels[stream::streams][:count]
        heard = scores[stream::streams][:frames, states].astype(np.float64)
        with np.errstate(invalid="ignore"):
            before = _paths_reaching(states, heard)
            losses[stream] = -before[-1, -1]
            if len(occupancy) and np.isfinite(losses[stream]):
                after = _paths_reaching(states[::-1], heard[::-1, ::-1])[::-1, ::-1]
                shares = np.exp(before[:-1] + heard + after[1:] + losses[stream])
                np.add.at(occupancy[stream::streams][:frames].T, states, shares.T)


def _paths_reaching(states: Matrix, heard: Matrix) -> Matrix:
    """For each frame, and then for the end: the log probability of all the ways to enter each state."""
    may_jump = np.flatnonzero(states[2:] != states[:-2])
    reaching = np.empty((len(heard) + 1, len(states)))
    paths = np.where(np.arange(len(states)) == 0, 0, -np.inf)
    for time, entering in enumerate(reaching):
        entering[:] = paths
        entering[1:] = np.logaddexp(entering[1:], paths[:-1])
        entering[may_jump + 2] = np.logaddexp(entering[may_jump + 2], paths[may_jump])
        if time < len(heard):
            paths = entering + heard[time]
    return reaching
