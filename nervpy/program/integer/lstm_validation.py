"""Refuses integer LSTMs that would give wrong numbers, many of which LiteRT would run without a word."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nervpy.errors import NervpyError
from nervpy.program.integer.lstm_tensors import Tensors

CELL_EXPONENTS = range(-15, -8)
MAX_NORMALIZED_CELLS = 1 << 20


def validate(tensors: Mapping[str, Any]) -> None:
    """Raise a NervpyError that lists every fault of the first kind found."""
    model = Tensors(tensors)
    for check in (_groups, _shapes, _scales, _ranges, _overflows):
        with np.errstate(all="ignore"):
            faults = list(check(model))
        if faults:
            raise NervpyError(f"not a valid integer LSTM: {'; '.join(faults)}")
    for name, steps in (("cell_clip", model.cell_clip), ("proj_clip", model.projection_clip)):
        if model.clip(name) and not steps:
            warnings.warn(f"{name} is less than one integer step, so it clips nothing", stacklevel=2)


def _weights(model: Tensors) -> list[str]:
    """The symmetric tensors that the model's options call for."""
    kinds = ["w", "r", *["ln"] * model.has_norm, *["p"] * model.has_peephole]
    return [f"{kind}_{k}" for kind in kinds for k in model.gates if (kind, k) != ("p", "g")] + [
        "w_p"
    ] * model.has_projection


def _scale_names(model: Tensors) -> list[str]:
    return [f"s_{name}" for name in (*"xhcm", *_weights(model), *(f"a_{k}" for k in model.gates if model.has_norm))]


def _groups(model: Tensors) -> Iterator[str]:
    wanted = [*_weights(model), *(f"b_{k}" for k in model.gates), *_scale_names(model), "z_x", "z_h", "z_m"]
    yield from (f"{name} is missing" for name in wanted if name not in model.named)
    possible = [f"{kind}_{k}" for kind in ("w", "r", "b", "p", "ln") for k in "ifgo"] + ["b_p"] * (
        not model.has_projection
    )
    yield from (
        f"{name} is given without the rest of its group" for name in possible if name in model.named.keys() - wanted
    )


def _shapes(model: Tensors) -> Iterator[str]:
    if any(model[name].ndim != 2 or not model[name].size for name in ("w_f", "r_f")):
        yield "w_f and r_f must be matrices"
        return
    cells, inputs = model["w_f"].shape
    outputs = model["r_f"].shape[1] if model.has_projection else cells
    forms: dict[str, tuple[str, tuple[int, ...]]] = {"w_p": ("int8", (outputs, cells)), "b_p": ("int32", (outputs,))}
    for k in model.gates:
        forms |= {
            f"w_{k}": ("int8", (cells, inputs)),
            f"r_{k}": ("int8", (cells, outputs)),
            f"b_{k}": ("int32", (cells,)),
        }
        forms |= dict.fromkeys((f"p_{k}", f"ln_{k}"), ("int16", (cells,)))
    for name, (dtype, shape) in forms.items():
        if name in model.named and (model[name].dtype.name, model[name].shape) != (dtype, shape):
            yield f"{name} must be {dtype} {shape}, not {model[name].dtype} {model[name].shape}"
    if model.has_norm and cells > MAX_NORMALIZED_CELLS:
        yield f"layer norm takes at most {MAX_NORMALIZED_CELLS} cells"


def _scales(model: Tensors) -> Iterator[str]:
    for name in [*_scale_names(model), *(name for name in model.named if name[:2] == "z_" or name.endswith("_clip"))]:
        value = model[name]
        if value.size != 1 or value.dtype.kind not in "iuf":
            yield f"{name} must be one number for the whole tensor"
        elif name[:2] == "s_" and not 0 < np.float32(value.item()) < math.inf:
            yield f"{name} must be finite and positive"
        elif name in ("z_x", "z_h", "z_m") and value.item() not in range(-128, 128):
            yield f"{name} must be a whole number from -128 to 127"
        elif name[:2] == "z_" and name not in ("z_x", "z_h", "z_m") and value.item():
            yield f"{name} must be 0, as the tensor is symmetric"
        elif name.endswith("_clip") and not value.item() >= 0:
            yield f"{name} cannot be negative"


def _ranges(model: Tensors) -> Iterator[str]:
    if abs(math.log2(model.scale("c")) - model.cell_exponent) >= 0.001 or model.cell_exponent not in CELL_EXPONENTS:
        yield "s_c must be a power of two from 2**-15 to 2**-9"
    hidden, output = ((model.scale(name), model.zero_point(name)) for name in "mh")
    if not model.has_projection and hidden != output:
        yield "without a projection, m and h must have the same scale and zero point"


def _overflows(model: Tensors) -> Iterator[str]:
    for name in (name for name in _weights(model) if name[:2] in ("w_", "r_")):
        adds_bias = name == "w_p" or (name[0] == "w" and not model.has_norm)
        bias = model.named.get(f"b_{name[-1]}", 0) if adds_bias else 0
        largest = (255 * np.abs(model[name], dtype=np.int64).sum(1) + np.abs(bias, dtype=np.int64)).max()
        if int(largest) << max(model.product_multiplier(name)[1], 0) >= 2**31:
            yield f"the product with {name} could overflow int32"
    yield from (f"the multiplier of p_{k} must be below 1" for k in model.gates if model.peephole_multiplier(k)[1] > 0)
