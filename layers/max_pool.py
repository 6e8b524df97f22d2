import math
import operator

from nervpy import cumat
from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Value


@register_layer("max_pool")
class MaxPoolLayer(Layer):
    """One frame for each utterance: the largest value of each column. Frames that tie share the gradient."""

    replayable = True
    traits = Traits(is_taped=True)

    def describe(self, d: Description, x: Value) -> Value:
        return d.max_pool(x)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        candidates = self.work.matrix("candidates", *input[0].shape)
        cumat.assign(candidates, input[0])
        layout.fill_padding(candidates, self.device, -math.inf)
        cumat.max_steps(output[0], candidates)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout, (error,) = self.layout_of(input), next_bp_err
        is_largest, shares = self.work.matrix("is largest", *error.shape), self.work.matrix("shares", *output[0].shape)
        cumat.assign(layout.by_step(is_largest), output[0])
        _is_equal(self.work.matrix("candidates", *error.shape), is_largest, out=is_largest)
        cumat.sum_steps(shares, is_largest)
        _shared_among(bp_err[0], shares, out=shares)
        cumat.assign(layout.by_step(error), shares)
        _times(error, is_largest, out=error)


_is_equal = cumat.rowwise(lambda a, b: cumat.where(cumat.equal(a, b), 1, 0))
_shared_among = cumat.rowwise(lambda error, ties: error / cumat.maximum(ties, 1))
_times = cumat.rowwise(operator.mul)
