"""LiteRT, for int8 models that are a chain of LSTM and affine layers, with at most one mean over time."""

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from nervpy.core import Layer
from nervpy.core.connections import Port
from nervpy.core.dag import Node
from nervpy.core.integer_layer import IntegerLayer
from nervpy.core.operations import IntegerAffine, IntegerLSTM, IntegerMean, Operation, Window
from nervpy.cumat.integer.grid import Grid
from nervpy.errors import NervpyError, located
from nervpy.formats.exporting import Exported
from nervpy.formats.handover import random_frames
from nervpy.formats.litert_graph import Graph
from nervpy.runtime.model import Model

HAS_NOTES = True
CHECKED_FRAMES = (1, 7, 300)
AFFINE_NOTES = "weights", "bias", "scale", "x", "y"
# LiteRT's LSTM gives nervpy's integers. Its affine and mean kernels round in their own ways, by delegate and processor.
STEPS_AFTER_ROUNDING = 3


def export(model: Model) -> Exported:
    nodes, interface = _chain(model)
    graph = Graph()
    first = nodes[0].layer
    grid: Grid = first.operation().x  # type: ignore[union-attr]
    x = start = graph.frames("input", first.dim_in[0], grid)
    outputs: list[tuple[int, Port, Grid, int]] = []
    interface["input"] = grid._asdict()
    slack = 0
    for layer, (source,), _, _ in nodes:
        with located(f"layer {layer.id}"):
            match operation := _operation(layer):
                case IntegerLSTM():
                    x = graph.lstm(layer.id, x, operation.tensors)
                case IntegerAffine(weights, bias, scale, x_grid, y_grid):
                    x = graph.affine(layer.id, x, weights, bias, scale, (x_grid, y_grid))
                    slack = STEPS_AFTER_ROUNDING
                    interface.get("after_pooling", []).append({k: getattr(operation, k) for k in AFFINE_NOTES})
                case IntegerMean():
                    outputs.append((x, source, grid, slack))
                    interface |= {"frames": grid._asdict(), "after_pooling": []}
                    x = graph.mean(layer.id, x, layer.dim_out[0], grid)
                    slack = STEPS_AFTER_ROUNDING
                case _:
                    raise NervpyError("has no LiteRT form; only affine, mean_pool and forward LSTMs of all steps have")
        grid = operation.y
    outputs.insert(0, (x, nodes[-1].outputs[0], grid, slack))
    content = graph.content(start, [tensor for tensor, *_ in outputs])
    interface |= {"output": grid._asdict(), "state_bytes": graph.state_bytes}
    error = _check(model, content, nodes[0].sources[0], Grid(**interface["input"]), outputs)
    return Exported(content, error, interface)


def _operation(layer: Layer) -> Operation | None:
    """Leaving out what has no LiteRT form here: a convolution, and an LSTM that gives its last frame alone."""
    found = layer.operation()
    is_affine, is_lstm = isinstance(found, IntegerAffine), isinstance(found, IntegerLSTM)
    return None if (is_affine and layer.has_memory) or (is_lstm and layer.stride != 1) else found


def _chain(model: Model) -> tuple[list[Node], dict[str, Any]]:
    """The layers that go into the file. Splicing before them and a softmax after are left to the program."""
    dag = model.network("decode").dag
    if not any(isinstance(layer, IntegerLayer) for layer in dag.leaves()):
        raise NervpyError("LiteRT takes int8 models; run `nervpy quantize` first")
    for before, node in zip([None, *dag.nodes], dag.nodes):
        if len(node.sources) > 1 or (before and node.sources != before.outputs):
            raise NervpyError(f"layer {node.layer.id}: LiteRT export takes a plain chain of layers, with no branches")
    nodes = [node for node in dag.nodes if not node.layer.is_identity]
    interface: dict[str, Any] = {}
    if isinstance(window := nodes[0].layer.operation(), Window) and window.weights is None:
        nodes = nodes[1:]
        interface = {"splice": {"offsets": list(window.offsets), "stride": window.stride}}
    if nodes[-1].layer.gives_probabilities:
        interface["last_step"] = nodes.pop().layer.type_name
    for node in nodes[:1]:
        if not isinstance(_operation(node.layer), IntegerLSTM | IntegerAffine):
            raise NervpyError(
                f"layer {node.layer.id}: has no LiteRT form; the first must be affine, or a forward LSTM of all steps"
            )
    return nodes, interface


def _check(model: Model, content: bytes, source: Port, grid: Grid, outputs: list[tuple[int, Port, Grid, int]]) -> float:
    """The largest difference, in integer steps."""
    dag = model.network("decode").dag
    rng = np.random.default_rng(0)
    largest = 0
    for frames in CHECKED_FRAMES:
        model.run(*random_frames(model, frames, rng))
        x = grid.integers(dag.at(source)[0])[:, None]
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.resize_tensor_input(index := interpreter.get_input_details()[0]["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(index, x)
        interpreter.invoke()
        for tensor, port, output_grid, allowed in outputs:
            found = interpreter.get_tensor(tensor)[:, 0].astype(int)
            steps = np.abs(found - output_grid.integers(dag.at(port)[0])).max()
            if steps > allowed:
                raise NervpyError(
                    f"layer {port.layer}: LiteRT differs from nervpy by {steps} steps on {frames} frame(s)"
                )
            largest = max(largest, int(steps))
    return largest
