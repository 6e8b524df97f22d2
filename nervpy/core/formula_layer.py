"""Layers that are one formula of a frame. The backward pass is derived from it, and both passes are fused."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from nervpy import cumat
from nervpy.core.layer import Layer, Matrices
from nervpy.core.param import Param
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value
from nervpy.program.description import Description


class FormulaLayer(Layer):
    """`formula` gets each input, then each parameter (a row) in the order made, then whatever `extras` gave."""

    replayable = True
    traits = Traits("fused", only_kernels=True)

    def formula(self, *values: Any, **_: Any) -> Value:
        raise NotImplementedError

    def extras(self, input: Matrices) -> Sequence[Matrix | float]:
        """Further arguments for this batch, which get no gradient."""
        return ()

    def describe(self, d: Description, /, *inputs: Any, **_: Any) -> Value:
        return self.formula(*inputs, *(d.row(param) for param in self._rows))

    def _learn_from_description(self, has_passes: bool) -> None:
        """A formula of a frame has nothing to add."""

    def propagate(self, input: Matrices, output: Matrices) -> None:
        self._extras = self.extras(input)
        self._forward(*input, *self._values(), *self._extras, out=output[0])

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        totals = tuple(self.work.matrix(k, 1, param.trans.size) for k, param in enumerate(self._rows))
        for total in totals:
            cumat.assign(total, 0)
        args = *input, *self._values(), *self._extras
        self._backward(bp_err[0], *args, self.layout_of(input).live(self.device), out=tuple(next_bp_err), add_to=totals)

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        for k, param in enumerate(self._rows):
            param.update(self.work.matrix(k, 1, param.trans.size))

    def _values(self) -> list[Matrix]:
        return [param.trans.reshape(1, -1) for param in self._rows]

    @cached_property
    def _rows(self) -> list[Param]:
        return list(self._params.values())

    @cached_property
    def _forward(self) -> cumat.rowwise:
        return cumat.rowwise(self.formula)

    @cached_property
    def _backward(self) -> cumat.rowwise:
        return self._forward.gradient(*range(len(self.dim_in) + len(self._rows)), masked=True)
