from typing import Any

import numpy as np

from nervpy.core import GConf, Layout, Param, ParamRepo, register_layer
from nervpy.core.integer_layer import Calibration, IntegerForm, IntegerLayer
from nervpy.core.operations import IntegerProducts
from nervpy.core.registry import layer_type
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.layers.recurrent.base import RecurrentLayer
from nervpy.program.grid import symmetric


@register_layer("qcell")
class QCellLayer(IntegerLayer):
    """Any other cell, such as `gru` or `rnn`: int8 weights and products, with float gates. It has no LiteRT form.

    Each product's input is made int8 on the fly, on a scale of its own.
    """

    note = "int8 weights and products, float gates; no LiteRT form"
    is_fallback = has_memory = True
    examples = (
        ([5], {"type": "gru", "size": 19}),
        ([4], {"type": "gru", "size": 7, "reset": "before", "output": "last"}),
        ([5], {"type": "rnn", "size": 131, "direction": "both"}),
    )

    @classmethod
    def convert(cls, seen: Calibration) -> IntegerForm | None:
        if not isinstance(seen.layer, RecurrentLayer):
            return None
        tensors, scales = {}, {}
        for name, param in seen.layer.named_params().items():
            tensors[name], scales[name] = symmetric(param.trans) if param.decays else (param.trans, 1.0)
        cell = {key: value for key, value in seen.spec.items() if key not in ("params", "shares")}
        return IntegerForm({"cell": cell, "scales": scales}, None, tensors)

    def setup(self, *, cell: dict[str, Any], scales: dict[str, float]) -> None:
        params = ParamRepo(
            Param(f"cell_{name}", self.stored(name) * np.float32(scale)) for name, scale in scales.items()
        )
        options = {key: value for key, value in cell.items() if key != "type"}
        inner = layer_type(cell["type"])("cell", GConf(), params, self.dim_in, **options)
        if not isinstance(inner, RecurrentLayer):
            raise NervpyError(f"{cell['type']} is not a recurrent cell")
        inner.set_training(False)
        for direction in inner.directions:
            direction.loop.integer_products = True
        self.inner, self.dim_out, self.stride = inner, inner.dim_out, inner.stride
        self.look_ahead, self.carries_state = inner.look_ahead, inner.carries_state

    def operation(self) -> IntegerProducts | None:
        return IntegerProducts(self.inner.describe) if self.carries_state and self.inner.is_described else None

    def compute(self, x: Matrix, layout: Layout) -> Matrix:
        y = np.empty((self.inner.set_layout(layout)[0].rows, self.dim_out[0]), np.float32)
        self.inner.propagate([np.ascontiguousarray(x, np.float32)], [y])
        return y
