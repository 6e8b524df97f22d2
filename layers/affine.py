from nervpy import cumat
from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.param import BIAS
from nervpy.core.randomness import Initializer
from nervpy.core.traits import Traits
from nervpy.cumat import Value
from nervpy.validation import Count, Positive


@register_layer("affine")
class AffineLayer(Layer):
    """y = x @ ltp + bp, with `ltp` of inputs x size, and `bp` starting at zero."""

    replayable = True
    traits = Traits("fused", only_kernels=True)
    examples = (([5], {"size": 3}), ([70], {"size": 67, "bias": False, "init": "orthogonal"}))

    def setup(
        self, size: Count, *, bias: bool = True, init: Initializer = "uniform", init_scale: Positive | None = None
    ) -> None:
        self.ltp = self.weights("ltp", (self.dim_in[0], size), init, init_scale)
        self.bp = self.param("bp", (1, size), kind=BIAS) if bias else None

    def describe(self, d: Description, x: Value) -> Value:
        return d.product(x, self.ltp, self.bp)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        cumat.mul(output[0], input[0], self.ltp.trans, plus=self.bp.trans if self.bp else None)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        if self.needs_error[0]:
            cumat.mul(next_bp_err[0], bp_err[0], self.ltp.trans.T)

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        self.ltp.update(input[0].T, bp_err[0])
        if self.bp:
            self.bp.update(cumat.column_sums(bp_err[0], self.work))
