from itertools import accumulate, pairwise

from nervpy.core import Layer, Matrices, register_layer
from nervpy.core.operations import Join


@register_layer("concat")
class ConcatLayer(Layer):
    """The inputs side by side."""

    inputs = None
    examples = (([2, 5, 3], {}),)

    def setup(self) -> None:
        self.dim_out = [sum(self.dim_in)]
        self.columns = [slice(*edges) for edges in pairwise([0, *accumulate(self.dim_in)])]

    def operation(self) -> Join:
        return Join()

    def propagate(self, input: Matrices, output: Matrices) -> None:
        for x, columns in zip(input, self.columns):
            output[0][:, columns] = x

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        for error, columns in zip(next_bp_err, self.columns):
            error[...] = bp_err[0][:, columns]
