from collections.abc import Sequence
from typing import Annotated

from annotated_types import Gt, Le

from nervpy import cumat
from nervpy.core import Layer, Layout, Matrices, register_layer
from nervpy.core.operations import Window
from nervpy.core.param import BIAS
from nervpy.core.randomness import Initializer
from nervpy.cumat import Matrix, Value
from nervpy.errors import NervpyError
from nervpy.validation import Count, Stride


@register_layer("conv1d")
class Conv1DLayer(Layer):
    """Convolution over time: y[t] = bp + the sum over k < `kernel` of x[t * stride + k * dilation - left] @ W[k].

    Frames beyond an utterance are zero. `causal` puts the whole kernel at or before frame t * stride; otherwise it is
    centred, with any odd frame on the right. `ltp` stacks the W[k], so it is kernel * inputs x size. With `depthwise`
    each column has a filter of its own, `size` is the input's width, and `ltp` is kernel x size.
    """

    has_memory = True
    kernel = "fused"
    is_linear = True
    stride: int
    examples = (
        ([4], {"size": 6, "kernel": 3}),
        ([4], {"size": 3, "kernel": 4, "causal": False, "stride": 2, "dilation": 3, "bias": False}),
        ([18], {"kernel": 3, "depthwise": True, "causal": False, "dilation": 2}),
        ([1], {"kernel": 2, "depthwise": True, "stride": 3}),
    )

    def setup(
        self,
        size: Count | None = None,
        kernel: Annotated[int, Gt(0), Le(1000)] = 3,
        *,
        stride: Stride = 1,
        dilation: Stride = 1,
        causal: bool = True,
        depthwise: bool = False,
        bias: bool = True,
        init: Initializer = "uniform",
    ) -> None:
        (width,), span = self.dim_in, (kernel - 1) * dilation
        size, left = size or width, span if causal else span // 2
        if depthwise and size != width:
            raise NervpyError(f"a depthwise convolution keeps its input's width, {width}, so size cannot be {size}")
        self.offsets, self.depthwise = range(-left, span - left + 1, dilation), depthwise
        self.dim_out, self.stride, self.look_back, self.look_ahead = [size], stride, left, span - left
        self.ltp = self.weights("ltp", (kernel if depthwise else kernel * width, size), init)
        self.bp = self.param("bp", (1, size), kind=BIAS) if bias else None
        self._filter_gradient = _filter.gradient(*range(2 * kernel))

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0].subsampled(self.stride)]

    def kept_width(self) -> int:
        return 2 * len(self.offsets) * self.dim_in[0]

    def operation(self) -> Window:
        return Window(
            self.offsets, self.stride, False, self.ltp.trans, self.bp.trans if self.bp else None, self.depthwise
        )

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout, windows = self.layout_of(input), self._windows("windows", output)
        cumat.take_rows(windows, input[0], layout.neighbours(self.offsets, self.stride, self.device))
        self._zero_outside(windows, layout)
        bias = self.bp.trans if self.bp else None
        if self.depthwise:
            _filter(*self._taps(windows), *self._rows(self.ltp.trans), 0.0 if bias is None else bias, out=output[0])
        else:
            cumat.mul(output[0], windows, self.ltp.trans, plus=bias)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout, errors = self.layout_of(input), self._windows("errors", output)
        if self.depthwise:
            self._gradient = self.work.zeros("gradient", *self.ltp.trans.shape)
            args = *self._taps(self._windows("windows", output)), *self._rows(self.ltp.trans)
            self._filter_gradient(bp_err[0], *args, 0.0, out=self._taps(errors), add_to=self._rows(self._gradient))
        elif self.needs_error[0]:
            cumat.mul(errors, bp_err[0], self.ltp.trans.T)
        if self.needs_error[0]:
            self._zero_outside(errors, layout)
            next_bp_err[0].fill(0)
            cumat.add_to_rows(next_bp_err[0], errors, layout.neighbours(self.offsets, self.stride, self.device))

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        if self.depthwise:
            self.ltp.update(self._gradient)
        else:
            self.ltp.update(self._windows("windows", output).T, bp_err[0])
        if self.bp:
            self.bp.update(self.column_sums(bp_err[0]))

    def _windows(self, name: str, output: Matrices) -> Matrix:
        """For each output frame, its input frames side by side."""
        return self.work.matrix(name, len(output[0]), len(self.offsets) * self.dim_in[0])

    def _zero_outside(self, windows: Matrix, layout: Layout) -> None:
        layout.fill_outside(windows.reshape(-1, self.dim_in[0]), self.offsets, self.stride, self.device)

    def _taps(self, windows: Matrix) -> tuple[Matrix, ...]:
        width = self.dim_in[0]
        return tuple(windows[:, k * width : (k + 1) * width] for k in range(len(self.offsets)))

    def _rows(self, matrix: Matrix) -> tuple[Matrix, ...]:
        return tuple(matrix[k : k + 1] for k in range(len(matrix)))


@cumat.rowwise
def _filter(*taps_weights_bias: Value) -> Value:
    count = len(taps_weights_bias) // 2
    return sum((x * w for x, w in zip(taps_weights_bias[:count], taps_weights_bias[count:])), taps_weights_bias[-1])
