"""Quantises a model's program, and puts each layer's part of that in the layer's place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nervpy.core import GConf, ParamRepo
from nervpy.core.connections import INPUT, Port
from nervpy.core.graph import Graph
from nervpy.core.int8_spec import int8_spec
from nervpy.cumat import Value
from nervpy.data.sequences import Batch
from nervpy.program.integer.quantizing import quantized
from nervpy.program.interpreter import Frames
from nervpy.program.program import Program
from nervpy.runtime.model import Model

Target = Literal["litert", "c"]
PASS_THROUGH = {"type": "dropout", "rate": 0}  # takes the place of a layer that has nothing left to do
ROWS_AT_ONCE = 25_000


def convert(model: Model, batch: Batch, target: Target = "litert") -> Model:
    """With scales from what the batch brings about."""
    dag, decode, floats = model.decoder, model.graphs["decode"], model.program()
    last_step = dag.output_sources[0].layer if dag.gives_probabilities else None
    floats = replace(
        floats, outputs=(*floats.outputs, *(_at(floats, port) for port in _read_in_training(model, last_step)))
    )
    program = quantized(floats, _in_groups(batch, decode.inputs), last_step, with_litert_lstm=target == "litert")
    params, specs = ParamRepo(), dict[str, dict[str, Any]]()
    for layer, sources, _, _ in dag.nodes:
        inputs, outputs = [_at(program, port) for port in sources], program.layers[layer.id]
        if len(inputs) == 1 and list(outputs) == inputs:
            specs[layer.id] = PASS_THROUGH
        elif any(value.grid for value in outputs):
            specs[layer.id] = int8_spec(layer.id, program.part(inputs, outputs), params, layer.gives_probabilities)
    graphs = {name: _with_layers(graph, specs, decode) for name, graph in model.graphs.items()}
    for name, graph in graphs.items():
        for layer in model.network(name).dag.leaves():
            if graph.layers[layer.id] is not specs.get(layer.id):
                params = ParamRepo.merge([params, layer.get_params()])
    return Model(model.recipe, model.inputs, graphs, params, GConf(), model.target, model.trained_on, model.task.name)


def _at(program: Program, port: Port) -> Value:
    return (program.inputs if port.layer == INPUT else program.layers[port.layer])[port.number - 1]


def _read_in_training(model: Model, last_step: str | None) -> list[Port]:
    """The decode graph's ports that the loss reads too, and which must therefore keep their meaning."""
    decode, train = (model.graphs[name].sources() for name in ("decode", "train"))
    ports = [port for layer, sources in train.items() if layer not in decode for port in sources]
    return [port for port in ports if port.layer in decode and port not in decode.get(last_step or "", ())]


def _in_groups(batch: Batch, names: Sequence[str]) -> Iterator[list[Frames]]:
    """Utterances of like lengths, so that little is padding."""
    inputs = [batch.inputs[name] for name in names]
    order = np.argsort(-inputs[0].lengths, kind="stable")
    while len(order):
        count = max(1, ROWS_AT_ONCE // int(inputs[0].lengths[order[0]]))
        group, order = order[:count], order[count:]
        yield [Frames(values[: lengths[group].max(), group], lengths[group]) for values, lengths in inputs]


def _with_layers(graph: Graph, specs: dict[str, dict[str, Any]], decode: Graph) -> Graph:
    same = [id for id in specs if graph.layers.get(id) == decode.layers[id]]
    return replace(graph, layers=graph.layers | {id: specs[id] for id in same})
