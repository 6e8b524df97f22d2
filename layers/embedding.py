from nervpy import cumat
from nervpy.core import Layer, Matrices, register_layer
from nervpy.core.operations import Lookup
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.validation import Count, Positive


@register_layer("embedding")
class EmbeddingLayer(Layer):
    """y = the row of `ltp` (classes x size) that x numbers. The rows start Gaussian, with deviation `init_scale`."""

    constant_inputs = (0,)
    examples = (([1], {"classes": 9, "size": 5}),)

    def setup(self, classes: Count, size: Count, *, init_scale: Positive = 1.0) -> None:
        if self.dim_in != [1]:
            raise NervpyError(f"needs a column of class numbers, not a width of {self.dim_in[0]}")
        self.dim_out, self.ltp = [size], self.weights("ltp", (classes, size), "gaussian", init_scale)

    def class_counts(self) -> dict[int, int]:
        return {0: len(self.ltp.trans)}

    def multiply_adds(self) -> int:
        return 0

    def operation(self) -> Lookup:
        return Lookup(self.ltp.trans)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        cumat.take_rows(output[0], self.ltp.trans, self._rows(input))

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """Class numbers have no gradient."""

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        gradient = self.work.zeros("gradient", *self.ltp.trans.shape)
        cumat.add_to_rows(gradient, bp_err[0], self._rows(input))
        self.ltp.update(gradient)

    def _rows(self, input: Matrices) -> Matrix:
        """A negative number would count from the end, so it is sent past the end to be refused."""
        rows: Matrix = self.device.xp.where(input[0] < 0, len(self.ltp.trans), input[0]).astype("intp")
        return rows
