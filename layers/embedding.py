from nervpy import cumat
from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Value, to_host
from nervpy.cumat.matrix import row_numbers
from nervpy.devices.context import is_feeding
from nervpy.errors import NervpyError
from nervpy.validation import Count, Positive


@register_layer("embedding")
class EmbeddingLayer(Layer):
    """y = the row of `ltp` (classes x size) that x numbers. The rows start Gaussian, with deviation `init_scale`."""

    constant_inputs = (0,)
    replayable = True
    traits = Traits(is_taped=True)
    examples = (([1], {"classes": 9, "size": 5}),)

    def setup(self, classes: Count, size: Count, *, init_scale: Positive = 1.0) -> None:
        if self.dim_in != [1]:
            raise NervpyError(f"needs a column of class numbers, not a width of {self.dim_in[0]}")
        self.ltp = self.weights("ltp", (classes, size), "gaussian", init_scale)
        self._bad_numbers = self.device.zeros(1, 1)

    def describe(self, d: Description, x: Value) -> Value:
        return d.lookup(x, self.ltp)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        self._rows = row_numbers(input[0], len(self.ltp.trans), self._bad_numbers, self.work)
        cumat.take_rows(output[0], self.ltp.trans, self._rows)
        if not is_feeding():
            self.raise_deferred()

    def raise_deferred(self) -> None:
        if count := int(to_host(self._bad_numbers)[0, 0]):
            self._bad_numbers.fill(0)
            wanted = f"whole numbers from 0 to {len(self.ltp.trans) - 1}"
            raise NervpyError(f"layer {self.id} takes {wanted}, but is given {count} other value(s)")

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """Class numbers have no gradient."""

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        gradient = self.work.zeros("gradient", *self.ltp.trans.shape)
        cumat.add_to_rows(gradient, bp_err[0], self._rows)
        self.ltp.update(gradient)
