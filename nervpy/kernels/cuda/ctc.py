"""The kernel for `kernels/ctc.py`: a program for each stream, with its states side by side, in float64."""

import numpy as np

from nervpy.devices import cuda_streams
from nervpy.devices.device import Matrix, array_module
from nervpy.kernels.cuda import launcher
from nervpy.kernels.cuda.launcher import Kernel, type_of
from nervpy.kernels.cuda.tiling import power_of_two

# A row of `sums` holds a frame's log probabilities. Neighbouring states
# belong to other threads, so each step goes through memory. `none` stands for the logarithm of zero.
SOURCE = """\
def kernel(loss, usable, occupancy, scores, lengths, labels, counts, sums, classes, height, with_occupancy):
    stream, streams = tl.program_id(0), tl.num_programs(0)
    frames, size = tl.load(lengths + stream), 2 * tl.load(counts + stream) + 1
    state, none = tl.arange(0, {states}), -1e30
    exists = state < size
    is_label = exists & (state % 2 == 1)
    label = labels + (state // 2) * streams + stream
    own = tl.load(label, is_label, 0.0).to(tl.int64)
    from_before = is_label & (state > 1) & (tl.load(label - streams, is_label & (state > 1), 0.0) != own)
    to_after = is_label & (state + 2 < size) & (tl.load(label + streams, is_label & (state + 2 < size), 0.0) != own)
    is_class = exists & (own >= is_label.to(tl.int64)) & (own < classes)
    rows = sums + stream.to(tl.int64) * height * {states} + state
    now = tl.where(state == 0, 0.0, none).to(tl.float64)
    tl.store(rows, now)
    t = frames * 0
    while t < frames:
        tl.debug_barrier()
        near = tl.load(rows + t * {states} - 1, state > 0, none)
        far = tl.load(rows + t * {states} - 2, from_before, none)
        top = tl.maximum(now, tl.maximum(near, far))
        score = tl.load(scores + (t * streams + stream) * classes + own, is_class, float("nan"))
        now = top + tl.log(tl.exp(now - top) + tl.exp(near - top) + tl.exp(far - top)) + score
        now = tl.where(exists, now, none)
        t += 1
        tl.store(rows + t * {states}, now)
    ends = tl.where(exists & (state + 2 >= size), now, none)
    largest = tl.max(ends, 0)
    total = largest + tl.log(tl.sum(tl.exp(ends - largest), 0))
    tl.store(loss + stream, tl.where(total < none / 2, 0.0, 0.0 - total))
    tl.store(usable + stream, tl.where(total < none / 2, 0.0, 1.0))
    now = tl.where(state == size - 1, 0.0, none).to(tl.float64)
    t = tl.where(total > none / 2, frames * with_occupancy, 0)
    while t > 0:
        forward = tl.load(rows + t * {states})
        tl.debug_barrier()
        tl.store(rows + t * {states}, now)
        tl.debug_barrier()
        near = tl.load(rows + t * {states} + 1, state + 1 < size, none)
        far = tl.load(rows + t * {states} + 2, to_after, none)
        top = tl.maximum(now, tl.maximum(near, far))
        onward = top + tl.log(tl.exp(now - top) + tl.exp(near - top) + tl.exp(far - top))
        t -= 1
        places = (t * streams + stream) * classes + own
        tl.atomic_add(occupancy + places, tl.exp(forward + onward - total).to(tl.float32), is_class, sem="relaxed")
        now = tl.where(exists, onward + tl.load(scores + places, is_class, 0.0), none)
"""


def run(
    loss: Matrix,
    usable: Matrix,
    occupancy: Matrix | None,
    scores: Matrix,
    lengths: Matrix,
    labels: Matrix,
    counts: Matrix,
) -> None:
    """As `cumat.ctc`, on contiguous matrices, with `occupancy` at zero. A label that is no class gives NaN."""
    streams = len(lengths)
    states, height = max(32, power_of_two(2 * len(labels) // streams + 1)), len(scores) // streams + 1
    sums = array_module(scores).empty((streams * height, states), "float64")
    shares = scores if occupancy is None else occupancy
    numbers = np.array([scores.shape[1], height, occupancy is not None], np.int32)
    arguments = [loss, usable, shares, scores, lengths, labels, counts, sums, *numbers]
    kernel = Kernel(SOURCE.format(states=states), tuple(map(type_of, arguments)), min(8, states // 32))
    with cuda_streams.task([scores, labels], [loss, usable, shares]):
        launcher.loaded(kernel).launch((streams, 1), arguments)
