import math
from functools import cached_property
from typing import Any

import numpy as np

from nervpy.core import Layout, register_layer
from nervpy.core.integer_layer import Calibration, IntegerForm, IntegerLayer
from nervpy.core.operations import IntegerLSTM
from nervpy.cumat import Matrix
from nervpy.kernels.integer.tensors import Tensors
from nervpy.layers.recurrent.base import Direction
from nervpy.layers.recurrent.lstm import LSTMLayer
from nervpy.program.grid import SMALLEST_RANGE, Grid, bias_integers, symmetric, weights_and_bias

CELL_REACH = 64  # the most that LiteRT's int16 cell can stand for


@register_layer("qlstm")
class QLSTMLayer(IntegerLayer):
    """`lstm` or `bn_lstm` as the [integer LSTM](integer-lstm.md). `passes` has each direction's scales and clips."""

    has_memory = True
    examples = (
        ([5], {"type": "lstm", "size": 19}),
        ([5], {"type": "lstm", "size": 32, "cifg": True, "peephole": True, "layer_norm": True, "projection": 7}),
        (
            [5],
            {
                "type": "lstm",
                "size": 9,
                "projection": 4,
                "projection_bias": True,
                "projection_clip": 0.3,
                "cell_clip": 0.5,
            },
        ),
        ([5], {"type": "bn_lstm", "size": 8, "direction": "both", "output": "last"}),
    )

    @classmethod
    def convert(cls, seen: Calibration) -> IntegerForm | None:
        if not isinstance(layer := seen.layer, LSTMLayer) or not (layer.has_usual_gates and layer.is_described):
            return None
        probes = [layer.probe(direction, seen.x, seen.layout) for direction in layer.directions]
        outputs = np.concatenate([probe["h"] for probe in probes])  # the directions share a grid
        grid = (
            Grid(symmetric(outputs)[1], 0)
            if layer.projection_clip
            else Grid.covering(float(outputs.min()), float(outputs.max()))
        )
        passes, tensors = [], dict[str, Matrix]()
        for direction, probe in zip(layer.directions, probes):
            numbers, arrays = _convert_pass(layer, direction, probe, seen, grid)
            passes.append(
                {
                    "prefix": direction.prefix,
                    "reverse": direction.loop.reverse,
                    "numbers": numbers,
                    "tensors": list(arrays),
                }
            )
            tensors |= {direction.prefix + name: array for name, array in arrays.items()}
        return IntegerForm({"passes": passes, "last_only": layer.last_only}, grid, tensors)

    def setup(self, *, passes: list[dict[str, Any]], last_only: bool) -> None:
        self.reversed, self.named = [each["reverse"] for each in passes], []
        for each in passes:
            arrays = {name: self.stored(each["prefix"] + name) for name in each["tensors"]}
            self.named.append(each["numbers"] | {k: m if k[:2] in ("w_", "r_") else m[0] for k, m in arrays.items()})
        first = self.named[0]
        self.x, self.y = Grid(first["s_x"], first["z_x"]), Grid(first["s_h"], first["z_h"])
        self.dim_out, self.stride = [len(passes) * first["r_f"].shape[1]], math.inf if last_only else 1
        self.carries_state, self.look_ahead = (False, math.inf) if any(self.reversed) else (True, 0)
        self._states: dict[int, list[Matrix]] = {}

    def operation(self) -> IntegerLSTM | None:
        return IntegerLSTM(Tensors(self.named[0]), self.x, self.y) if self.carries_state else None

    def compute(self, x: Matrix, layout: Layout) -> Matrix:
        frames = layout.by_step(self.x.integers(x))
        y = np.zeros(
            (layout.steps if self.stride == 1 else 1, layout.streams, len(self.cells), self.cells[0].outputs), np.int8
        )
        for stream, length in enumerate(layout.lengths.tolist()):
            goes_on = layout.resets is not None and not layout.resets[stream]
            for k, (cell, way) in enumerate(zip(self.cells, (-1 if back else 1 for back in self.reversed))):
                state = self._states.get(stream, ()) if goes_on else ()
                outputs, *self._states[stream] = cell.run(frames[:length, stream, None][::way], *state)
                kept = outputs[::way, 0] if self.stride == 1 else outputs[-1:, 0]
                y[: len(kept), stream, k] = kept
        return self.y.values(y.reshape(-1, self.dim_out[0]))

    @cached_property
    def cells(self) -> list[Any]:
        from nervpy.kernels.integer.qlstm import QLSTM

        return [QLSTM(named) for named in self.named]


def _convert_pass(
    layer: LSTMLayer, direction: Direction, probe: dict[str, Matrix], seen: Calibration, h: Grid
) -> tuple[dict[str, float], dict[str, Matrix]]:
    floats = layer.pass_params(direction)
    m = Grid.covering(float(probe["m"].min()), float(probe["m"].max())) if layer.projection else h
    # Calibration's utterances say nothing of how far a cell climbs on endless input, so it gets all that it can reach.
    reach = min(layer.cell_clip or CELL_REACH, CELL_REACH)
    integer_bits = math.ceil(math.log2(max(reach, 1)))
    numbers = {
        "s_c": 2.0 ** (integer_bits - 15),
        "cell_clip": layer.cell_clip or 0.0,
        "proj_clip": layer.projection_clip or 0.0,
    }
    for name, grid in {"x": seen.grid, "h": h, "m": m}.items():
        numbers[f"s_{name}"], numbers[f"z_{name}"] = grid[:2]
    arrays, frames = {}, seen.layout.without_padding(seen.x)
    for number, k in enumerate(layer.gates):
        part = {
            name: floats[name][:, number * layer.size :][:, : layer.size]
            for name in floats.keys() & {"w", "r", "b", "ln"}
        }
        arrays[f"r_{k}"], numbers[f"s_r_{k}"] = symmetric(part["r"].T)
        if f"p_{k}" in floats:
            arrays[f"p_{k}"], numbers[f"s_p_{k}"] = symmetric(floats[f"p_{k}"], np.int16)
        if layer.layer_norm:
            arrays[f"w_{k}"], numbers[f"s_w_{k}"] = symmetric(part["w"].T)
            arrays[f"ln_{k}"], numbers[f"s_ln_{k}"] = symmetric(part["ln"], np.int16)
            partial_sums = frames @ part["w"], probe[f"products_{k}"]  # each is saturated
            largest = max(SMALLEST_RANGE, *(float(np.abs(sums).max()) for sums in partial_sums))
            peephole = reach * float(np.abs(floats.get(f"p_{k}", 0)).max())
            numbers[f"s_a_{k}"] = (largest + peephole) / 32767
            arrays[f"b_{k}"] = bias_integers(part["b"], numbers[f"s_ln_{k}"] / 1024)
        else:
            arrays[f"w_{k}"], arrays[f"b_{k}"], numbers[f"s_w_{k}"] = weights_and_bias(
                part["w"].T, part["b"], seen.grid.scale
            )
    if layer.projection_bias:
        arrays["w_p"], arrays["b_p"], numbers["s_w_p"] = weights_and_bias(floats["w_p"].T, floats["b_p"], m.scale)
    elif layer.projection:
        arrays["w_p"], numbers["s_w_p"] = symmetric(floats["w_p"].T)
    return numbers, arrays
