"""When each of a program's values is known, and whether the program can stream."""

import math
from collections.abc import Callable
from typing import NamedTuple

from nervpy.errors import NervpyError
from nervpy.program.program import Program, Window
from nervpy.program.values import Value

POOLS = ("max_pool", "mean_pool", "last")
NEEDS_THE_END = ("reverse", "whole_mean")
# The operations that read other frames than their own. All others work on a frame.
ACROSS_TIME = ("window", "foreign", "frames", "samples", *POOLS, *NEEDS_THE_END)


class Timing(NamedTuple):
    depth: int  # how many operations that stand apart lead up to it
    look_ahead: float  # input frames
    stride: float  # input frames for each of its own; infinite after pooling


def is_across_time(value: Value) -> bool:
    return value.op in ACROSS_TIME


def timings(program: Program, stands_apart: Callable[[Value], bool] = is_across_time) -> dict[Value, Timing]:
    """For the values that depend on an input. A state has the timing of its update."""
    found = dict.fromkeys(program.inputs, Timing(0, 0, 1))
    for _ in range(len(program.updates) + 2):
        before = dict(found)
        for value in program.values:
            if known := [found[source] for source in program.sources(value) if source in found]:
                latest = Timing(*map(max, zip(*known)))
                found[value] = _after(value, latest) if stands_apart(value) else latest
        if found == before or not program.updates:
            return found
    raise NervpyError("a state's next value cannot come from a window, a pooling or a lookup of that state")


def window_of(value: Value) -> Window:
    """The frames of its arguments that a frame is made from, in a stream."""
    if value.op == "foreign":
        return Window(*value.detail.window)
    return value.detail if value.op == "window" else Window(range(1))


def _after(value: Value, given: Timing) -> Timing:
    window = window_of(value)
    wait = math.inf if value.op in NEEDS_THE_END else window.ahead and window.ahead * given.stride
    stride = math.inf if value.op in POOLS else given.stride * window.stride
    return Timing(given.depth + 1, given.look_ahead + wait, stride)


def require_streaming(program: Program) -> None:
    found = timings(program)
    for value in (value for value in program.values if value in found):
        strides = {found[source].stride for source in program.sources(value) if source in found}
        if reason := _obstacle(value, strides):
            raise NervpyError(f"cannot stream: layer {program.origins[value]} {reason}")


def _obstacle(value: Value, strides: set[float]) -> str | None:
    is_foreign = value.op == "foreign"
    if value.op in NEEDS_THE_END:
        return "looks ahead to the end of the utterance"
    has_memory = value.detail.has_memory if is_foreign else value.op in ("state", "window", *POOLS)
    if has_memory and math.inf in strides:
        return "has memory and follows pooling, whose running results it would take for a sequence"
    if len(strides) > 1 and value.op != "samples":
        return "takes inputs at different frame rates"
    return value.detail.obstacle if is_foreign else None
