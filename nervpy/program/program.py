"""The frame program: what a model computes outside training, as plain data. See docs/architecture.md."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from nervpy.program.grid import Array, Grid
from nervpy.program.values import Value, in_order, node, substitute, with_args


@dataclass(frozen=True, eq=False)
class Tensor:
    """Weights or a table. Its source is an array, or a parameter that holds one."""

    source: Any

    @property
    def values(self) -> Array:
        values: Array = getattr(self.source, "trans", self.source)
        return values


@dataclass(frozen=True, eq=False)
class State:
    start: float  # before the first frame


class Linear(NamedTuple):
    """Of `affine`, inputs x outputs; of `filter`, a row for each frame. In int8 each column has a scale."""

    weights: Tensor
    bias: Tensor | None = None
    scales: Tensor | None = None


class Window(NamedTuple):
    """The frames at t * stride + offsets, side by side."""

    offsets: range
    stride: int = 1
    repeats_edges: bool = False  # or else frames beyond the utterance are zero

    @property
    def back(self) -> int:
        return max(0, -self.offsets[0])

    @property
    def ahead(self) -> int:
        return max(0, self.offsets[-1])


class Framing(NamedTuple):
    """Every window that fits the samples, after `lead` zeros are put before them and `tail` after."""

    size: int
    shift: int
    lead: int = 0
    tail: int = 0


class Foreign(NamedTuple):
    """A layer that does not describe itself. Its outputs stand side by side."""

    window: Window  # that one of its frames depends on
    has_memory: bool
    obstacle: str | None  # to streaming
    # Makes a function with its own state: from whole inputs, and whether they begin the utterance, to the output.
    start: Callable[[], Callable[[Sequence[Array], bool], Array]]


@dataclass(frozen=True, eq=False)
class Program:
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    updates: Mapping[Value, Value] = field(default_factory=dict)  # each state's value at the next frame
    layers: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)  # each one's outputs, in running order

    @cached_property
    def values(self) -> list[Value]:
        """All that the outputs need, each after its arguments."""
        return self.behind(self.outputs)

    @cached_property
    def constants(self) -> set[Value]:
        """The values that depend on no input and no state."""
        found: set[Value] = set()
        for value in self.values:
            if value.op not in ("input", "state") and found.issuperset(value.args):
                found.add(value)
        return found

    @cached_property
    def origins(self) -> dict[Value, str]:
        """The layer that each value comes from, for messages and listings."""
        found = dict.fromkeys(self.inputs, "")
        for name, outputs in (*self.layers.items(), ("", self.outputs)):
            found |= {value: name for value in self.behind(outputs, found.__contains__) if value not in found}
        return found

    @cached_property
    def users(self) -> dict[Value, list[Value | None]]:
        """None stands for a use as an output, and a state is a user of its update."""
        found: dict[Value, list[Value | None]] = {value: [] for value in self.values}
        for value in self.values:
            for source in self.sources(value):
                found[source].append(value)
        for output in self.outputs:
            found[output].append(None)
        return found

    def sources(self, value: Value) -> tuple[Value, ...]:
        return (self.updates[value],) if value in self.updates else value.args

    def behind(self, roots: Iterable[Value], stop: Callable[[Value], bool] = lambda _: False) -> list[Value]:
        """Like `in_order`, but it also follows each state to its update."""
        found: dict[Value, None] = {}
        pending = list(roots)

        def is_done(value: Value) -> bool:
            return value in found or stop(value)

        while pending:
            new = [value for value in in_order(pending, is_done) if value not in found]
            found |= dict.fromkeys(new)
            pending = [self.updates[value] for value in new if value in self.updates and not stop(value)]
        return list(found)

    def rewritten(self, rule: Callable[[Value, Value], Value], updates: Mapping[Value, Value] | None = None) -> Program:
        """`rule` gets each value, and the same on rewritten arguments. It adds any new states to `updates`."""
        new = {value: value for value in self.inputs}
        for value in self.values:
            new[value] = rule(value, with_args(value, map(new.__getitem__, value.args)))
        kept = {new[state]: new[update] for state, update in self.updates.items() if state in new}
        layers = {name: tuple(new[k] for k in outputs if k in new) for name, outputs in self.layers.items()}
        return Program(self.inputs, tuple(map(new.__getitem__, self.outputs)), kept | dict(updates or {}), layers)

    def applied(self, replacements: Mapping[Value, Value]) -> Program:
        """With other values in place of some, and whatever only those needed left out. It has the same inputs."""
        values = self.behind(self.outputs, replacements.__contains__)
        new = dict(zip(values, substitute(values, dict(replacements))))
        updates = {state: new[self.updates[state]] for state in values if state in self.updates.keys() - replacements}
        layers = {name: tuple(new[k] for k in outputs if k in new) for name, outputs in self.layers.items()}
        return Program(self.inputs, tuple(map(new.__getitem__, self.outputs)), updates, layers)

    def part(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Program:
        """What leads from some of its values to others, as a program of its own."""
        fresh = tuple(input_value(f"x{k + 1}", value.width, value.grid) for k, value in enumerate(inputs))
        return Program(fresh, tuple(outputs), self.updates, self.layers).applied(dict(zip(inputs, fresh)))


def input_value(name: str, width: int, grid: Grid | None = None) -> Value:
    return node("input", (), width, name, grid)


def row_value(values: Any, grid: Grid | None = None) -> Value:
    tensor = values if isinstance(values, Tensor) else Tensor(values)
    return node("row", (), tensor.values.size, tensor, grid)


def converted(x: Value, grid: Grid | None) -> Value:
    """The nearest value on the grid or, with None, in float32."""
    if x.op == "convert" and x.grid is None:  # that lost nothing
        x = x.args[0]
    return x if x.grid == grid else node("convert", (x,), x.width, None, grid)
