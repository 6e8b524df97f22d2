from itertools import accumulate, pairwise

from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Value, assign, concat


@register_layer("concat")
class ConcatLayer(Layer):
    """The inputs side by side."""

    inputs = None
    replayable = True
    traits = Traits(is_taped=True)
    examples = (([2, 5, 3], {}),)

    def setup(self) -> None:
        self.columns = [slice(*edges) for edges in pairwise([0, *accumulate(self.dim_in)])]

    def describe(self, d: Description, *inputs: Value) -> Value:
        return concat(*inputs)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        for x, columns in zip(input, self.columns):
            assign(output[0][:, columns], x)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        for error, columns in zip(next_bp_err, self.columns):
            assign(error, bp_err[0][:, columns])
