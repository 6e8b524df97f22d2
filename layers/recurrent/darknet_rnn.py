from typing import Any

from nervpy.core import register_layer
from nervpy.cumat import ACTIVATIONS, Value
from nervpy.layers.recurrent.base import RecurrentLayer
from nervpy.layers.recurrent.params import CellParams
from nervpy.program.functions import Activation
from nervpy.validation import Count


@register_layer("darknet_rnn")
class DarknetRNNLayer(RecurrentLayer):
    """Darknet's [rnn]: h' = activation(x @ w + b) + state_activation(h @ r + b_r), plus h with `shortcut`."""

    examples = (
        ([5], {"size": 19}),
        ([4], {"size": 6, "activation": "tanh", "state_activation": "loggy"}),
    )

    def setup(
        self,
        size: Count,
        *,
        activation: Activation = "sigmoid",
        state_activation: Activation = "sigmoid",
        shortcut: bool = False,
        **options: Any,
    ) -> None:
        self.activation = ACTIVATIONS[activation]
        self.state_activation = ACTIVATIONS[state_activation]
        self.shortcut = shortcut
        super().setup(size, **options)

    def step(self, p: CellParams, x: Value, h: Value) -> Value:
        fed = self.activation(p.product("w", x, self.size) + p.vector("b", self.size))
        new = fed + self.state_activation(p.recurrent("r", h, self.size) + p.vector("b_r", self.size))
        return new + h if self.shortcut else new
