"""Cuts a decode graph into stages that can each take frames as they come."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from nervpy.core import DAGLayer, Layer, Layout
from nervpy.core.connections import INPUT, Port
from nervpy.core.dag import Node
from nervpy.core.operations import IntegerLSTM
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.runtime.streaming.compiled import CompiledLayers, CompiledStage
from nervpy.runtime.streaming.window import WindowStage


class Stage(Protocol):
    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Sequence[Matrix]:
        """From equally many frames at each input, the frames that are ready at each output."""


class PlannedStage(NamedTuple):
    sources: list[Port]
    outputs: list[Port]
    start: Callable[[DAGLayer], Stage]  # given the stream's own instance of the graph
    needs_layer: bool


def plan(dag: DAGLayer) -> list[PlannedStage]:
    """Neighbouring layers that describe themselves become one kernel, and so do integer LSTMs in a row.

    The others go through `propagate`.
    """
    groups: list[list[Node]] = []
    for node in dag.nodes:
        if reason := why_not_streamable(node.layer):
            raise NervpyError(f"cannot stream: layer {node.layer.id} {reason}")
        if groups and _can_join(dag, groups[-1], node):
            groups[-1].append(node)
        else:
            groups.append([node])
    return [
        _compiled(dag, group) if group[0].layer.is_described else _stacked(group) or _propagated(dag, group[0])
        for group in groups
    ]


def _can_join(dag: DAGLayer, group: list[Node], node: Node) -> bool:
    if group[0].layer.is_described:
        # Frames from elsewhere may come at another rate or later, so they start a new stage.
        at_hand = {port for each in group for port in (*each.sources, *each.outputs)}
        return node.layer.is_described and at_hand >= set(node.sources)
    cells = _integer_lstms(group)
    uses = len(dag.consumers[group[-1].outputs[0]])
    goes_on = node.layer.is_identity or [cell.x for cell in _integer_lstms([node])] == [cell.y for cell in cells[-1:]]
    return bool(cells) and node.sources == group[-1].outputs and uses == 1 and goes_on


def _integer_lstms(group: list[Node]) -> list[IntegerLSTM]:
    return [found for node in group if isinstance(found := node.layer.operation(), IntegerLSTM)]


def _stacked(group: list[Node]) -> PlannedStage | None:
    if not (found := _integer_lstms(group)):
        return None
    from nervpy.cumat.cpu.integer_stack import IntegerStack  # float models need none of this
    from nervpy.cumat.integer.qlstm import QLSTM

    cells = [QLSTM(each.tensors.named) for each in found]
    return PlannedStage(group[0].sources, group[-1].outputs, lambda _: IntegerStack(cells), False)


def why_not_streamable(layer: Layer) -> str | None:
    is_bounded = layer.carries_state or layer.look_back is not None or not layer.has_memory
    if math.isinf(layer.look_ahead):
        return "looks ahead to the end of the utterance"
    runs = type(layer).give_running_results is not Layer.give_running_results
    if not (layer.is_described or (runs if math.isinf(layer.stride) else is_bounded)):
        return "has memory, but neither carries it nor declares look_back"
    return None


def _compiled(dag: DAGLayer, group: list[Node]) -> PlannedStage:
    ids = {node.layer.id for node in group}
    inputs = {port: width for k in group for port, width in zip(k.sources, k.layer.dim_in) if port.layer not in ids}
    outputs = [port for node in group for port in node.outputs if any(k.layer not in ids for k in dag.consumers[port])]
    layers = CompiledLayers(group, inputs, outputs)
    return PlannedStage(list(inputs), outputs, lambda _: CompiledStage(layers), False)


def _propagated(dag: DAGLayer, node: Node) -> PlannedStage:
    def start(own: DAGLayer) -> Stage:
        layer = own.nodes[dag.nodes.index(node)].layer
        if math.isinf(layer.stride):
            layer.give_running_results()
        run = partial(_propagate, layer, iter([True]) if layer.carries_state else None)
        return WindowStage(run, layer.dim_out, layer.look_back or 0, int(layer.look_ahead), int(layer.stride))

    return PlannedStage(node.sources, node.outputs, start, True)


def _propagate(layer: Layer, first_call: Iterator[bool] | None, inputs: Sequence[Matrix]) -> Sequence[Matrix]:
    layout = Layout.of([len(inputs[0])], resets=first_call is None or next(first_call, False))
    shapes = [(made.rows, width) for made, width in zip(layer.set_layout(layout), layer.dim_out)]
    outputs = tuple(np.empty(shape, np.float32) for shape in shapes)
    layer.init(layout.rows)
    layer.propagate(tuple(inputs), outputs)
    return outputs


class Pipeline:
    """One stream's way through the stages. Frames wait at a stage until all of its inputs have them."""

    def __init__(self, stages: Sequence[PlannedStage], dag: DAGLayer) -> None:
        self._planned, self._stages = stages, [each.start(dag) for each in stages]
        self._waiting: list[Sequence[Matrix]] = [() for _ in stages]
        self._inputs, self._output = [Port(INPUT, k + 1) for k in range(len(dag.dim_in))], dag.output_sources[0]
        ends = [self._inputs, *(each.outputs for each in stages)]
        self._is_chain = ends == [*(each.sources for each in stages), [self._output]] and max(map(len, ends)) == 1

    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Matrix:
        if self._is_chain:  # the usual case, in which the bookkeeping below would take as long as a small model
            for stage in self._stages:
                inputs = stage.push(inputs, is_last)
            return inputs[0]
        frames = dict(zip(self._inputs, inputs))
        for k, (sources, outputs, _, _) in enumerate(self._planned):
            arrived = [frames[port] for port in sources]
            if len(sources) > 1:
                arrived = [np.concatenate(parts) for parts in zip(self._waiting[k], arrived)] or arrived
                ready = min(map(len, arrived))
                arrived, self._waiting[k] = [x[:ready] for x in arrived], [x[ready:].copy() for x in arrived]
            frames.update(zip(outputs, self._stages[k].push(arrived, is_last)))
        return frames[self._output]
