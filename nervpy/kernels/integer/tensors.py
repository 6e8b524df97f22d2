"""The named tensors of an integer LSTM, and the multipliers that follow from their scales."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nervpy.devices.device import Matrix

Multiplier = tuple[int, int]  # mantissa * 2**(exponent - 31)
GATE_SCALE = np.float32(2**-12)


def multiplier(ratio: float | np.floating[Any]) -> Multiplier:
    fraction, exponent = math.frexp(min(float(ratio), 2.0**128))  # validation refuses what float32 made infinite
    mantissa = math.floor(fraction * 2**31 + 0.5)
    if mantissa == 2**31:
        mantissa, exponent = 2**30, exponent + 1
    return (mantissa, exponent) if exponent >= -31 else (0, 0)


class Tensors:
    """Which operations are in float32 and which in float64 is LiteRT's choice, and changes some results."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self.named = {name: np.asarray(value) for name, value in named.items()}
        self.gates = "ifgo" if "w_i" in self.named else "fgo"
        self.has_peephole, self.has_projection, self.has_norm = (name in self.named for name in ("p_f", "w_p", "ln_f"))

    def __getitem__(self, name: str) -> Matrix:
        return self.named[name]

    def scale(self, name: str) -> np.float32:
        return np.float32(self.named[f"s_{name}"].item())

    def zero_point(self, name: str) -> int:
        return int(self.named[f"z_{name}"].item())

    def clip(self, name: str) -> np.float32:
        return np.float32(self.named[name].item() if name in self.named else 0)

    @property
    def cell_exponent(self) -> int:
        return round(math.log2(self.scale("c")))

    @property
    def cell_clip(self) -> int:
        return int(min(float(self.clip("cell_clip") / self.scale("c")), 32767))

    @property
    def projection_clip(self) -> int:
        return int(min(float(self.clip("proj_clip") / self.scale("h")), 127))

    def gate_scale(self, gate: str) -> np.float32:
        return self.scale(f"a_{gate}") if self.has_norm else GATE_SCALE

    def product_multiplier(self, weights: str) -> Multiplier:
        """For `w_k`, `r_k` or `w_p`."""
        if weights == "w_p":
            return multiplier(self.scale("w_p") * self.scale("m") / self.scale("h"))
        return multiplier(
            self.scale(weights) * self.scale("x" if weights[0] == "w" else "h") / self.gate_scale(weights[-1])
        )

    def peephole_multiplier(self, gate: str) -> Multiplier:
        if f"p_{gate}" not in self.named:
            return 0, 0
        return multiplier(
            np.float32(2.0**self.cell_exponent * float(self.scale(f"p_{gate}")) / float(self.gate_scale(gate)))
        )

    def hidden_multiplier(self) -> Multiplier:
        return multiplier(np.float32(2.0**-30 / float(self.scale("m"))))
