"""A named matrix that outlives any one layer or graph."""

from typing import Any

from nervpy.core.gconf import GConf
from nervpy.core.gradients import GradientSet, active_collector
from nervpy.core.optimizers import step_as_nerv
from nervpy.cumat import Matrix

# Nerv's classes of parameter.
MATRIX, BIAS, LINEAR = "nerv.MatrixParam", "nerv.BiasParam", "nerv.LinearTransParam"


class Param:
    def __init__(self, id: str, trans: Matrix, kind: str = MATRIX, info: Any = None) -> None:
        self.id, self.trans, self.kind, self.info = id, trans, kind, info
        self.frozen = False
        self.gconf = GConf()  # replaced by that of the layer that takes the parameter
        self.state: dict[str, Matrix] = {}  # the optimiser's
        self.steps = 0
        self._own_gradient: GradientSet | None = None

    def __repr__(self) -> str:
        return f"Param({self.id!r}, {'x'.join(map(str, self.trans.shape))})"

    @property
    def decays(self) -> bool:
        return self.kind == LINEAR

    def update(self, gradient: Matrix, times: Matrix | None = None) -> None:
        """Take the gradient of the loss, summed over the batch; `update(a, b)` is `update(a @ b)` with no temporary.

        Inside a graph or the trainer it is collected. Anywhere else the parameter takes a step at once.
        """
        if self.frozen:
            return
        if (collector := active_collector()) is not None:
            collector.add(self, gradient, times)
            return
        if self._own_gradient is None:
            self._own_gradient = GradientSet([self], self.gconf.device)
        with self._own_gradient.collecting():
            self._own_gradient.add(self, gradient, times)
        step_as_nerv(self._own_gradient, self.gconf)

    def hand_over(self, gradient: Matrix) -> Matrix:
        """As `update`, for a gradient that is made earlier. Returns where to make the next, to save a copy."""
        if self.frozen or (collector := active_collector()) is None:
            self.update(gradient)
            return gradient
        place = collector.add(self, gradient, None)
        return gradient if place is None else place
