import numpy as np

from nervpy.core import Layout, register_layer
from nervpy.core.integer_layer import Calibration, IntegerForm, IntegerLayer
from nervpy.core.operations import IntegerTable
from nervpy.cumat import Matrix
from nervpy.layers.sigmoid import SigmoidLayer
from nervpy.layers.tanh import TanhLayer
from nervpy.program.grid import Grid


@register_layer("qtable")
class QTableLayer(IntegerLayer):
    """`sigmoid` or `tanh`, as a table of the 256 possible results."""

    examples = (([5], {"type": "sigmoid"}), ([5], {"type": "tanh"}))

    @classmethod
    def convert(cls, seen: Calibration) -> IntegerForm | None:
        if type(seen.layer) not in (SigmoidLayer, TanhLayer):
            return None
        inputs, grid = (
            seen.grid.values(np.arange(-128, 128)[None]),
            Grid.covering(float(seen.y.min()), float(seen.y.max())),
        )
        results = np.empty_like(inputs)
        seen.layer.propagate([inputs], [results])
        options = {"x": seen.grid, "y": grid, "probabilities": seen.layer.gives_probabilities}
        return IntegerForm(options, grid, {"table": grid.integers(results)})

    def setup(self, *, x: Grid, y: Grid, probabilities: bool) -> None:
        self.x, self.y, self.table, self.gives_probabilities = x, y, self.stored("table")[0], probabilities

    def multiply_adds(self) -> int:
        return 0

    def operation(self) -> IntegerTable:
        return IntegerTable(self.table, self.x, self.y)

    def compute(self, x: Matrix, layout: Layout) -> Matrix:
        return self.y.values(self.table[self.x.integers(x).astype(np.intp) + 128])
