"""The layers that train a described layer's arithmetic. Each runs a program with one output."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nervpy import cumat
from nervpy.core.formula_layer import FormulaLayer
from nervpy.core.layer import Layer, Matrices
from nervpy.core.layout import Layout
from nervpy.core.time_loop import TimeLoop
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value
from nervpy.kernels.cell import LIVE, CellStep, TracedCell
from nervpy.program.program import Program, Tensor
from nervpy.program.values import Slot, Weights, load, placed, spread


def tensors_of(program: Program) -> list[Tensor]:
    found = [k.detail if k.op in ("affine", "filter") else [k.detail] for k in program.values]
    return list(dict.fromkeys(each for details in found for each in details if isinstance(each, Tensor)))


def _traced(
    program: Program, given: Mapping[Value, Value], row: Callable[[Tensor], Value], weights: Callable[[Tensor], Weights]
) -> list[Value]:
    """The output and each state's update, in the terms of the kernels."""

    def rule(old: Value, value: Value) -> Value:
        if old in given:
            return cumat.row_sum(given[old]) if not old.width else spread(given[old], old.width)
        if value.op == "row":
            return spread(row(value.detail), value.width)
        if value.op not in ("affine", "filter"):
            return value
        (x,), (matrix, bias, _) = value.args, value.detail
        if value.op == "affine":  # the weights' gradient sums over padding too, where x could be NaN
            y = cumat.where(LIVE > 0, x, 0) @ weights(matrix)
        else:
            first, *rest = cumat.split(x * row(matrix), len(matrix.values))
            y = sum(rest, first)
        return y + row(bias) if bias else y

    every = Program(program.inputs, (*program.outputs, *program.updates.values()), program.updates)
    return list(every.rewritten(rule).outputs)


class FormulaStage(FormulaLayer):
    """`ids` has the parameter of each tensor."""

    inputs = None

    def setup(self, program: Any, ids: Any) -> None:
        self.program, self.dim_out = program, [max(program.outputs[0].width, 1)]
        self._tensors = tensors_of(program)
        self._params = {ids[tensor]: self.param_repo[ids[tensor]] for tensor in self._tensors}

    def formula(self, *values: Value) -> Value:
        rows = dict(zip(self._tensors, values[len(self.dim_in) :]))
        (y,) = _traced(self.program, dict(zip(self.program.inputs, values)), rows.__getitem__, NotImplemented)
        return y


class StatefulStage(Layer):
    """Its one input has the program's side by side."""

    has_memory = carries_state = replayable = True
    traits = Traits("fused", only_kernels=True)

    def setup(self, program: Any, ids: Any) -> None:
        self._params = {f"param.{ids[tensor]}": self.param_repo[ids[tensor]] for tensor in tensors_of(program)}
        self._shapes = {name: (1, param.trans.size) for name, param in self._params.items()}
        vectors = list[str]()

        def row(tensor: Tensor) -> Value:
            vectors.append(name := f"param.{ids[tensor]}")
            return load(Slot(name), tensor.values.size)

        def weights(tensor: Tensor) -> Weights:
            self._shapes[name := f"param.{ids[tensor]}"] = tensor.values.shape
            return Weights(name, *tensor.values.shape)

        def step(x: Value, state: Sequence[Value]) -> CellStep:
            *held, has_begun = state  # a loop's state begins at zero, and the program's need not
            given = {value: x[at.start : at.stop] for value, at in placed(program.inputs)}
            for old, value in zip(program.updates, held):
                given[old] = cumat.where(cumat.row_sum(has_begun) > 0, value, old.detail.start)
            y, *new = _traced(program, given, row, weights)
            return CellStep(cumat.concat(y), [*map(cumat.concat, new), spread(1, 1)], vectors, {})

        widths = {f"s{k}": max(old.width, 1) for k, old in enumerate(program.updates)} | {"has_begun": 1}
        cell = TracedCell(step, self.dim_in[0], widths)
        self.loop, self.dim_out = TimeLoop(cell, self._shapes, self.device), [cell.outputs]
        self.traits = self.traits._replace(time_loops=1, kept_width=self.loop.kept_width)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        self.loop.begin(layout, self.training, self.id)
        constants = {name: param.trans.reshape(self._shapes[name]) for name, param in self._params.items()}
        self.loop.forward(input[0], output[0], layout.live(self.device), constants, self.training)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        self.loop.backward(bp_err[0], next_bp_err[0] if self.needs_error[0] else None)

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        for name, param in self._params.items():
            param.update(self.loop.gradients[name])

    def carried_state(self) -> Mapping[str, Matrix]:
        return self.loop.state

    def carry_on_from(self, state: Mapping[str, Matrix]) -> None:
        self.loop.carry_on_from(state)


class LastFrameStage(Layer):
    has_memory = replayable = True
    stride = math.inf
    traits = Traits(is_taped=True)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        last = self.work.matrix("last", *input[0].shape)
        _only_where(input[0], self.layout_of(input).on_device(self.device, _is_last), out=last)
        cumat.sum_steps(output[0], last)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        cumat.assign(layout.by_step(next_bp_err[0]), bp_err[0])
        _only_where(next_bp_err[0], layout.on_device(self.device, _is_last), out=next_bp_err[0])


@cumat.rowwise
def _only_where(x: Value, is_kept: Value) -> Value:
    return cumat.where(is_kept > 0, x, 0)


def _is_last(layout: Layout) -> Matrix:
    return np.asarray(np.arange(1, layout.steps + 1)[:, None] == layout.lengths).reshape(-1, 1)
