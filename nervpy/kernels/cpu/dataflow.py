"""Runs a graph of routines on frames as they come, all in one call.

Each stage keeps its latest frames in a ring. To make a frame it copies its taps, which are frames of earlier stages,
side by side into its row `x`, calls its routine, and puts its row `y` into the ring.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types

from nervpy.devices.device import Device, Matrix
from nervpy.kernels.cpu.compiler import compile_kernel, inlined
from nervpy.kernels.cpu.routine import ARGUMENTS, Arguments, call_routine, floats_at
from nervpy.kernels.cpu.simd import FLOAT_BYTES

NOT_FINITE = -1


class Native(Protocol):
    address: int
    arguments: Arguments


class Tap(NamedTuple):
    """Columns of a stage's frame at t * stride + offset, for the reader's frame t. Stage 0 is the input."""

    stage: int
    column: int
    width: int
    offset: int = 0
    repeats_edges: bool = False  # or else a frame beyond either end is zero


class Stage(NamedTuple):
    taps: Sequence[Tap]
    x: Matrix
    y: Matrix
    routine: Native | None = None
    stride: int = 1
    takes_latest: bool = False  # of each tap, whenever one is new: running results need not keep pace with each other


def _table(*columns: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in columns], align=True)


TAPS = _table(*Tap._fields)
STAGES = _table(
    *("ring", "width", "x", "y", "routine", "arguments", "first_tap", "end_tap", "stride", "ahead", "takes_latest"),
    *("made", "seen"),
)


class Dataflow:
    """One stream. No stage may need a frame that is more than `reach` frames older than its source's latest."""

    def __init__(self, width: int, stages: Sequence[Stage], reach: int) -> None:
        self._stages = [Stage((), row := Device().zeros(1, width), row), *stages]
        self.capacity = 1 << reach.bit_length()
        self._rings = [Device().zeros(self.capacity, stage.y.size) for stage in self._stages]
        self._table, taps = np.zeros(len(self._stages), STAGES), list[Tap]()
        for k, (stage, ring) in enumerate(zip(self._stages, self._rings)):
            rows = ring.ctypes.data, stage.y.size, stage.x.ctypes.data, stage.y.ctypes.data
            routine = (stage.routine.address, stage.routine.arguments.address) if stage.routine else (0, 0)
            timing = stage.stride, max([0, *(tap.offset for tap in stage.taps)]), stage.takes_latest
            self._table[k] = (*rows, *routine, len(taps), len(taps) + len(stage.taps), *timing, 0, 0)
            taps += stage.taps
        self._arguments = Arguments(self._table, np.array(list(map(tuple, taps)), TAPS), self.capacity - 1)
        frames = types.Array(types.float32, 2, "A", readonly=True)
        signature = types.int64(types.int64, frames, types.float32[:, ::1], types.boolean)
        (kernel,) = self._arguments.compiled(compile_kernel, _push, signature).overloads.values()
        # push(x, y, is_last) puts the last stage's new frames into y, and returns their number or NOT_FINITE. It checks
        # no shapes: y needs a row for each of x, and `capacity` more at the end.
        self.push: Callable[[Matrix, Matrix, bool], int] = partial(kernel.entry_point, self._arguments.address)

    def frames_made(self, stage: int) -> int:
        return int(self._table["made"][stage])


@inlined
def _frame(stage: Any, time: int, mask: int) -> int:
    return int(stage.ring + (time & mask) * stage.width * FLOAT_BYTES)


@inlined
def _copy(target: Matrix, source: Matrix) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@inlined
def _is_ready(stage: Any, stages: Matrix, taps: Matrix, has_ended: bool) -> bool:
    least, total = stages[taps[stage.first_tap].stage].made, 0
    for k in range(stage.first_tap, stage.end_tap):
        least, total = min(least, stages[taps[k].stage].made), total + stages[taps[k].stage].made
    if stage.takes_latest:
        is_new, stage.seen = total > stage.seen, total
        return bool(is_new and least > 0)
    return bool(stage.made * stage.stride + (0 if has_ended else stage.ahead) < least)


@inlined
def _make_frame(stage: Any, stages: Matrix, taps: Matrix, mask: int) -> None:
    place = stage.x
    for k in range(stage.first_tap, stage.end_tap):
        tap, source = taps[k], stages[taps[k].stage]
        wanted = source.made - 1 if stage.takes_latest else stage.made * stage.stride + tap.offset
        time, target = min(max(wanted, 0), source.made - 1), floats_at(place, tap.width)
        if time == wanted or tap.repeats_edges:
            _copy(target, floats_at(_frame(source, time, mask) + tap.column * FLOAT_BYTES, tap.width))
        else:
            for j in range(len(target)):
                target[j] = 0
        place += tap.width * FLOAT_BYTES
    if stage.routine:
        call_routine(stage.routine, stage.arguments)
    _copy(floats_at(_frame(stage, stage.made, mask), stage.width), floats_at(stage.y, stage.width))
    stage.made += 1


def _push(address: int, x: Matrix, y: Matrix, is_last: bool) -> int:
    stages, taps, mask = ARGUMENTS(address)
    is_finite = True
    for t in range(len(x)):
        for j in range(x.shape[1]):
            is_finite &= x[t, j] - x[t, j] == 0
    if not is_finite:
        return NOT_FINITE
    first, last, given = stages[0], stages[len(stages) - 1], 0
    for t in range(len(x) + is_last):
        before = last.made
        if t < len(x):
            _copy(floats_at(_frame(first, first.made, mask), first.width), x[t])
            first.made += 1
        for k in range(1, len(stages)):
            while _is_ready(stages[k], stages, taps, t == len(x)):
                _make_frame(stages[k], stages, taps, mask)
        for time in range(before, last.made):
            _copy(y[given], floats_at(_frame(last, time, mask), last.width))
            given += 1
    return given
