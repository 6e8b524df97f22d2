"""All that recurrent layers share: directions, padding, carried state, dropout and the fused kernels."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from nervpy import cumat
from nervpy.core import Description, Examples, Layer, Layout, Matrices, randomness
from nervpy.core.randomness import Initializer
from nervpy.core.time_loop import TimeLoop
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value
from nervpy.errors import NervpyError
from nervpy.kernels.cell import CellStep, TracedCell
from nervpy.layers.recurrent.params import CellParams, DescribedParams
from nervpy.program.values import as_value
from nervpy.validation import Count, Fraction, Positive


class StepGradients(NamedTuple):
    x: Matrix
    state: tuple[Matrix, ...]  # at the old state
    params: dict[str, Matrix]  # by id, summed over the streams


def _as_state(result: Value | tuple[Value, ...] | None) -> tuple[Value, ...]:
    if result is None:
        raise NervpyError("its step returns nothing; end that with `return` and the new state")
    return tuple(map(as_value, result if isinstance(result, tuple) else (result,)))


class Direction:
    """One pass over time, with its parameters."""

    def __init__(self, layer: "RecurrentLayer", prefix: str, reverse: bool) -> None:
        p = CellParams(layer, prefix)

        def step(x: Value, state: Sequence[Value]) -> CellStep:
            new = _as_state(layer.step(p, x, *state))
            return CellStep(new[0], new, p.vectors, p.records)

        cell = TracedCell(step, layer.dim_in[0], layer.state_widths())
        self.prefix, self.params, self.width = prefix, p.params, cell.outputs
        self.masks = p.masks
        self.loop = TimeLoop(cell, {name: param.trans.shape for name, param in p.params.items()}, layer.device, reverse)
        self.stepper = self.loop.twin()  # so that single steps leave the carried state alone


class RecurrentLayer(Layer):
    """A cell overrides `step`, and `state_widths` if its state is more than h.

    `direction` "both" puts the two passes' outputs side by side; the backward one's parameters begin with `back_`.
    `output` "last" gives one frame for each utterance. `recurrent_dropout` drops the same units of h at every step.
    """

    has_memory = True
    replayable = True
    traits = Traits("fused", only_kernels=True)
    examples: Examples = (([5], {"size": 19}),)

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
        kept_width = sum(each.loop.kept_width for each in self.directions)
        self.traits = self.traits._replace(time_loops=len(self.directions), kept_width=kept_width)
        for each in self.directions if self.look_ahead else ():
            each.loop.most_ranges = 1  # no layer can start before both directions end
        self.stride = math.inf if self.last_only else 1

    def state_widths(self) -> dict[str, int]:
        """The parts of the state, in the order that `step` takes and returns them. The first is the output."""
        return {"h": self.size}

    def step(self, p: CellParams, x: Value, /, *state: Any, **_: Any) -> Value | tuple[Value, ...]:
        """The new state, from an input frame and the old state. It is traced once, and never sees numbers."""
        raise NotImplementedError

    def describe(self, d: Description, x: Value) -> Value:
        return cumat.concat(*(self._described_pass(d, x, direction) for direction in self.directions))

    def _described_pass(self, d: Description, x: Value, direction: Direction) -> Value:
        p = DescribedParams(d, self.constants(direction, Layout.of_frames(1)))
        old = [d.state(width) for width in self.state_widths().values()]
        x = d.reverse(x) if direction.loop.reverse else x
        output, *_ = map(d.carry, old, _as_state(self.step(p, x, *old)))
        output = d.timed_by(x, output)
        if self.last_only:
            return d.last(output)
        return d.reverse(output) if direction.loop.reverse else output

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        y = self.work.matrix("y", layout.rows, self.dim_out[0]) if self.last_only else output[0]
        for direction, part in zip(self.directions, self._parts(y)):
            direction.loop.begin(layout, self.training, self.id)
            direction.loop.forward(
                input[0], part, layout.live(self.device), self.constants(direction, layout), self.training
            )
        if self.last_only:
            for direction, part in zip(self.directions, self._parts(output[0])):
                cumat.assign(part, next(iter(direction.loop.state.values())))

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        dx = next_bp_err[0] if self.needs_error[0] else None
        for k, (direction, error) in enumerate(zip(self.directions, self._parts(bp_err[0]))):
            if self.last_only:
                final = {next(iter(direction.loop.state)): error}
                direction.loop.backward(self.work.matrix("none", 1, direction.width), dx, k > 0, final)
            else:
                direction.loop.backward(error, dx, k > 0)

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        for direction in self.directions:
            for name, param in direction.params.items():
                direction.loop.gradients[name] = param.hand_over(direction.loop.gradients[name])

    def forward_step(self, x: Matrix, *state: Matrix) -> tuple[Matrix, ...]:
        """One step of the forward cell, for a row of `x` in each stream: the new state, whose first part is the output.

        The old state is zero unless given.
        """
        direction, layout = self.directions[0], Layout.of_frames(len(x))
        direction.stepper.start(len(x))
        for carried, given in zip(direction.stepper.state.values(), state, strict=bool(state)):
            carried[...] = given
        y, live = self.work.matrix("step", len(x), direction.width), layout.live(self.device)
        direction.stepper.forward(x.copy(), y, live, self.constants(direction, layout), keep=True)
        return tuple(part.copy() for part in direction.stepper.state.values())

    def backward_step(self, x: Matrix, state: Matrices, errors: Matrices) -> StepGradients:
        """The gradients of `forward_step(x, *state)`, from the gradient at each part of the new state."""
        self.forward_step(x, *state)
        direction, dx = self.directions[0], self.device.zeros(*x.shape)
        loop = direction.stepper
        loop.backward(
            self.work.zeros("none", 1, direction.width), dx, final_error=dict(zip(loop.state, errors, strict=True))
        )
        params = {param.id: loop.gradients[name].copy() for name, param in direction.params.items()}
        return StepGradients(dx, tuple(error.copy() for error in loop.state_error.values()), params)

    def carried_state(self) -> dict[str, Matrix]:
        return self.directions[0].loop.state

    def carry_on_from(self, state: Mapping[str, Matrix]) -> None:
        self.directions[0].loop.carry_on_from(state)

    def _parts(self, matrix: Matrix) -> list[Matrix]:
        width = self.directions[0].width
        return [matrix[:, k * width : (k + 1) * width] for k in range(len(self.directions))]

    def constants(self, direction: Direction, layout: Layout) -> dict[str, Matrix]:
        """The matrices that the step loads, beside its input and state."""
        constants = {name: param.trans for name, param in direction.params.items()}
        for width, name in direction.masks.items():
            mask = constants[name] = self.work.matrix(direction.prefix + name, layout.streams, width)
            rate = self.recurrent_dropout if self.training else 0.0
            streams = layout.on_device(self.device, Layout.stream_ids)
            _draw_mask(mask, rate, randomness.step_key(self.gconf, self.id, direction.prefix + name), streams, out=mask)
        return constants


_draw_mask = cumat.rowwise(cumat.dropout_mask)
