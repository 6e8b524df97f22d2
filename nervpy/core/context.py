"""Puts each frame's neighbours beside it, for splicing and convolution, and sends gradients back to them."""

from collections.abc import Sequence

import numpy as np

from nervpy import cumat
from nervpy.core.layout import Layout
from nervpy.cumat import Device, Matrix


class FrameContext:
    """Output frame t holds the input frames t * stride + offset. Past a stream's ends its edge frames repeat."""

    def __init__(self, offsets: Sequence[int], stride: int, device: Device) -> None:
        self.offsets, self.stride, self.device = offsets, stride, device

    def gather(self, out: Matrix, x: Matrix, layout: Layout) -> None:
        rows = cumat.context_rows(layout.lengths, np.arange(0, layout.steps, self.stride), self.offsets)
        cumat.take_rows(out, x, self.device.indices(rows.reshape(len(out), len(self.offsets))))

    def scatter(self, dx: Matrix, error: Matrix, layout: Layout) -> None:
        """The gradient of `gather`. `error` must be zero on padding."""
        rows = cumat.context_rows(layout.lengths, np.arange(0, layout.steps, self.stride), self.offsets)
        dx.fill(0)
        cumat.add_to_rows(dx, error, self.device.indices(rows.reshape(len(error), len(self.offsets))))
