from typing import Any

from nervpy.core import register_layer
from nervpy.cumat import ACTIVATIONS, Value
from nervpy.layers.recurrent.base import RecurrentLayer
from nervpy.layers.recurrent.params import CellParams
from nervpy.program.functions import Activation
from nervpy.validation import Count


@register_layer("rnn")
class RNNLayer(RecurrentLayer):
    """Elman's cell: h' = tanh(x @ w + h @ r + b)."""

    examples = (
        ([5], {"size": 19}),
        ([4], {"size": 6, "activation": "relu", "direction": "both", "recurrent_dropout": 0.3}),
        ([4], {"size": 6, "activation": "linear", "output": "last"}),
    )

    def setup(self, size: Count, *, activation: Activation = "tanh", **options: Any) -> None:
        self.activation = ACTIVATIONS[activation]
        super().setup(size, **options)

    def step(self, p: CellParams, x: Value, h: Value) -> Value:
        return self.activation(p.product("w", x, self.size) + p.recurrent("r", h, self.size) + p.vector("b", self.size))
