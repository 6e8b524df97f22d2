"""The settings that layers and parameters share."""

from dataclasses import dataclass, field
from typing import Literal

from nervpy.cumat import Device
from nervpy.devices.context import Precision
from nervpy.validation import Count, Fraction, NotNegative, Positive, Whole


@dataclass(kw_only=True)
class StepSettings:
    """How a gradient becomes a step. These are keys of a recipe's [gconf]."""

    seed: Whole = 0
    batch_size: Count = 32
    optimizer: Literal["momentum", "sgd", "adamw", "muon", "rmsprop", "darknet"] = "momentum"
    lrate: Positive = 0.01
    momentum: Fraction = 0.9  # also AdamW's first beta
    wcost: NotNegative = 0.0
    square_decay: Fraction = 0.999  # of the running mean of squared gradients
    epsilon: Positive = 1e-8
    clip_value: Positive | None = None
    clip_norm: Positive | None = None
    carry_state: bool | None = None  # whether a batch's recurrent state begins where the previous one's ended
    precision: Precision = "auto"  # of the operands of products in training


@dataclass(kw_only=True)
class GConf(StepSettings):
    """Shared by reference and read when used, so a change of `lrate` takes effect at once."""

    device: Device = field(default_factory=Device)
    step: int = 0  # steps taken so far; random layers draw from it

    @property
    def working_precision(self) -> Precision:
        """What `precision` comes to on this device, which is never coarser than what was asked for."""
        if self.device.name != "cpu":
            return "tf32" if self.precision in ("auto", "bfloat16") else self.precision
        from nervpy.kernels.cpu import simd  # it loads Numba

        is_narrow = {"auto": simd.GAINS_BY_BFLOAT16, "bfloat16": simd.HAS_BFLOAT16}.get(self.precision)
        return "bfloat16" if is_narrow else "float32"
