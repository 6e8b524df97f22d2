"""From a float LSTM, and the ranges of its values, to the tensors of LiteRT's integer one."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nervpy.program.grid import SMALLEST_RANGE, Grid, bias_integers, symmetric, weights_and_bias
from nervpy.program.integer.lstm_tensors import Tensors
from nervpy.program.stock import StockCell
from nervpy.program.values import Value

CELL_REACH = 64  # the most that LiteRT's int16 cell can stand for
type Ranges = Mapping[Value, tuple[float, float]]


def integer_tensors(cell: StockCell, x: Grid, output: Value, ranges: Ranges) -> Tensors:
    floats, size = cell.params, cell.states[1].width
    h = Grid(symmetric(np.array(ranges[output]))[1], 0) if cell.projection_clip else Grid.covering(*ranges[output])
    m = Grid.covering(*ranges[cell.hidden]) if "w_p" in floats and cell.hidden is not None else h
    # Calibration's utterances say nothing of how far a cell climbs on endless input, so it gets all that it can reach.
    reach = min(cell.cell_clip or CELL_REACH, CELL_REACH)
    named: dict[str, Any] = {"cell_clip": cell.cell_clip, "proj_clip": cell.projection_clip}
    named["s_c"] = 2.0 ** (math.ceil(math.log2(max(reach, 1))) - 15)
    for name, grid in {"x": x, "h": h, "m": m}.items():
        named |= {f"s_{name}": grid.scale, f"z_{name}": grid.zero_point}
    for number, k in enumerate(cell.gates):
        w, r, (b,) = (floats[name][:, number * size :][:, :size] for name in "wrb")
        named[f"r_{k}"], named[f"s_r_{k}"] = symmetric(r.T)
        if f"p_{k}" in floats:
            named[f"p_{k}"], named[f"s_p_{k}"] = symmetric(floats[f"p_{k}"][0], np.int16)
        if "ln" not in floats:
            named[f"w_{k}"], named[f"b_{k}"], named[f"s_w_{k}"] = weights_and_bias(w.T, b, x.scale)
            continue
        named[f"w_{k}"], named[f"s_w_{k}"] = symmetric(w.T)
        named[f"ln_{k}"], named[f"s_ln_{k}"] = symmetric(floats["ln"][0, number * size :][:size], np.int16)
        named[f"b_{k}"] = bias_integers(b, named[f"s_ln_{k}"] / 1024)
        largest = max(SMALLEST_RANGE, *(abs(end) for value in cell.partial_sums[k] for end in ranges[value]))
        named[f"s_a_{k}"] = (largest + reach * float(np.abs(floats.get(f"p_{k}", 0)).max())) / 32767
    if "b_p" in floats:
        named["w_p"], named["b_p"], named["s_w_p"] = weights_and_bias(floats["w_p"].T, floats["b_p"][0], m.scale)
    elif "w_p" in floats:
        named["w_p"], named["s_w_p"] = symmetric(floats["w_p"].T)
    return Tensors(named)
