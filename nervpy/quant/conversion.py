"""Replaces a model's layers by their integer forms, with scales from what they see on real data."""

from dataclasses import replace
from typing import Any

from nervpy.core import DAGLayer, GConf, ParamRepo
from nervpy.core.connections import Port
from nervpy.core.dag import Node
from nervpy.core.graph import Graph
from nervpy.core.integer_layer import Calibration
from nervpy.core.registry import integer_form
from nervpy.cumat import Matrix
from nervpy.data.sequences import Batch
from nervpy.errors import located
from nervpy.parallel import threads
from nervpy.program.grid import Grid
from nervpy.runtime.model import Model

PASS_THROUGH = {"type": "dropout", "rate": 0}  # takes the place of a layer that was folded away


def observed(model: Model, batch: Batch) -> DAGLayer:
    """The decode graph, holding the batch's values at every port."""
    network = model.network("decode")
    with threads.limited_to(1):
        network.on_shards(batch, lambda _: None)
    return network.dag


def frames_at(dag: DAGLayer, port: Port) -> Matrix:
    values, layout = dag.at(port)
    return layout.without_padding(values)


def convert(model: Model, batch: Batch) -> Model:
    dag = observed(model, batch)
    decode = model.graphs["decode"]
    params = ParamRepo()
    specs: dict[str, dict[str, Any]] = {}
    grids: dict[Port, Grid | None] = {}
    folds = _folds(dag)
    for node in dag.nodes:
        layer = node.layer
        source = node.sources[0]
        last = folds.get(node.layer.id, node)
        if layer.keeps_values or layer.id in specs:
            grids[node.outputs[0]] = grids.get(source)
        elif len(node.sources) == 1:
            grid = grids.get(source) or Grid.covering(
                float(frames_at(dag, source).min()), float(frames_at(dag, source).max())
            )
            folded = None if last is node else last.layer.scale_and_shift()
            seen = Calibration(
                layer, decode.layers[layer.id], *dag.at(source), grid, frames_at(dag, last.outputs[0]), folded
            )
            with located(f"layer {layer.id}"):
                form = integer_form(seen, params)
            if form:
                specs[layer.id], grids[node.outputs[0]] = form
                if last is not node:
                    specs[last.layer.id] = PASS_THROUGH
    graphs = {name: _with_layers(graph, specs, decode) for name, graph in model.graphs.items()}
    floats = [
        k
        for name in graphs
        for k in model.network(name).dag.leaves()
        if graphs[name].layers[k.id] not in specs.values()
    ]
    params = ParamRepo.merge([params, *(layer.get_params() for layer in floats)])
    return Model(model.recipe, model.inputs, graphs, params, GConf(), model.target, model.trained_on)


def _folds(dag: DAGLayer) -> dict[str, Node]:
    """For each linear layer whose only use is a scale and a shift, such as a batch norm: that node."""
    pairs = [(dag.node(node.sources[0]), node) for node in dag.nodes if len(dag.consumers[node.sources[0]]) == 1]
    return {a.layer.id: b for a, b in pairs if a and a.layer.is_linear and b.layer.scale_and_shift() is not None}


def _with_layers(graph: Graph, specs: dict[str, dict[str, Any]], decode: Graph) -> Graph:
    same = [id for id in specs if graph.layers.get(id) == decode.layers[id]]
    return replace(graph, layers=graph.layers | {id: specs[id] for id in same})
