"""From a graph of layers to one frame program."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nervpy.core.connections import INPUT, Port
from nervpy.core.dag import DAGLayer
from nervpy.core.layer import Layer, program_of
from nervpy.core.layout import Layout
from nervpy.cumat import Device, Matrix, Value
from nervpy.errors import located
from nervpy.program.description import Description
from nervpy.program.program import Foreign, Program, Window, converted, input_value
from nervpy.program.values import node

type Build = Callable[[], DAGLayer]  # makes an instance of the graph, on the CPU and out of training


def lowered(build: Build, names: Sequence[str] = ()) -> Program:
    """`names` are those of the inputs."""
    dag, d = build(), Description()
    inputs = [input_value(names[k] if names else f"x{k + 1}", width) for k, width in enumerate(dag.dim_in)]
    found = {Port(INPUT, k + 1): value for k, value in enumerate(inputs)}
    for number, (layer, sources, _, outputs) in enumerate(dag.nodes):
        given = [found[port] for port in sources]
        with located(f"layer {layer.id}"):
            if layer.traits.is_described:
                results = d.include(program_of(layer), given)
            else:
                results = _foreign(layer, given, partial(_own_instance, build, number))
        d.layers[layer.id] = tuple(value.args[0] if value.op == "convert" else value for value in results)
        found |= zip(outputs, results)
    program = d.program(inputs, [found[port] for port in dag.output_sources])
    # Between layers an integer travels as the float that it stands for, from which it comes back exactly.
    return program.rewritten(lambda _, k: converted(k.args[0], k.grid) if k.op == "convert" else k)


def _foreign(layer: Layer, inputs: Sequence[Value], start: Callable[[], Callable[..., Matrix]]) -> tuple[Value, ...]:
    is_bounded = layer.carries_state or layer.look_back is not None or not layer.has_memory
    window, obstacle = Window(range(1)), None
    if math.isinf(layer.look_ahead):
        obstacle = "looks ahead to the end of the utterance"
    elif not is_bounded or math.isinf(layer.stride):
        obstacle = "has memory, but neither carries it nor declares look_back"
    else:
        stride = int(layer.stride)
        window = Window(range((-(layer.look_back or 0) // stride) * stride, int(layer.look_ahead) + 1), stride)
    whole = node("foreign", tuple(inputs), sum(layer.dim_out), Foreign(window, layer.has_memory, obstacle, start))
    ends = np.cumsum(layer.dim_out).tolist()
    return tuple(whole[end - width : end] for end, width in zip(ends, layer.dim_out))


def _own_instance(build: Build, number: int) -> Callable[[Sequence[Matrix], bool], Matrix]:
    layer = build().nodes[number].layer

    def propagate(inputs: Sequence[Matrix], begins: bool) -> Matrix:
        layouts = layer.set_layout(*(Layout.of([len(x)], resets=begins or not layer.carries_state) for x in inputs))
        outputs = tuple(Device().zeros(layout.rows, width) for layout, width in zip(layouts, layer.dim_out))
        layer.init(len(inputs[0]))
        layer.propagate(tuple(map(np.ascontiguousarray, inputs)), outputs)
        return np.hstack(outputs)

    return propagate
