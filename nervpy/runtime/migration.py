"""Opens checkpoints of format 1, which had a type of layer for each kind of int8 arithmetic."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nervpy.core import Description, GConf, LayerRepo, Param, ParamRepo
from nervpy.core.connections import INPUT, OUTPUT, Port
from nervpy.core.graph import Graph
from nervpy.core.int8_spec import int8_spec
from nervpy.core.param import BIAS, LINEAR
from nervpy.cumat import Matrix, Value, concat
from nervpy.program.grid import WHOLE, Grid
from nervpy.program.integer.fixed_point import gathered
from nervpy.program.integer.lstm import describe_lstm
from nervpy.program.integer.lstm_tensors import Tensors
from nervpy.program.program import Linear, Tensor, converted, input_value, row_value
from nervpy.program.values import node

type Spec = dict[str, Any]
type Take = Callable[[str], Matrix]


def from_format_1(graphs: Mapping[str, Graph], widths: Mapping[str, int], params: ParamRepo) -> dict[str, Graph]:
    """It changes `params` to suit the new graphs."""
    decode, specs = graphs["decode"], dict[str, Spec]()
    if not any(spec["type"] in (*PROGRAMS, "qcell") for spec in decode.layers.values()):
        return dict(graphs)
    known = {Port(INPUT, k + 1): widths[name] for k, name in enumerate(decode.inputs)}
    for id, sources in decode.sources().items():
        if id != OUTPUT:
            dim_in = [known[port] for port in sources]
            specs[id] = _migrated(id, decode.layers[id], dim_in[0], params)
            layer = LayerRepo({id: specs[id]}, params, GConf()).get_layer(id, dim_in)
            known |= {Port(id, k + 1): width for k, width in enumerate(layer.dim_out)}
    return {
        name: replace(
            graph, layers={id: specs[id] if decode.layers.get(id) == k else k for id, k in graph.layers.items()}
        )
        for name, graph in graphs.items()
    }


def _migrated(id: str, spec: Spec, width: int, params: ParamRepo) -> Spec:
    def take(name: str) -> Matrix:
        values = params[f"{id}_{name}"].trans
        params.remove(f"{id}_{name}")
        return values

    if spec["type"] == "qcell":  # the float cell, with the same rounded weights
        for name, scale in spec["scales"].items():
            values = take(name)
            params.add(Param(f"{id}_{name}", values * np.float32(scale), LINEAR if values.dtype == np.int8 else BIAS))
        return dict(spec["cell"])
    if spec["type"] not in PROGRAMS:
        return spec
    d, x = Description(), input_value("x1", width)
    program = d.program([x], [PROGRAMS[spec["type"]](d, x, spec, take)])
    return int8_spec(id, program, params, spec.get("probabilities", False))


def _linear(d: Description, x: Value, spec: Spec, take: Take) -> Value:
    first, *others = spec.get("offsets", [0])
    offsets = range(first, max([first, *others]) + 1, others[0] - first if others else 1)
    frames, weights = d.window(converted(x, Grid(*spec["x"])), offsets, spec.get("stride", 1)), take("ltp")
    linear = Linear(Tensor(weights), Tensor(take("bp")), Tensor(np.full(weights.shape[1], spec["scale"], np.float32)))
    return node("filter" if spec.get("depthwise") else "affine", (frames,), weights.shape[1], linear, Grid(*spec["y"]))


def _lstm(d: Description, x: Value, spec: Spec, take: Take) -> Value:
    outputs = []
    for each in spec["passes"]:
        arrays = {name: take(each["prefix"] + name) for name in each["tensors"]}
        model = Tensors(each["numbers"] | {k: m if k[:2] in ("w_", "r_") else m[0] for k, m in arrays.items()})
        given = converted(x, model.grid("x"))
        h = describe_lstm(d, model, d.reverse(given) if each["reverse"] else given)
        outputs.append(d.last(h) if spec["last_only"] else d.reverse(h) if each["reverse"] else h)
    return concat(*outputs)


def _table(d: Description, x: Value, spec: Spec, take: Take) -> Value:
    return gathered(row_value(take("table"), WHOLE), converted(x, Grid(*spec["x"])), 128, Grid(*spec["y"]))


PROGRAMS: dict[str, Callable[[Description, Value, Spec, Take], Value]] = {
    "qlinear": _linear,
    "qlstm": _lstm,
    "qtable": _table,
    "qmean_pool": lambda d, x, spec, take: d.mean_pool(converted(x, Grid(*spec["x"]))),
}
