"""All that recurrent layers share: directions, padding, carried state, dropout and the fused kernels."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from nervpy import cumat
from nervpy.core import Layer, Layout, Matrices, Param
from nervpy.core.layer import Start
from nervpy.core.param import BIAS
from nervpy.core.randomness import Initializer
from nervpy.cumat import Matrix, Value
from nervpy.cumat.cell import TracedCell
from nervpy.cumat.recurrence import Recurrence
from nervpy.cumat.trace import Slot, Weights, load
from nervpy.errors import NervpyError
from nervpy.validation import Count, Fraction, Positive

Activation = Literal["sigmoid", "tanh", "relu", "linear"]
MASK = "dropout.mask"


class CellParams:
    """What `step` gets its parameters from. Each is made, under the layer's id and `name`, where it is first used."""

    def __init__(self, layer: "RecurrentLayer", prefix: str) -> None:
        self._layer, self._prefix = layer, prefix
        self.params: dict[str, Param] = {}
        self.vectors: list[str] = []

    def product(self, name: str, x: Value, width: int, init: Initializer | None = None) -> Value:
        """x @ W, for weights W with `width` columns."""
        layer = self._layer
        kind = init or layer.initializer
        scale = layer.init_scale or (layer.size**-0.5 if kind == "uniform" else None)
        self.params[_key(name)] = layer.weights(self._prefix + name, (x.width, width), kind, scale)
        return x @ Weights(_key(name), x.width, width)

    def recurrent(self, name: str, h: Value, width: int) -> Value:
        """h @ W, with the layer's recurrent dropout and recurrent initialiser."""
        if self._layer.recurrent_dropout:
            h = h * load(Slot(MASK), h.width)
        return self.product(name, h, width, self._layer.recurrent_init)

    def vector(self, name: str, width: int, start: Start = 0.0) -> Value:
        """A row of `width` values, such as a bias."""
        self.params[_key(name)] = self._layer.param(self._prefix + name, (1, width), start, BIAS)
        self.vectors.append(_key(name))
        return load(Slot(_key(name)), width)


def _key(name: str) -> str:
    return f"param.{name}"  # apart from the names of the driver's own matrices


class Direction:
    """One pass over time, with its parameters."""

    def __init__(self, layer: "RecurrentLayer", prefix: str, reverse: bool) -> None:
        p = CellParams(layer, prefix)

        def step(x: Value, state: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
            new = layer.step(p, x, *state)
            new = new if isinstance(new, tuple) else (new,)
            return new[0], new

        cell = TracedCell(step, layer.dim_in[0], layer.state_widths(), p.vectors)
        self.prefix, self.params, self.width = prefix, p.params, cell.outputs
        self.loop = Recurrence(cell, {name: param.trans.shape for name, param in p.params.items()}, layer.device, reverse)


class RecurrentLayer(Layer):
    """A cell overrides `step`, and `state_widths` if its state is more than h.

    `direction` "both" puts the two passes' outputs side by side; the backward one's parameters begin with `back_`.
    `output` "last" gives one frame for each utterance. `recurrent_dropout` drops the same units of h at every step.
    """

    has_memory = True
    kernel = "fused"
    examples = (([5], {"size": 19}),)

    def setup(
        self,
        size: Count,
        *,
        direction: Literal["forward", "backward", "both"] = "forward",
        output: Literal["all", "last"] = "all",
        recurrent_dropout: Fraction = 0.0,
        init: Initializer = "uniform",
        recurrent_init: Initializer | None = None,
        init_scale: Positive | None = None,
    ) -> None:
        self.size, self.recurrent_dropout, self.last_only = size, recurrent_dropout, output == "last"
        self.initializer, self.recurrent_init, self.init_scale = init, recurrent_init, init_scale
        passes = {"forward": [("", False)], "backward": [("", True)], "both": [("", False), ("back_", True)]}
        self.directions = [Direction(self, *arguments) for arguments in passes[direction]]
        self.dim_out = [sum(each.width for each in self.directions)]
        self.carries_state = direction == "forward"
        self.look_ahead = 0 if direction == "forward" else math.inf
        self.stride = math.inf if self.last_only else 1

    def state_widths(self) -> dict[str, int]:
        """The parts of the state, in the order that `step` takes and returns them. The first is the output."""
        return {"h": self.size}

    def step(self, p: CellParams, x: Value, /, *state: Any, **_: Any) -> Value | tuple[Value, ...]:
        """The new state, from an input frame and the old state. It is traced once, and never sees numbers."""
        raise NotImplementedError

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0].pooled() if self.last_only else layouts[0]]

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        y = self.work.matrix("y", layout.rows, self.dim_out[0]) if self.last_only else output[0]
        for direction, part in zip(self.directions, self._parts(y)):
            self._start(direction, layout)
            direction.loop.forward(input[0], part, layout.live(self.device), self._constants(direction, layout), self.training)
        if self.last_only:
            for direction, part in zip(self.directions, self._parts(output[0])):
                part[...] = next(iter(direction.loop.state.values()))

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        dx = next_bp_err[0] if self.needs_error[0] else None
        for k, (direction, error) in enumerate(zip(self.directions, self._parts(bp_err[0]))):
            if self.last_only:
                final = {next(iter(direction.loop.state)): error}
                direction.loop.backward(self.work.zeros("none", 1, direction.width), dx, k > 0, final)
            else:
                direction.loop.backward(error, dx, k > 0)

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        for direction in self.directions:
            for name, param in direction.params.items():
                param.update(direction.loop.gradients[name])

    def _parts(self, matrix: Matrix) -> list[Matrix]:
        width = self.directions[0].width
        return [matrix[:, k * width : (k + 1) * width] for k in range(len(self.directions))]

    def _start(self, direction: Direction, layout: Layout) -> None:
        if layout.resets.all() or not direction.loop.state:
            direction.loop.start(layout.streams)
        elif layout.streams != direction.loop.streams:
            raise NervpyError(f"layer {self.id} has the state of {direction.loop.streams} streams, not {layout.streams}")
        elif layout.resets.any():
            direction.loop.start(layout.streams, keep=self.device.from_host(~layout.resets[:, None]))

    def _constants(self, direction: Direction, layout: Layout) -> dict[str, Matrix]:
        constants = {name: param.trans for name, param in direction.params.items()}
        if self.recurrent_dropout:
            mask = constants[MASK] = self.work.matrix(direction.prefix + MASK, layout.streams, direction.width)
            rate, streams = self.recurrent_dropout if self.training else 0.0, self.device.from_host(layout.ids[:, None])
            _draw_mask(mask, rate, self.random_key(direction.prefix), streams, out=mask)
        return constants


_draw_mask = cumat.rowwise(cumat.dropout_mask)
