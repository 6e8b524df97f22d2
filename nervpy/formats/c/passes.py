"""Rewrites a program into the form that is printed. No pass changes a result."""

import math
from dataclasses import replace

import numpy as np

from nervpy.errors import NervpyError
from nervpy.formats.c.bounds import Bounds
from nervpy.formats.c.fourier import samples_read
from nervpy.formats.c.products import LARGEST_WEIGHT_SUM
from nervpy.program.arithmetic import constant
from nervpy.program.integer.expansion import in_whole_numbers
from nervpy.program.integer.fixed_point import clamp
from nervpy.program.program import Linear, Program, Tensor
from nervpy.program.simplifying import with_extremes, with_running_pools
from nervpy.program.timing import require_streaming
from nervpy.program.values import Value, as_value, columns, concat, in_order, node, placed, spread

FULL_SCALE = 32768  # of the samples that a step takes
MOST_PARTS = 4  # of a concat, for its users to be printed once for each
ON_PARTS = ("add", "sub", "mul", "div", "maximum", "minimum", "log", "sqrt", "convert")
PASSING = ("add", "sub", "mul", "clamp", "shift_left", "shift_right", "round_right", "scale_down", "bit_and")


def prepared(program: Program) -> Program:
    require_streaming(program)
    for value in program.values:
        if value.op == "foreign":
            raise NervpyError(f"layer {program.origins[value]} is only Python; give it a `describe` method")
    program = with_running_pools(with_extremes(in_whole_numbers(program)))
    for rule in (_with_tables_worked_out, _from_whole_samples, _on_parts, _without_zeros, _in_safe_depths):
        program = _with_every_value_named(program).rewritten(rule)
    return _without_idle_clamps(program)


def _with_every_value_named(program: Program) -> Program:
    """So that a layer keeps its name in the file, even if its output is rewritten away."""
    layers: dict[str, list[Value]] = {name: [] for name in (*program.layers, "")}
    for value in program.values:
        layers[program.origins[value]].append(value)
    return replace(program, layers={name: tuple(values) for name, values in layers.items() if name})


def _with_tables_worked_out(_: Value, value: Value) -> Value:
    """A table that is a formula of its index, as LiteRT's are, would take 128 KB. The formula is used instead."""
    if value.op != "gather" or value.args[1].op == "row":
        return value
    places, table = value.args
    new: dict[Value, Value] = {}
    for each in in_order([table]):
        args = tuple(map(new.__getitem__, each.args))
        is_index = each.op == "column"
        resized = node(each.op, args, each.width and places.width, each.detail, each.grid)
        new[each] = clamp(places + value.detail, 0, table.width - 1) if is_index else resized
    return new[table]


def _from_whole_samples(_: Value, value: Value) -> Value:
    """Frames hold the samples as they come. Their scale goes into the next factor, which often undoes it."""
    if value.op == "frames":
        return value * (1 / FULL_SCALE)
    if value.op != "mul" or value.args[0].op != "mul" or value.args[1].op not in ("constant", "row"):
        return value
    (frames, scale), factor = value.args[0].args, value.args[1]
    if frames.op != "frames" or scale is not as_value(1 / FULL_SCALE):
        return value
    return frames if (constant(scale * factor) == 1).all() else frames * (scale * factor)


def _on_parts(old: Value, value: Value) -> Value:
    """Arithmetic on floats that stand side by side is done on each part, so that they need not be copied together."""
    if value.op == "slice":
        return columns(value.args[0], value.detail, value.detail + value.width)
    if value.op == "concat":
        return concat(*(part for arg in value.args for part in (arg.args if arg.op == "concat" else [arg])))
    joined = next((arg for arg in value.args if arg.op == "concat" and not arg.grid), None)
    if value.op not in ON_PARTS or joined is None or len(joined.args) > MOST_PARTS:
        return value
    parts = []
    for _, at in placed(joined.args):
        args = tuple(columns(arg, at.start, at.stop) if arg.width else arg for arg in value.args)
        parts.append(_on_parts(old, node(value.op, args, len(at), value.detail, value.grid)))
    return concat(*parts)


def _without_zeros(_: Value, value: Value) -> Value:
    """A transform leaves out the zeros that pad its frame. Its size goes into its detail."""
    frame = value.args[0] if value.op == "rfft" else value
    if frame is value or frame.op != "concat" or frame.args[-1] is not spread(0, frame.args[-1].width):
        return value
    return node(
        "rfft", (frame[: samples_read(frame.width, frame.width - frame.args[-1].width)],), value.width, frame.width
    )


def _in_safe_depths(old: Value, value: Value) -> Value:
    """A product whose sums could overflow a Cortex-M4's is cut in two."""
    if value.op != "affine" or not value.grid:
        return value
    (x,), (weights, bias, _) = value.args, value.detail
    if np.abs(weights.values.astype(np.int64)).sum(0).max() <= LARGEST_WEIGHT_SUM:
        return value
    half = math.ceil(x.width / 2)
    halves = (x[:half], weights.values[:half], bias.values), (x[half:], weights.values[half:], 0 * bias.values)
    first, second = (
        _in_safe_depths(old, node("affine", (part,), value.width, Linear(Tensor(rows), Tensor(start)), value.grid))
        for part, rows, start in halves
    )
    return first + second


def _without_idle_clamps(program: Program) -> Program:
    bounds, idle = Bounds(program), set()
    for value in (value for value in program.values if value.grid and value not in program.constants):
        bounds.of(value)
        x, *limits = value.args or [value]
        if value.op == "clamp" and x.width == value.width and program.constants.issuperset(limits):
            # A product's operand and a stage's result need their own, narrow type.
            is_passing = all(user is not None and user.op in PASSING for user in program.users[value])
            if is_passing and bounds.is_within(x, bounds.of(limits[0])[1], bounds.of(limits[1])[0]):
                idle.add(value)
    return program.rewritten(lambda old, value: value.args[0] if old in idle else value)
