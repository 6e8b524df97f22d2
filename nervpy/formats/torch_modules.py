"""A layer's parameters as those of a PyTorch RNN, LSTM, GRU or Linear, and back."""

from collections.abc import Mapping

import numpy as np

from nervpy.core import Layer
from nervpy.core.operations import Recurrence, StockCell
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError

Module = dict[str, Matrix]  # by PyTorch's names, without a cell's layer number
WEIGHTS = {"w": "weight_ih", "r": "weight_hh", "w_p": "weight_hr"}
DIRECTIONS = {"": "", "back_": "_reverse"}


def to_module(layer: Layer) -> Module:
    if layer.is_linear and not layer.has_memory:
        params = layer.named_params()
        return {"weight": params["ltp"].trans.T} | ({"bias": params["bp"].trans[0]} if "bp" in params else {})
    module: Module = {}
    for cell, suffix in zip(_cells(layer), DIRECTIONS.values()):
        second = np.zeros_like(cell.params["b"][0])
        second[len(second) - np.size(cell.params.get("b_n", ())) :] = np.ravel(cell.params.get("b_n", ()))
        module |= {theirs + suffix: cell.params[ours].T for ours, theirs in WEIGHTS.items() if ours in cell.params}
        module |= {f"bias_ih{suffix}": cell.params["b"][0], f"bias_hh{suffix}": second}
    return module


def fits(layer: Layer, module: Mapping[str, Matrix]) -> bool:
    """A module may lack its biases."""
    wanted = to_module(layer)
    has_weights = all(name in module for name in wanted if name.startswith("weight"))
    return has_weights and all(name in wanted and wanted[name].shape == tensor.shape for name, tensor in module.items())


def from_module(layer: Layer, module: Mapping[str, Matrix]) -> dict[str, Matrix]:
    """By the layer's short names."""
    full = {name: module.get(name, 0 * tensor).astype(np.float64) for name, tensor in to_module(layer).items()}
    if "weight" in full:
        return {"ltp": full["weight"].T} | ({"bp": full["bias"][None]} if "bias" in full else {})
    values: Module = {}
    for cell, (prefix, suffix) in zip(_cells(layer), DIRECTIONS.items()):
        values |= {prefix + ours: full[theirs + suffix].T for ours, theirs in WEIGHTS.items() if ours in cell.params}
        second = full[f"bias_hh{suffix}"][None]
        if "b_n" in cell.params:  # the reset gate multiplies this part, so it stays apart
            second, values[f"{prefix}b_n"] = np.split(second, [2 * second.size // 3], 1)
        first = full[f"bias_ih{suffix}"][None]
        values[f"{prefix}b"] = first + np.pad(second, ((0, 0), (0, first.size - second.size)))
    return values


def _cells(layer: Layer) -> list[StockCell]:
    passes = found.passes if layer.declares("operation") and isinstance(found := layer.operation(), Recurrence) else ()
    cells = [each.stock for each in passes if each.stock and each.stock.params.keys() <= {*WEIGHTS, "b", "b_n"}]
    if not cells or len(cells) < len(passes) or passes[0].reverse:
        lacking = "which have no layer_norm, peephole, cifg or clips"
        raise NervpyError(f"layer {layer.id}: is not an affine layer or one of PyTorch's cells, {lacking}")
    return cells
