"""Runs a graph of routines on frames as they come, all in one call.

Each step keeps its latest frames in a ring. To make a frame it copies its taps, which are frames of earlier steps,
side by side into its row `x`, calls its routine, and puts its row `y` into the ring.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types

from nervpy.devices.device import Device, Matrix
from nervpy.kernels.cpu.compiler import compile_kernel, inlined
from nervpy.kernels.cpu.routine import ARGUMENTS, Arguments, call_routine, copy, floats_at
from nervpy.kernels.cpu.simd import FLOAT_BYTES

NOT_FINITE = -1


class Native(Protocol):
    address: int
    arguments: Arguments


class Frames(Protocol):
    """A routine that makes as many frames as `x` and `y` have rows."""

    x: Matrix
    y: Matrix

    @property
    def routine(self) -> Native: ...


class Tap(NamedTuple):
    """Columns of a step's frame at t * stride + offset, for the reader's frame t. Step 0 is the input."""

    step: int
    column: int
    width: int
    offset: int = 0
    repeats_edges: bool = False  # or else a frame beyond either end is `fill`, as 32 bits
    fill: int = 0


class Step(NamedTuple):
    taps: Sequence[Tap]
    x: Matrix
    y: Matrix
    routine: Native | None = None
    stride: int = 1
    takes_latest: bool = False  # of each tap, whenever one is new: running results need not keep pace with each other
    block: Frames | None = None  # taken in place of `routine` whenever so many frames are ready


def _table(*columns: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in columns], align=True)


TAPS = _table(*Tap._fields)
STEPS = _table(
    *("ring", "width", "x", "y", "routine", "arguments", "first_tap", "end_tap", "stride", "ahead", "takes_latest"),
    *("block", "block_x", "x_stride", "block_y", "y_stride", "block_routine", "block_arguments"),
    *("made", "seen"),
)


class Dataflow:
    """One stream. No step may need a frame that is more than `reach` frames older than its source's latest.

    The steps take turns after every `at_once` frames of the input.
    """

    def __init__(self, width: int, steps: Sequence[Step], reach: int, at_once: int = 1) -> None:
        self._steps = [Step((), row := Device().zeros(1, width), row), *steps]
        self.capacity = 1 << (reach + at_once - 1).bit_length()
        self._rings = [Device().zeros(self.capacity, step.y.size) for step in self._steps]
        self._table, taps = np.zeros(len(self._steps), STEPS), list[Tap]()
        for k, (step, ring) in enumerate(zip(self._steps, self._rings)):
            rows = ring.ctypes.data, step.y.size, step.x.ctypes.data, step.y.ctypes.data
            routine = (step.routine.address, step.routine.arguments.address) if step.routine else (0, 0)
            timing = step.stride, max([0, *(tap.offset for tap in step.taps)]), step.takes_latest
            self._table[k] = (
                *rows,
                *routine,
                len(taps),
                len(taps) + len(step.taps),
                *timing,
                *_fields(step.block),
                0,
                0,
            )
            taps += step.taps
        self._arguments = Arguments(self._table, np.array(list(map(tuple, taps)), TAPS), self.capacity - 1, at_once)
        frames = types.Array(types.float32, 2, "A", readonly=True)
        signature = types.int64(types.int64, frames, types.float32[:, ::1], types.boolean)
        (kernel,) = self._arguments.compiled(compile_kernel, _push, signature).overloads.values()
        # push(x, y, is_last) puts the last step's new frames into y, and returns their number or NOT_FINITE. It checks
        # no shapes: y needs a row for each of x, and `capacity` more at the end.
        self.push: Callable[[Matrix, Matrix, bool], int] = partial(kernel.entry_point, self._arguments.address)

    def reset(self) -> None:
        self._table["made"] = self._table["seen"] = 0

    def frames_made(self, step: int) -> int:
        return int(self._table["made"][step])


def _fields(block: Frames | None) -> tuple[int, ...]:
    if not block:
        return (0,) * 7
    rows = block.x.ctypes.data, block.x.strides[0], block.y.ctypes.data, block.y.strides[0]
    return len(block.x), *rows, block.routine.address, block.routine.arguments.address


@inlined
def _frame(step: Any, time: int, mask: int) -> int:
    return int(step.ring + (time & mask) * step.width * FLOAT_BYTES)


@inlined
def _is_ready(step: Any, steps: Matrix, taps: Matrix, has_ended: bool, frames: int) -> bool:
    least, total = steps[taps[step.first_tap].step].made, 0
    for k in range(step.first_tap, step.end_tap):
        least, total = min(least, steps[taps[k].step].made), total + steps[taps[k].step].made
    if step.takes_latest:
        is_new, step.seen = total > step.seen, total
        return bool(is_new and least > 0)
    return bool((step.made + frames - 1) * step.stride + (0 if has_ended else step.ahead) < least)


@inlined
def _gather(step: Any, steps: Matrix, taps: Matrix, mask: int, frame: int, place: int) -> None:
    for k in range(step.first_tap, step.end_tap):
        tap, source = taps[k], steps[taps[k].step]
        wanted = source.made - 1 if step.takes_latest else frame * step.stride + tap.offset
        time, target = min(max(wanted, 0), source.made - 1), floats_at(place, tap.width)
        if time == wanted or tap.repeats_edges:
            copy(target, floats_at(_frame(source, time, mask) + tap.column * FLOAT_BYTES, tap.width))
        else:
            for j in range(len(target)):
                target[j] = np.int32(tap.fill).view(np.float32)
        place += tap.width * FLOAT_BYTES


@inlined
def _put(step: Any, mask: int, y: int) -> None:
    copy(floats_at(_frame(step, step.made, mask), step.width), floats_at(y, step.width))
    step.made += 1


@inlined
def _catch_up(step: Any, steps: Matrix, taps: Matrix, mask: int, has_ended: bool) -> None:
    while step.block and _is_ready(step, steps, taps, has_ended, step.block):
        for k in range(step.block):
            _gather(step, steps, taps, mask, step.made + k, step.block_x + k * step.x_stride)
        call_routine(step.block_routine, step.block_arguments)
        for k in range(step.block):
            _put(step, mask, step.block_y + k * step.y_stride)
    while _is_ready(step, steps, taps, has_ended, 1):
        _gather(step, steps, taps, mask, step.made, step.x)
        if step.routine:
            call_routine(step.routine, step.arguments)
        _put(step, mask, step.y)


def _push(address: int, x: Matrix, y: Matrix, is_last: bool) -> int:
    steps, taps, mask, at_once = ARGUMENTS(address)
    is_finite = True
    for t in range(len(x)):
        for j in range(x.shape[1]):
            is_finite &= x[t, j] - x[t, j] == 0
    if not is_finite:
        return NOT_FINITE
    first, last, given = steps[0], steps[len(steps) - 1], 0
    start = 0
    while start < len(x) + is_last:
        before, end = last.made, min(start + at_once, len(x))
        for t in range(start, end):
            copy(floats_at(_frame(first, first.made, mask), first.width), x[t])
            first.made += 1
        for k in range(1, len(steps)):
            _catch_up(steps[k], steps, taps, mask, start == len(x))
        start = max(end, start + 1)
        for time in range(before, last.made):
            copy(y[given], floats_at(_frame(last, time, mask), last.width))
            given += 1
    return given
