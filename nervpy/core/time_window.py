"""Both passes of a window over time, in training."""

from typing import Any, Literal

from nervpy import cumat
from nervpy.core.layer import Layer, Matrices
from nervpy.core.layout import Layout
from nervpy.core.traits import Traits
from nervpy.cumat import Device, Matrix, Value
from nervpy.cumat.matrix import kernels
from nervpy.kernels.choice import takes_kernels
from nervpy.program.description import Description
from nervpy.program.program import Window


def gather(windows: Matrix, x: Matrix, window: Window, layout: Layout, device: Device) -> None:
    if takes_kernels(windows, x):
        _by_kernel(windows, x, window, layout, device, is_backward=False)
        return
    cumat.take_rows(windows, x, layout.neighbours(window.offsets, window.stride, device))
    if not window.repeats_edges:
        layout.fill_outside(windows.reshape(-1, x.shape[1]), window.offsets, window.stride, device)


def scatter(error: Matrix, window_errors: Matrix, window: Window, layout: Layout, device: Device) -> None:
    """The gradient of `gather`."""
    cumat.assign(error, 0)
    if takes_kernels(window_errors, error):
        _by_kernel(window_errors, error, window, layout, device, is_backward=True)
        return
    if not window.repeats_edges:
        window_errors = window_errors.copy()
        layout.fill_outside(window_errors.reshape(-1, error.shape[1]), window.offsets, window.stride, device)
    cumat.add_to_rows(error, window_errors, layout.neighbours(window.offsets, window.stride, device))


def _by_kernel(windows: Matrix, x: Matrix, window: Window, layout: Layout, device: Device, is_backward: bool) -> None:
    offsets, lengths = window.offsets, layout.on_device(device, Layout.own_lengths, as_indices=True)
    if windows.shape != (layout.subsampled(window.stride).rows, len(offsets) * x.shape[1]) or len(x) != layout.rows:
        raise ValueError(f"windows of {windows.shape} do not fit frames of {x.shape}")
    if windows.size:
        shape = offsets.start, offsets.step, window.stride, window.repeats_edges
        kernels("rows").windows(windows, x, lengths, *shape, is_backward)


class TimeWindowLayer(Layer):
    replayable = True
    traits = Traits(is_taped=True)

    def setup(self, window: Any) -> None:
        self.window: Window = window

    def describe(self, d: Description, x: Value) -> Value:
        edges: Literal["repeat", "zero"] = "repeat" if self.window.repeats_edges else "zero"
        return d.window(x, self.window.offsets, self.window.stride, edges)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        gather(output[0], input[0], self.window, self.layout_of(input), self.device)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        scatter(next_bp_err[0], bp_err[0], self.window, self.layout_of(input), self.device)
