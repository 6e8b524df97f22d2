"""The reference interpreter, which every other back end is held to. It takes whole utterances."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nervpy.program.arithmetic import computed, constant, number_type
from nervpy.program.grid import Array
from nervpy.program.integer.expansion import in_whole_numbers
from nervpy.program.program import Program
from nervpy.program.stages import Stage, stages
from nervpy.program.values import Value

type Watch = Callable[[Value, Array], None]  # is shown rows of a value, without padding


class Frames(NamedTuple):
    values: Array  # steps x streams x columns
    lengths: Array

    @property
    def live(self) -> Array:
        return np.arange(len(self.values))[:, None] < self.lengths

    def at(self, times: Array) -> Array:
        """`times` has an axis for the streams, last. Beyond a stream's ends, its edge frames repeat."""
        return np.asarray(self.values[times.clip(0, np.maximum(self.lengths - 1, 0)), np.arange(len(self.lengths))])


def run(program: Program, *inputs: Array) -> list[Array]:
    """From frames x columns at each input, the same at each output. Samples are a column."""
    batch = [Frames(np.asarray(x)[:, None], np.array([len(x)])) for x in inputs]
    return [values[: lengths[0], 0] for values, lengths in run_batch(program, batch)]


def run_batch(program: Program, inputs: Sequence[Frames], watch: Watch | None = None) -> list[Frames]:
    program = in_whole_numbers(program)
    found = {
        value: Frames(x.astype(number_type(value)), np.asarray(lengths))
        for value, (x, lengths) in zip(program.inputs, inputs, strict=True)
    }
    for stage in stages(program):
        if (value := stage.apart) is not None:
            found[value] = ACROSS_TIME[value.op](value, *map(found.__getitem__, value.args))
        else:
            found |= _arithmetic(stage, [found[value] for value in stage.inputs], watch)
    if watch:
        for value, frames in found.items():
            watch(value, frames.values[frames.live])
    return [found[value] for value in program.outputs]


def _arithmetic(stage: Stage, inputs: Sequence[Frames], watch: Watch | None) -> dict[Value, Frames]:
    """With state it goes step by step, and otherwise over all steps at once."""
    live = inputs[0].live
    state: dict[Value, Array] = {
        old: np.full(max(old.width, 1), old.detail.start, number_type(old)) for old in stage.updates
    }
    outputs: dict[Value, Array] = {
        value: np.empty((*live.shape, max(value.width, 1)), number_type(value)) for value in stage.outputs
    }
    for time in range(len(live)) if state else [slice(None)]:
        found = state | {value: frames.values[time] for value, frames in zip(stage.inputs, inputs)}

        def result(value: Value, found: dict[Value, Array] = found) -> Array:
            return found[value] if value in found else constant(value)

        for value in stage.values:
            if value not in state:
                found[value] = computed(value, *map(result, value.args))
            if watch:
                watch(value, np.broadcast_to(found[value], (*live[time].shape, max(value.width, 1)))[live[time]])
        for value, frames in outputs.items():
            frames[time] = found[value]
        state = {old: result(new) for old, new in stage.updates.items()}
    return {value: Frames(frames, inputs[0].lengths) for value, frames in outputs.items()}


def _window(value: Value, x: Frames) -> Frames:
    offsets, stride, repeats_edges = value.detail
    times = np.arange(0, len(x.values), stride)[:, None, None] + np.asarray(offsets)[:, None]
    frames = x.at(times)
    if not repeats_edges:
        frames[(times < 0) | (times >= x.lengths)] = value.grid.zero_point if value.grid else 0
    return Frames(frames.swapaxes(1, 2).reshape(len(times), len(x.lengths), value.width), -(-x.lengths // stride))


def _pooled(frames: Array, x: Frames) -> Frames:
    return Frames(frames[None], np.minimum(x.lengths, 1))


def _mean(x: Frames) -> Array:
    return np.asarray(x.values.sum(0, np.float64, where=x.live[..., None]) / x.lengths.clip(1)[:, None], np.float32)


def _foreign(value: Value, *inputs: Frames) -> Frames:
    call = value.detail.start()
    outputs = [call([x[: lengths[k], k] for x, lengths in inputs], True) for k in range(len(inputs[0].lengths))]
    lengths = np.array(list(map(len, outputs)))
    return Frames(np.stack([np.pad(y, ((0, lengths.max() - len(y)), (0, 0))) for y in outputs], 1), lengths)


def _frames(value: Value, samples: Frames) -> Frames:
    size, shift, lead, tail = value.detail
    padded = np.pad(samples.values[..., 0] * samples.live, ((lead, tail), (0, 0)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, size, 0)[::shift]
    return Frames(frames, 1 + (lead + samples.lengths + tail - size) // shift)


def _samples(value: Value, blocks: Frames, like: Frames) -> Frames:
    samples = blocks.values.swapaxes(1, 2).reshape(-1, len(like.lengths), 1)
    return Frames(samples[value.detail.lead :][: len(like.values)], like.lengths)


ACROSS_TIME: dict[str, Callable[..., Frames]] = {
    "window": _window,
    "last": lambda value, x: _pooled(x.at(x.lengths - 1), x),
    "max_pool": lambda value, x: _pooled(x.values.max(0, where=x.live[..., None], initial=-np.inf), x),
    "mean_pool": lambda value, x: _pooled(_mean(x), x),
    "whole_mean": lambda value, x: x._replace(values=np.broadcast_to(_mean(x), x.values.shape)),
    "reverse": lambda value, x: x._replace(values=x.at(x.lengths - 1 - np.arange(len(x.values))[:, None])),
    "foreign": _foreign,
    "frames": _frames,
    "samples": _samples,
}
