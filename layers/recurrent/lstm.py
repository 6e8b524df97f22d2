from itertools import product
from typing import Any

import numpy as np

from nervpy.core import Examples, register_layer
from nervpy.cumat import ACTIVATIONS, Value, clamp, split, standardize
from nervpy.errors import NervpyError
from nervpy.layers.recurrent.base import RecurrentLayer
from nervpy.layers.recurrent.params import CellParams
from nervpy.program.functions import Activation
from nervpy.validation import Count, Positive


@register_layer("lstm")
class LSTMLayer(RecurrentLayer):
    """Long short-term memory, with gates in PyTorch's order: i, f, g, o (f, g, o with `cifg`).

        a = x @ w + h @ r
        i = sigmoid(norm(a_i + p_i * c) + b_i), or 1 - f with `cifg`
        f = sigmoid(norm(a_f + p_f * c) + b_f)
        g = tanh(norm(a_g) + b_g)
        c' = clip(f * c + i * g)
        o = sigmoid(norm(a_o + p_o * c') + b_o)
        h' = o * tanh(c'), or with `projection`, clip(that @ w_p + b_p)

    The p terms need `peephole`. With `layer_norm`, norm standardises a gate (epsilon 1e-5) and multiplies by its
    part of `ln`; otherwise it does nothing. b starts at zero, except b_f at `forget_bias`.
    """

    examples: Examples = (
        *(
            ([5], {"size": 19, "peephole": peephole, "cifg": cifg, "projection": projection, "layer_norm": norm})
            for peephole, cifg, projection, norm in product((False, True), (False, True), (None, 7), (False, True))
        ),
        ([3], {"size": 70, "direction": "both", "recurrent_dropout": 0.3, "init": "glorot"}),
        ([3], {"size": 1, "direction": "backward", "init": "gaussian"}),
        ([4], {"size": 6, "direction": "both", "output": "last", "recurrent_init": "orthogonal"}),
        ([4], {"size": 6, "activation": "relu", "gate_activation": "tanh"}),
        ([4], {"size": 6, "projection": 9, "projection_bias": True, "cell_clip": 0.4, "projection_clip": 0.3}),
    )

    def setup(
        self,
        size: Count,
        *,
        peephole: bool = False,
        cifg: bool = False,
        layer_norm: bool = False,
        projection: Count | None = None,
        projection_bias: bool = False,
        cell_clip: Positive | None = None,
        projection_clip: Positive | None = None,
        forget_bias: float = 1.0,
        activation: Activation = "tanh",
        gate_activation: Activation = "sigmoid",
        **options: Any,
    ) -> None:
        if not projection and (projection_bias or projection_clip):
            raise NervpyError("projection_bias and projection_clip need a projection")
        self.gates, self.peephole, self.layer_norm = "fgo" if cifg else "ifgo", peephole, layer_norm
        self.projection, self.projection_bias = projection, projection_bias
        self.cell_clip, self.projection_clip, self.forget_bias = cell_clip, projection_clip, forget_bias
        self.activation, self.gate_activation = ACTIVATIONS[activation], ACTIVATIONS[gate_activation]
        super().setup(size, **options)

    def state_widths(self) -> dict[str, int]:
        return {"h": self.projection or self.size, "c": self.size}

    def gate_sums(self, p: CellParams, x: Value, h: Value, width: int) -> Value:
        return p.product("w", x, width) + p.recurrent("r", h, width)

    def step(self, p: CellParams, x: Value, h: Value, c: Value) -> tuple[Value, Value]:
        width = len(self.gates) * self.size

        def by_gate(value: Value) -> dict[str, Value]:
            return dict(zip(self.gates, split(value, len(self.gates))))

        sums = by_gate(self.gate_sums(p, x, h, width))
        bias = by_gate(p.vector("b", width, np.repeat([self.forget_bias * (k == "f") for k in self.gates], self.size)))

        def gate(name: str, c: Value) -> Value:
            a = sums[name]
            if self.peephole and name != "g":
                a = a + p.vector(f"p_{name}", self.size) * c
            if self.layer_norm:
                a = standardize(a) * by_gate(p.vector("ln", width, 1.0))[name]
            return (self.activation if name == "g" else self.gate_activation)(a + bias[name])

        f = gate("f", c)
        c = f * c + (gate("i", c) if "i" in self.gates else 1 - f) * gate("g", c)
        if self.cell_clip:
            c = clamp(c, self.cell_clip)
        h = gate("o", c) * self.activation(c)
        if self.projection:
            h = p.product("w_p", h, self.projection)
        if self.projection_bias:
            h = h + p.vector("b_p", h.width)
        return clamp(h, self.projection_clip) if self.projection_clip else h, c
