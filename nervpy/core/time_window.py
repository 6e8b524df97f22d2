"""Both passes of a window over time, in training."""

from typing import Any, Literal

from nervpy import cumat
from nervpy.core.layer import Layer, Matrices
from nervpy.core.layout import Layout
from nervpy.cumat import Device, Matrix, Value
from nervpy.program.description import Description
from nervpy.program.program import Window


def gather(windows: Matrix, x: Matrix, window: Window, layout: Layout, device: Device) -> None:
    cumat.take_rows(windows, x, layout.neighbours(window.offsets, window.stride, device))
    if not window.repeats_edges:
        layout.fill_outside(windows.reshape(-1, x.shape[1]), window.offsets, window.stride, device)


def scatter(error: Matrix, window_errors: Matrix, window: Window, layout: Layout, device: Device) -> None:
    """The gradient of `gather`. It zeroes the `window_errors` of frames that were zeros."""
    if not window.repeats_edges:
        layout.fill_outside(window_errors.reshape(-1, error.shape[1]), window.offsets, window.stride, device)
    error.fill(0)
    cumat.add_to_rows(error, window_errors, layout.neighbours(window.offsets, window.stride, device))


class TimeWindowLayer(Layer):
    replayable = True

    def setup(self, window: Any) -> None:
        self.window: Window = window

    def describe(self, d: Description, x: Value) -> Value:
        edges: Literal["repeat", "zero"] = "repeat" if self.window.repeats_edges else "zero"
        return d.window(x, self.window.offsets, self.window.stride, edges)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        gather(output[0], input[0], self.window, self.layout_of(input), self.device)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        errors = bp_err[0]
        if not self.window.repeats_edges:
            errors = self.work.matrix("errors", *errors.shape)
            errors[...] = bp_err[0]
        scatter(next_bp_err[0], errors, self.window, self.layout_of(input), self.device)
