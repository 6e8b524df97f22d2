"""A program as text."""

import math
from collections.abc import Callable
from typing import Any

from nervpy.program.arithmetic import constant
from nervpy.program.grid import Array
from nervpy.program.program import Program
from nervpy.program.timing import timings
from nervpy.program.values import Value


def listing(program: Program) -> list[str]:
    """A line for each value: its type and width, its operation, and its frame rate where that is not the input's."""
    found = timings(program)
    names: dict[Value, str] = {}

    def name(value: Value) -> str:
        if value in names:
            return names[value]
        values = constant(value)
        return f"{_real(value, values[0]):g}" if (values == values[0]).all() else _shape(values)

    lines = []
    layer = ""
    for value in filter(program.users.__contains__, program.origins):
        if value in program.constants:
            continue
        if program.origins[value] != layer:
            layer = program.origins[value]
            lines.append(f"# {layer or 'output'}")
        names[value] = f"v{len(names)}"
        arguments = [*map(name, value.args), *DETAILS.get(value.op, lambda _: [])(value.detail)]
        stride = found[value].stride if value in found else 1
        rate = "" if stride == 1 else "  # so far" if math.isinf(stride) else f"  # every {stride} frames"
        lines.append(f"{names[value]}: {_type(value)} = {value.op}({', '.join(arguments)}){rate}")
    lines += [f"next {names[old]} = {name(new)}" for old, new in program.updates.items() if old in names]
    return [*lines, f"return {', '.join(map(name, program.outputs))}"]


def _type(value: Value) -> str:
    width = f"[{value.width}]" if value.width else ""
    if not value.grid:
        return f"float32{width}"
    scale, zero_point, _ = value.grid
    return (
        f"{value.grid.dtype}{width}"
        + (f" - {zero_point}".replace("- -", "+ ") if zero_point else "")
        + f" * {scale:.3g}"
    )


def _real(value: Value, number: float) -> float:
    return value.grid.scale * (number - value.grid.zero_point) if value.grid else number


def _shape(values: Array) -> str:
    return f"<{'x'.join(map(str, values.shape))}>"


def _linear(linear: Any) -> list[str]:
    return [_shape(linear.weights.values), *(["bias"] if linear.bias else [])]


def _window(window: Any) -> list[str]:
    offsets = f"{window.offsets[0]}..{window.offsets[-1]}"
    every = [f"dilation={window.offsets.step}"] if window.offsets.step > 1 else []
    stride = [f"stride={window.stride}"] if window.stride > 1 else []
    return [offsets, *every, *stride, f"edges={'repeat' if window.repeats_edges else 'zero'}"]


DETAILS: dict[str, Callable[[Any], list[str]]] = {
    "input": lambda name: [name],
    "state": lambda state: [f"start={state.start:g}"],
    "slice": lambda first: [f"from={first}"],
    "lookup": lambda table: [_shape(table.values)],
    "frames": lambda framing: [f"{key}={number}" for key, number in framing._asdict().items() if number],
    "affine": _linear,
    "filter": _linear,
    "window": _window,
}
