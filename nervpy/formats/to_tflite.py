"""LiteRT, for int8 models that are a chain of LSTM and affine layers, with at most one mean or maximum over time."""

from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from nervpy.core import Layer, Layout
from nervpy.core.dag import Node
from nervpy.core.integer_layer import IntegerLayer
from nervpy.core.operations import IntegerAffine, IntegerLSTM, IntegerMean, Maximum, Operation, Window
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, located
from nervpy.formats.exporting import Exported
from nervpy.formats.handover import random_frames
from nervpy.formats.litert_graph import Graph
from nervpy.program.grid import Grid
from nervpy.runtime.model import Model

HAS_NOTES = True
CHECKED_FRAMES = (1, 7, 300)
AFFINE_NOTES = "weights", "bias", "scale", "x", "y"
# LiteRT's affine and mean kernels round in their own ways, by delegate and processor. The others are exact.
ONE_ROUNDING = 1


class Stage(NamedTuple):
    """A layer, and its output in the file."""

    layer: Layer
    tensor: int
    grid: Grid
    allowed_steps: int


def export(model: Model) -> Exported:
    nodes, interface = _chain(model)
    graph = Graph()
    first = nodes[0].layer
    input_grid: Grid = first.operation().x  # type: ignore[union-attr]
    interface["input"] = input_grid._asdict()
    start = graph.frames("input", first.dim_in[0], input_grid)
    x, grid = start, input_grid
    stages: list[Stage] = []
    before_pooling: list[int] = []
    for layer in (node.layer for node in nodes):
        with located(f"layer {layer.id}"):
            match operation := _operation(layer):
                case IntegerLSTM():
                    x, grid = graph.lstm(layer.id, x, operation.tensors), operation.y
                case IntegerAffine(weights, bias, scale, x_grid, grid):
                    x = graph.affine(layer.id, x, weights, bias, scale, (x_grid, grid))
                    interface.get("after_pooling", []).append({k: getattr(operation, k) for k in AFFINE_NOTES})
                case IntegerMean() | Maximum():
                    pooling = "max" if isinstance(operation, Maximum) else "mean"
                    before_pooling.append(x)
                    interface |= {"pooling": pooling, "frames": grid._asdict(), "after_pooling": []}
                    x = graph.pool(layer.id, x, pooling, layer.dim_out[0], grid)
                case _:
                    raise NervpyError(
                        "has no LiteRT form; only affine, mean_pool, max_pool and forward LSTMs of all steps have"
                    )
        stages.append(Stage(layer, x, grid, ONE_ROUNDING if isinstance(operation, IntegerAffine | IntegerMean) else 0))
    outputs = [x, *before_pooling]
    content = graph.content(start, outputs)
    interface |= {"output": grid._asdict(), "state_bytes": graph.state_bytes}
    showing_all = graph.content(start, [stage.tensor for stage in stages])
    largest = 0
    rng = np.random.default_rng(0)
    for frames in CHECKED_FRAMES:
        model.run(*random_frames(model, frames, rng))
        integers = input_grid.integers(model.network("decode").dag.at(nodes[0].sources[0])[0])
        found = _run(showing_all, integers) | _run(content, integers)
        largest = max(largest, _check(stages, input_grid.values(integers), found))
    return Exported(content, largest, interface)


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


def _run(content: bytes, x: Matrix) -> dict[int, Matrix]:
    """The file's outputs, by the numbers of their tensors."""
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.resize_tensor_input(index := interpreter.get_input_details()[0]["index"], x[:, None].shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x[:, None])
    interpreter.invoke()
    return {each["index"]: interpreter.get_tensor(each["index"])[:, 0] for each in interpreter.get_output_details()}


def _check(stages: list[Stage], x: Matrix, found: dict[int, Matrix]) -> int:
    """The largest difference of any layer, in integer steps.

    Each is given what LiteRT gave it. From end to end there is no sound limit, since the layers after a rounding
    magnify it, and an LSTM carries it on.
    """
    largest = 0
    for layer, tensor, grid, allowed_steps in stages:
        (layout,) = layer.set_layout(Layout.of([len(x)]))
        wanted = np.empty((layout.rows, layer.dim_out[0]), np.float32)
        layer.propagate([x], [wanted])
        steps = int(np.abs(found[tensor].astype(int) - grid.integers(wanted)).max())
        if steps > allowed_steps:
            raise NervpyError(f"layer {layer.id}: LiteRT differs from nervpy by {steps} steps on {len(x)} frame(s)")
        largest = max(largest, steps)
        x = grid.values(found[tensor])
    return largest
