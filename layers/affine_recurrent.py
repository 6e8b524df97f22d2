from nervpy import cumat
from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.param import BIAS
from nervpy.core.traits import Traits
from nervpy.cumat import Value
from nervpy.validation import Positive


@register_layer("affine_recurrent")
class AffineRecurrentLayer(Layer):
    """y = x1 + x2 @ ltp_hh + bp: one step of a recurrence unrolled by hand. `clip` bounds the gradient sent to x2."""

    inputs = 2
    replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([4, 6], {}),)

    def setup(self, *, clip: Positive | None = None) -> None:
        self.clip = clip
        self.ltp_hh = self.weights("ltp_hh", (self.dim_in[1], self.dim_in[0]))
        self.bp = self.param("bp", (1, self.dim_in[0]), kind=BIAS)

    def describe(self, d: Description, x: Value, h: Value) -> Value:
        return x + d.product(h, self.ltp_hh, self.bp)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        cumat.mul(output[0], input[1], self.ltp_hh.trans, plus=self.bp.trans)
        cumat.add(output[0], [output[0], input[0]])

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        cumat.assign(next_bp_err[0], bp_err[0])
        cumat.mul(next_bp_err[1], bp_err[0], self.ltp_hh.trans.T)
        if self.clip:
            _clamped(next_bp_err[1], self.clip, out=next_bp_err[1])

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        self.ltp_hh.update(input[1].T, bp_err[0])
        self.bp.update(cumat.column_sums(bp_err[0], self.work))


_clamped = cumat.rowwise(cumat.clamp)
