from typing import Any, Literal

from nervpy.core import register_layer
from nervpy.cumat import ACTIVATIONS, Value, split
from nervpy.layers.recurrent.base import RecurrentLayer
from nervpy.layers.recurrent.params import CellParams
from nervpy.program.functions import Activation
from nervpy.validation import Count


@register_layer("gru")
class GRULayer(RecurrentLayer):
    """Gated recurrent unit, with gates in PyTorch's order: reset r, update z, candidate n.

        a = x @ w + b
        r = sigmoid(a_r + h @ r_r);  z = sigmoid(a_z + h @ r_z)
        n = tanh(a_n + r * (h @ r_n + b_n))      reset = "after", as in PyTorch and cuDNN
        n = tanh(a_n + (r * h) @ r_n)            reset = "before", as in Darknet and by default in TMVA
        h' = z * h + (1 - z) * n

    The parameter `r` holds r_r and r_z and, with "after", r_n too.
    """

    examples = (
        ([5], {"size": 19}),
        ([5], {"size": 19, "reset": "before"}),
        ([3], {"size": 6, "direction": "both", "recurrent_dropout": 0.3, "output": "last"}),
        ([3], {"size": 6, "reset": "before", "recurrent_dropout": 0.3, "activation": "sigmoid"}),
    )

    def setup(
        self,
        size: Count,
        *,
        reset: Literal["after", "before"] = "after",
        activation: Activation = "tanh",
        gate_activation: Activation = "sigmoid",
        **options: Any,
    ) -> None:
        self.reset_after = reset == "after"
        self.activation, self.gate_activation = ACTIVATIONS[activation], ACTIVATIONS[gate_activation]
        super().setup(size, **options)

    def step(self, p: CellParams, x: Value, h: Value) -> Value:
        size, blocks = self.size, 3 if self.reset_after else 2
        a_r, a_z, a_n = split(p.product("w", x, 3 * size) + p.vector("b", 3 * size), 3)
        u_r, u_z, *u_n = split(p.recurrent("r", h, blocks * size), blocks)
        r, z = self.gate_activation(a_r + u_r), self.gate_activation(a_z + u_z)
        recalled = r * (u_n[0] + p.vector("b_n", size)) if self.reset_after else p.recurrent("r_n", r * h, size)
        return z * h + (1 - z) * self.activation(a_n + recalled)
