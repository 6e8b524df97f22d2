from functools import cached_property
from typing import Any

import numpy as np

from nervpy.core import Layout, register_layer
from nervpy.core.integer_layer import Calibration, IntegerForm, IntegerLayer
from nervpy.core.operations import IntegerAffine
from nervpy.cumat import Device, Matrix
from nervpy.layers.affine import AffineLayer
from nervpy.layers.batch_norm import BatchNormLayer
from nervpy.layers.conv1d import Conv1DLayer
from nervpy.program.grid import Grid, weights_and_bias
from nervpy.validation import Count, Positive

WINDOW_BYTES = 1 << 24  # of the input frames that are laid side by side at once


@register_layer("qlinear")
class QLinearLayer(IntegerLayer):
    """`affine`, `conv1d`, or a `batch_norm` that could not be folded: int8 `ltp`, int32 `bp`, and int8 results."""

    examples = (
        ([5], {"type": "affine", "size": 131}),
        ([5], {"type": "conv1d", "size": 4, "stride": 2, "dilation": 2, "causal": False, "bias": False}),
        ([6], {"type": "conv1d", "depthwise": True}),
        ([6], {"type": "batch_norm"}),
    )

    @classmethod
    def convert(cls, seen: Calibration) -> IntegerForm | None:
        layer, options = seen.layer, dict[str, Any]()
        if type(layer) is BatchNormLayer:
            (weights, bias), options = layer.scale_and_shift(), {"depthwise": True}
        elif type(layer) is AffineLayer or type(layer) is Conv1DLayer:
            weights, bias = layer.ltp.trans, layer.bp.trans if layer.bp else np.zeros((1, layer.dim_out[0]))
        else:
            return None
        if isinstance(layer, Conv1DLayer):
            options = {"offsets": list(layer.offsets), "stride": layer.stride, "depthwise": layer.depthwise}
        if seen.folded:
            weights, bias = weights * seen.folded[0], bias * seen.folded[0] + seen.folded[1]
        ltp, bp, scale = weights_and_bias(weights, bias, seen.grid.scale)
        grid, tensors = Grid.covering(float(seen.y.min()), float(seen.y.max())), {"ltp": ltp, "bp": bp}
        return IntegerForm({"x": seen.grid, "y": grid, "scale": scale, **options}, grid, tensors)

    def setup(
        self,
        *,
        x: Grid,
        y: Grid,
        scale: Positive,
        offsets: tuple[int, ...] = (0,),
        stride: Count = 1,
        depthwise: bool = False,
    ) -> None:
        self.x, self.y, self.scale, self.ltp, self.bp = x, y, scale, self.stored("ltp"), self.stored("bp")
        self.offsets = range(offsets[0], offsets[-1] + 1, offsets[1] - offsets[0] if len(offsets) > 1 else 1)
        self.look_back, self.look_ahead, self.stride = -offsets[0], offsets[-1], stride
        self.dim_out, self.has_memory, self.depthwise = [self.ltp.shape[1]], len(offsets) > 1 or stride > 1, depthwise

    def operation(self) -> IntegerAffine:
        is_filter = self.depthwise and self.has_memory
        weights = np.diag(self.ltp[0]) if self.depthwise and not is_filter else self.ltp  # as LiteRT takes a batch norm
        return IntegerAffine(weights, self.bp, self.scale, self.x, self.y, self.offsets, int(self.stride), is_filter)

    def compute(self, x: Matrix, layout: Layout) -> Matrix:
        integers = self.x.integers(x)
        if not self.has_memory or not len(x):
            return self.y.values(self._affine.run(integers))
        layout.fill_padding(integers, Device(), self.x.zero_point)
        steps = np.pad(layout.by_step(integers), ((0, 1), (0, 0), (0, 0)), constant_values=self.x.zero_point)
        times = np.arange(0, layout.steps, int(self.stride))
        at_once = max(1, WINDOW_BYTES // (len(self.offsets) * steps[0].size))
        parts = []
        for first in range(0, len(times), at_once):
            wanted = times[first : first + at_once, None] + np.asarray(self.offsets)
            windows = steps[wanted.clip(-1, layout.steps)]  # beyond either end is the added step of zeros
            parts.append(self._affine.run(windows.swapaxes(1, 2).reshape(len(wanted) * layout.streams, -1)))
        return self.y.values(np.concatenate(parts))

    @cached_property
    def _affine(self) -> Any:
        from nervpy.kernels.integer.affine import QAffine

        found = self.operation()
        return QAffine(found.weights, self.bp, self.scale, self.x, self.y, found.depthwise)
