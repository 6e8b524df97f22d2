from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Annotated

from annotated_types import Gt, Le

from nervpy import cumat
from nervpy.core import Description, Layer, Layout, Matrices, register_layer, time_window
from nervpy.core.param import BIAS
from nervpy.core.randomness import Initializer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value
from nervpy.errors import NervpyError
from nervpy.program.program import Window
from nervpy.validation import Count, Stride

TAPS_AT_ONCE = 8  # in one pass of a depthwise filter, so that a few small kernels serve every length


@register_layer("conv1d")
class Conv1DLayer(Layer):
    """Convolution over time: y[t] = bp + the sum over k < `kernel` of x[t * stride + k * dilation - left] @ W[k].

    Frames beyond an utterance are zero. `causal` puts the whole kernel at or before frame t * stride; otherwise it is
    centred, with any odd frame on the right. `ltp` stacks the W[k], so it is kernel * inputs x size. With `depthwise`
    each column has a filter of its own, `size` is the input's width, and `ltp` is kernel x size.
    """

    replayable = True
    traits = Traits("fused", is_taped=True)
    stride: int
    examples = (
        ([4], {"size": 6, "kernel": 3}),
        ([4], {"size": 3, "kernel": 4, "causal": False, "stride": 2, "dilation": 3, "bias": False}),
        ([18], {"kernel": 3, "depthwise": True, "causal": False, "dilation": 2}),
        ([1], {"kernel": 2, "depthwise": True, "stride": 3}),
        ([3], {"kernel": 19, "depthwise": True, "stride": 2, "bias": False}),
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
        self.window, self.depthwise = Window(range(-left, span - left + 1, dilation), stride), depthwise
        self.traits = self.traits._replace(kept_width=width * (7 * stride if depthwise else 2 * kernel))
        self.ltp = self.weights("ltp", (kernel if depthwise else kernel * width, size), init)
        self.bp = self.param("bp", (1, size), kind=BIAS) if bias else None

    def describe(self, d: Description, x: Value) -> Value:
        frames = d.window(x, self.window.offsets, self.window.stride)
        return (d.filter if self.depthwise else d.product)(frames, self.ltp, self.bp)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout, bias = self.layout_of(input), self.bp.trans if self.bp else None
        if self.depthwise:
            self._taps = self._shifted("taps", input[0], self.window.offsets, layout)
            every_step = self.work.matrix("every step", *input[0].shape)
            self._filter(every_step, self._taps, 0.0 if bias is None else bias)
            cumat.assign(
                self.output_layouts([layout])[0].by_step(output[0]), layout.by_step(every_step)[:: self.stride]
            )
            return
        windows = self._windows("windows", output)
        time_window.gather(windows, input[0], self.window, layout, self.device)
        cumat.mul(output[0], windows, self.ltp.trans, plus=bias)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        layout = self.layout_of(input)
        if self.depthwise:
            self._back_through_filter(bp_err[0], next_bp_err[0], layout)
        elif self.needs_error[0]:
            errors = self._windows("errors", output)
            cumat.mul(errors, bp_err[0], self.ltp.trans.T)
            time_window.scatter(next_bp_err[0], errors, self.window, layout, self.device)

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        if self.depthwise:
            self.ltp.update(self._gradient)
        else:
            self.ltp.update(self._windows("windows", output).T, bp_err[0])
        if self.bp:
            self.bp.update(cumat.column_sums(bp_err[0], self.work))

    def _windows(self, name: str, output: Matrices) -> Matrix:
        """For each output frame, its input frames side by side."""
        return self.work.matrix(name, len(output[0]), len(self.window.offsets) * self.dim_in[0])

    def _shifted(self, name: str, x: Matrix, offsets: Sequence[int], layout: Layout) -> list[Matrix]:
        """x[t + offset] for each offset. Rows are time-major, so these are views of one copy with zeros around it."""
        margin = min(max(map(abs, offsets)), layout.steps)
        padded = self.work.zeros(name, (layout.steps + 2 * margin) * layout.streams, x.shape[1])

        def view(offset: int) -> Matrix:
            first = (margin + min(max(offset, -margin), margin)) * layout.streams
            return padded[first : first + layout.rows]

        cumat.assign(view(0), x)
        layout.fill_padding(view(0), self.device)
        return list(map(view, offsets))

    def _filter(self, out: Matrix, taps: Sequence[Matrix], start: Matrix | float) -> None:
        for group, weights in zip(_groups(taps), _groups(_rows(self.ltp.trans))):
            _add_products(start, *group, *weights, out=out)
            start = out

    def _back_through_filter(self, error: Matrix, input_error: Matrix, layout: Layout) -> None:
        every_step = self.work.zeros("every step", layout.rows, self.dim_in[0])
        cumat.assign(layout.by_step(every_step)[:: self.stride], self.output_layouts([layout])[0].by_step(error))
        self._gradient = self.work.zeros("gradient", *self.ltp.trans.shape)
        for group, gradients in zip(_groups(self._taps), _groups(_rows(self._gradient))):
            _times_each(every_step, *group, add_to=gradients)
        if self.needs_error[0]:
            mirrored = [-offset for offset in self.window.offsets]
            self._filter(input_error, self._shifted("errors", every_step, mirrored, layout), 0.0)


def _rows(matrix: Matrix) -> list[Matrix]:
    return [matrix[k : k + 1] for k in range(len(matrix))]


def _groups(matrices: Sequence[Matrix]) -> Iterator[tuple[Matrix, ...]]:
    return batched(matrices, TAPS_AT_ONCE)


@cumat.rowwise
def _add_products(start: Value, *taps_then_weights: Value) -> Value:
    count = len(taps_then_weights) // 2
    return sum((x * w for x, w in zip(taps_then_weights[:count], taps_then_weights[count:])), start)


@cumat.rowwise
def _times_each(error: Value, *taps: Value) -> tuple[Value, ...]:
    return tuple(error * tap for tap in taps)
