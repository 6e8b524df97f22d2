from functools import cached_property
from typing import Any

import numpy as np

from nervpy.core import Layout, register_layer
from nervpy.core.integer_layer import Calibration, IntegerForm, IntegerLayer
from nervpy.core.operations import IntegerAffine
from nervpy.cumat import Device, Matrix
from nervpy.cumat.integer.grid import Grid, bias_integers, symmetric
from nervpy.layers.affine import AffineLayer
from nervpy.layers.batch_norm import BatchNormLayer
from nervpy.layers.conv1d import Conv1DLayer
from nervpy.validation import Count, Positive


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
        (ltp, scale), grid = symmetric(weights), Grid.covering(seen.y)
        tensors = {"ltp": ltp, "bp": bias_integers(bias, scale * seen.grid.scale)}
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

    def dense_weights(self) -> Matrix:
        return np.concatenate([np.diag(row) for row in self.ltp]) if self.depthwise else self.ltp

    def operation(self) -> IntegerAffine:
        return IntegerAffine(self.dense_weights(), self.bp, self.scale, self.x, self.y, self.offsets, int(self.stride))

    def compute(self, x: Matrix, layout: Layout) -> Matrix:
        integers, window = self.x.integers(x), (self.offsets, int(self.stride), Device())
        if self.has_memory:
            integers = integers[layout.neighbours(*window)]
            layout.fill_outside(integers.reshape(-1, x.shape[1]), *window, self.x.zero_point)
        return self.y.values(self._affine.run(integers))

    @cached_property
    def _affine(self) -> Any:
        from nervpy.cumat.integer.affine import QAffine  # it loads Numba, which listing the layers should not

        return QAffine(self.dense_weights(), self.bp, self.scale, self.x, self.y)
