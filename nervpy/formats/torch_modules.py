"""A layer's parameters as those of a PyTorch RNN, LSTM, GRU or Linear, and back."""

from collections.abc import Mapping

import numpy as np

from nervpy.core import Layer
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.formats.stock_layers import as_cells, as_linear
from nervpy.program.stock import StockCell

type Module = dict[str, Matrix]  # by PyTorch's names, without a cell's layer number
WEIGHTS = {"w": "weight_ih", "r": "weight_hh", "w_p": "weight_hr"}
DIRECTIONS = {"": "", "back_": "_reverse"}


def to_module(layer: Layer) -> Module:
    if linear := as_linear(layer):
        weights, bias = linear
        return {"weight": weights.T} | ({} if bias is None else {"bias": bias[0]})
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
    own = {name: param.trans for name, param in layer.named_params().items()}
    for cell, (prefix, suffix) in zip(_cells(layer), DIRECTIONS.items()):
        if not all(np.array_equal(own.get(prefix + name, ()), matrix) for name, matrix in cell.params.items()):
            raise NervpyError(f"layer {layer.id}: its parameters are not those of PyTorch's cell")
        values |= {prefix + ours: full[theirs + suffix].T for ours, theirs in WEIGHTS.items() if ours in cell.params}
        second = full[f"bias_hh{suffix}"][None]
        if "b_n" in cell.params:  # the reset gate multiplies this part, so it stays apart
            second, values[f"{prefix}b_n"] = np.split(second, [2 * second.size // 3], 1)
        first = full[f"bias_ih{suffix}"][None]
        values[f"{prefix}b"] = first + np.pad(second, ((0, 0), (0, first.size - second.size)))
    return values


def _cells(layer: Layer) -> list[StockCell]:
    cells = as_cells(layer)
    if not cells or not all(cell.params.keys() <= {*WEIGHTS, "b", "b_n"} for cell in cells):
        lacking = "which have no layer_norm, peephole, cifg or clips"
        raise NervpyError(f"layer {layer.id}: is not an affine layer or one of PyTorch's cells, {lacking}")
    return cells
