"""Cuts a program into stages, which every back end runs in order."""

from collections.abc import Callable
from typing import NamedTuple

from nervpy.program.program import Program
from nervpy.program.timing import Timing, is_across_time, timings
from nervpy.program.values import COMPARISONS, Value


class Stage(NamedTuple):
    """One operation that stands apart, or else arithmetic on the frames of one time, perhaps with state."""

    values: list[Value]  # in order, without the inputs and constants
    inputs: list[Value]
    outputs: list[Value]
    updates: dict[Value, Value]
    apart: Value | None
    timing: Timing


def stages(
    program: Program, by_layer: bool = True, stands_apart: Callable[[Value], bool] = is_across_time
) -> list[Stage]:
    """Comparisons, and states that no input reaches, belong to every stage that uses them."""
    found = timings(program, stands_apart)
    layers = {name: number for number, name in enumerate((*program.layers, ""))}
    groups: dict[tuple[float, ...], list[Value]] = {}
    for number, value in enumerate(program.values):
        if value in found and value.op not in ("input", *COMPARISONS):
            depth, look_ahead, stride = found[value]
            place = (0, number) if stands_apart(value) else (1, look_ahead, stride)
            groups.setdefault((layers[program.origins[value]] if by_layer else 0, depth, *place), []).append(value)
    homes = {value: key for key, group in groups.items() for value in group} | dict.fromkeys(program.inputs, ())
    wanted = set(program.outputs)
    made = []
    for key in sorted(groups, reverse=True):
        group = groups[key]

        def is_outside(value: Value, key: tuple[float, ...] = key) -> bool:
            return homes.get(value, key) != key or value in program.constants

        reached = program.behind(group, is_outside)
        values = [value for value in reached if not is_outside(value)]
        inputs = [value for value in reached if is_outside(value) and value in homes]
        updates = {value: program.updates[value] for value in values if value in program.updates}
        apart = group[0] if stands_apart(group[0]) else None
        made.append(Stage(values, inputs, [k for k in group if k in wanted], updates, apart, found[group[0]]))
        wanted.update(inputs)
    return made[::-1]
