"""Turns a program that streams into one call with a fixed shape: a block of frames in, and one frame out.

Every value becomes its frames of one call, and every window a state. A value that looks ahead comes late. Frames before
the utterance and after it are then computed too, and masks keep them out of windows and states.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nervpy.errors import NervpyError
from nervpy.program.description import Description
from nervpy.program.grid import Grid
from nervpy.program.program import Program, Window, input_value
from nervpy.program.simplifying import with_running_pools
from nervpy.program.stages import Stage, stages
from nervpy.program.timing import require_streaming
from nervpy.program.values import Value, concat, node, spread, substitute

MOST_FRAMES = 100  # in a block
COUNT = Grid(2**-7, 0)  # only its integers matter, and LiteRT compares none whose scale is 1 or more


class Blocked(NamedTuple):
    """An input has a block's frames side by side. A last one, if it matters, says how many of them are real."""

    program: Program
    frames: int
    delay: int  # the calls before the first result. As many with a count of 0 bring out the last ones


class _Frames(NamedTuple):
    values: Sequence[Value]
    lag: int  # in its own frames; after pooling, in calls


def in_blocks(program: Program) -> Blocked:
    require_streaming(program)
    return _Unroller(with_running_pools(program)).blocked()


class _Unroller:
    def __init__(self, program: Program) -> None:
        self._program, self._stages, self._d = program, stages(program), Description()
        self._size = math.lcm(*(int(k.timing.stride) for k in self._stages if math.isfinite(k.timing.stride)))
        if self._size > MOST_FRAMES:
            raise NervpyError(f"it subsamples by {self._size}, and the limit is {MOST_FRAMES}")
        self._pools = any(math.isinf(stage.timing.stride) for stage in self._stages)
        self._looks_ahead = any(stage.timing.look_ahead for stage in self._stages)
        self._counts = [input_value("count", 1, COUNT)]  # of this call, the one before, and so on
        self._held: set[Value] = set()  # the values that keep their last result after the end

    def blocked(self) -> Blocked:
        program = self._program
        inputs = [input_value(x.detail, x.width * self._size, x.grid) for x in program.inputs]
        found = {x: _Frames(_cut(block, x.width), 0) for x, block in zip(program.inputs, inputs)}
        for stage in self._stages:
            given, value = [found[x] for x in stage.inputs], stage.apart
            if value is None:
                found |= self._arithmetic(stage, given)
            elif value.op == "window":
                found[value] = self._window(given[0], value.detail)
            elif value.op == "last":
                found[value] = self._last(given[0])
            else:
                raise NervpyError(f"layer {program.origins[value]}: does not describe itself")
            layer = program.origins[stage.outputs[0]]
            self._d.layers[layer] = (
                *self._d.layers.get(layer, ()),
                *(k for x in stage.outputs for k in found[x].values),
            )
        outputs = [found[value] for value in program.outputs]
        made = self._d.program(inputs, [frames.values[-1] for frames in outputs])
        inputs += [count for count in self._counts[:1] if count in made.users]
        return Blocked(self._d.program(inputs, made.outputs), self._size, max(frames.lag for frames in outputs))

    def _arithmetic(self, stage: Stage, inputs: Sequence[_Frames]) -> dict[Value, _Frames]:
        lag = max(frames.lag for frames in inputs)
        if math.isfinite(stage.timing.stride):
            inputs = [self._window(frames, Window(range(1)), lag) for frames in inputs]
        states = {old: self._d.state(old.width, old.detail.start, old.grid) for old in stage.updates}
        now, made = dict(states), []
        for k, frame in enumerate(zip(*(frames.values for frames in inputs))):
            wanted = [*stage.outputs, *stage.updates.values()]
            new = dict(zip(wanted, substitute(wanted, now | dict(zip(stage.inputs, frame)))))
            for old, update in stage.updates.items():
                if lag or self._pools:
                    new[update] = self._if_live(_Frames(inputs[0].values, lag), k, new[update], now[old])
                    self._held.add(new[update])
            now = {old: new[update] for old, update in stage.updates.items()}
            made.append(new)
        for old, state in states.items():
            self._d.carry(state, now[old])
        return {value: _Frames([new[value] for new in made], lag) for value in stage.outputs}

    def _window(self, x: _Frames, window: Window, lag: int | None = None) -> _Frames:
        offsets, stride, repeats_edges = window
        (first, *_), count = x.values, len(x.values)
        if lag == x.lag:
            return x
        lag = (window.ahead + x.lag) // stride if lag is None else lag
        width = max(first.width, 1)
        kept = max(lag * stride - offsets[0] - x.lag, 1 if repeats_edges and lag else 0)
        zero = node("constant", (), 0, first.grid.zero_point if first.grid else 0.0, first.grid)
        history = self._d.state(kept * width, zero.detail, first.grid) if kept else None
        recent = [] if history is None else [history]
        for k, frame in enumerate(x.values):
            if not repeats_edges and (window.ahead or (window.back and x.lag)):
                frame = self._if_live(x, k, frame, zero)
            if repeats_edges and window.ahead and recent:
                frame = self._if_live(x, k, frame, recent[-1][-width:])
            if repeats_edges and window.back and recent and k == x.lag % count:  # only this frame can be the first
                before = concat(*recent)
                repeated = concat(*[frame] * (before.width // width))
                recent = [self._if_live(x, k, self._if_live(x, k - 1, before, repeated), before)]
            recent.append(concat(frame))
        frames = concat(*recent)
        if history is not None:
            self._d.carry(history, frames[-history.width :])
        places = (kept + x.lag + (k - lag) * stride + offsets[0] for k in range(count // stride))
        windows = [_taps(frames[place * width :], width, offsets) for place in places]
        return _Frames(windows if first.width else [node("row_max", (k,), 0, None, k.grid) for k in windows], lag)

    def _last(self, x: _Frames) -> _Frames:
        latest, calls = x.values[-1], -(-x.lag // len(x.values))
        if latest not in self._held:
            latest = state = self._d.state(latest.width, 0, latest.grid)
            for k, frame in enumerate(x.values):
                latest = self._if_live(x, k, frame, latest)
            self._d.carry(state, latest)
        return _Frames([latest], calls)

    def _if_live(self, x: _Frames, frame: int, value: Value, otherwise: Value) -> Value:
        """`value` if that frame of this call lies within the utterance."""
        calls, place = divmod((frame - x.lag) * (self._size // len(x.values)), self._size)
        if not (calls or place or self._looks_ahead):
            return value
        while len(self._counts) <= -calls:
            self._counts.append(self._d.state(1, 0, COUNT))
            self._d.carry(self._counts[-1], self._counts[-2])
        is_live = node("less", (node("constant", (), 0, place, COUNT), self._counts[-calls]), 1, None, COUNT)
        return node("where", (is_live, value, spread(otherwise, value.width)), value.width, None, value.grid)


def _cut(x: Value, width: int) -> list[Value]:
    return [x[first : first + width] for first in range(0, x.width, width)]


def _taps(frames: Value, width: int, offsets: range) -> Value:
    if offsets.step == 1:
        return frames[: len(offsets) * width]
    return concat(*(frames[(offset - offsets[0]) * width :][:width] for offset in offsets))
