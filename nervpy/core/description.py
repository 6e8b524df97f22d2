"""One frame of inference as traced arithmetic, for code that compiles or translates a model and knows no layer."""

from nervpy.cumat import Matrix, Value, to_host
from nervpy.program.values import Slot, Weights, load


class Description:
    """What `Layer.describe` gets its weights and its state from. Several layers may add to one description."""

    def __init__(self) -> None:
        self.matrices: dict[str, Matrix] = {}  # by the name that the traced values use
        self.starts: dict[Value, float] = {}  # each state, and its value before the first frame
        self.updates: dict[Value, Value] = {}

    def product(self, x: Value, weights: Matrix) -> Value:
        return x @ Weights(self._name(weights), *weights.shape)

    def row(self, values: Matrix) -> Value:
        return load(Slot(self._name(values)), values.shape[1])

    def state(self, width: int, start: float = 0) -> Value:
        """A value that lasts from frame to frame; `carry` gives its next one. Width 0 is a single number."""
        old = load(Slot(f"state{len(self.starts)}"), width)
        self.starts[old] = start
        return old

    def carry(self, old: Value, new: Value) -> Value:
        self.updates[old] = new
        return new

    def _name(self, matrix: Matrix) -> str:
        self.matrices[name := f"matrix{len(self.matrices)}"] = to_host(matrix)
        return name
