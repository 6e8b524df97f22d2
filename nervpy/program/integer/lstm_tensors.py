"""The named tensors of an integer LSTM, and the multipliers that follow from their scales."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nervpy.program.grid import Array, Grid
from nervpy.program.integer.fixed_point import Multiplier, multiplier

GATE_SCALE = np.float32(2**-12)


class Tensors:
    """Which operations are in float32 and which in float64 is LiteRT's choice, and changes some results."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self.named = {name: np.asarray(value) for name, value in named.items()}
        self.gates = "ifgo" if "w_i" in self.named else "fgo"
        self.has_peephole, self.has_projection, self.has_norm = (name in self.named for name in ("p_f", "w_p", "ln_f"))

    def __getitem__(self, name: str) -> Array:
        return self.named[name]

    def scale(self, name: str) -> np.float32:
        return np.float32(self.named[f"s_{name}"].item())

    def zero_point(self, name: str) -> int:
        return int(self.named[f"z_{name}"].item())

    def grid(self, name: str) -> Grid:
        """Of x, h, m or c."""
        return (
            Grid(2.0**self.cell_exponent, 0, 16)
            if name == "c"
            else Grid(float(self.scale(name)), self.zero_point(name))
        )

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

    @property
    def cell_limits(self) -> tuple[int, int]:
        return (-self.cell_clip, self.cell_clip) if self.cell_clip else self.grid("c").limits

    @property
    def output_limits(self) -> tuple[int, int]:
        return (-self.projection_clip, self.projection_clip) if self.projection_clip else self.grid("h").limits

    def stacked(self, kind: str) -> Array:
        """A tensor of every gate, one after another."""
        return np.concatenate([self.named[f"{kind}_{k}"] for k in self.gates])

    def least_variance(self, gate: str) -> int:
        return max(1, int(np.float32(10000) * self.scale(f"ln_{gate}"))) if self.has_norm else 1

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
