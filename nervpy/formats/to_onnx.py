"""ONNX, with time and batch free and the state as inputs and outputs."""

import math
from collections.abc import Sequence

import numpy as np
import onnxruntime
from onnx import helper

from nervpy.core.connections import INPUT, Port
from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, located
from nervpy.formats.exporting import Exported
from nervpy.formats.handover import random_frames
from nervpy.formats.onnx_layers import State, Translator
from nervpy.formats.onnx_nodes import float_port
from nervpy.runtime.model import Model

HAS_NOTES = True
OPSET = 18
IR_VERSION = 8
OUTPUT = "model.output"
CHECKS = ((1, 1), (7, 3), (300, 1))  # frames and streams
TOLERANCE = 1e-4  # relative to the largest output, or to 1


def export(model: Model) -> Exported:
    if model.params.is_int8:
        raise NervpyError("an int8 model has no ONNX form; export the float one, or this one to .tflite")
    dag = model.network("decode").dag
    names = model.graphs["decode"].inputs
    translator = Translator()
    tensors = {Port(INPUT, k + 1): name for k, name in enumerate(names)}
    for layer, sources, _, outputs in dag.nodes:
        with located(f"layer {layer.id}"):
            tensors |= dict.fromkeys(outputs, translator.layer(layer, [tensors[port] for port in sources]))
    translator.op.several("Identity", [OUTPUT], tensors[dag.output_sources[0]])
    states = translator.states
    inputs = [float_port(name, ["time", "batch", width]) for name, width in zip(names, dag.dim_in)]
    inputs += [float_port(state.input, ["batch", state.width]) for state in states]
    results = [float_port(OUTPUT, ["output_time", "batch", dag.dim_out[0]])]
    results += [float_port(state.output, ["batch", state.width]) for state in states]
    graph = helper.make_graph(translator.op.nodes, "nervpy", inputs, results, translator.op.constants)
    versions = [helper.make_opsetid("", OPSET)]
    content = helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=versions, producer_name="nervpy"
    ).SerializeToString()
    chunk = math.lcm(*(int(k) for k in dag.strides.values() if math.isfinite(k))) if translator.can_go_on else None
    listed = [state._asdict() | {"start": max(state.start, float(np.finfo(np.float32).min))} for state in states]
    interface = {"inputs": names, "output": OUTPUT, "state": listed, "chunk_multiple": chunk}
    return Exported(content, _check(model, content, states, chunk), interface)


def _check(model: Model, content: bytes, states: Sequence[State], chunk: int | None) -> float:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    rng = np.random.default_rng(0)
    names = [each.name for each in session.get_inputs()]
    largest = 0.0

    def run(*calls: Sequence[Matrix]) -> Matrix:
        state = [np.full((calls[0][0].shape[1], k.width), k.start, np.float32) for k in states]
        outputs = []
        for frames in calls:
            output, *state = session.run(None, dict(zip(names, [*frames, *state])))
            outputs.append(output)
        return np.asarray(outputs[-1] if math.isinf(model.network("decode").dag.stride) else np.concatenate(outputs))

    for frames, streams in CHECKS:
        utterances = [random_frames(model, frames, rng) for _ in range(streams)]
        wanted = np.stack([model.run(*each) for each in utterances], 1)
        batch = [np.stack(x, 1) for x in zip(*utterances)]
        results = [run(batch)]
        if chunk and chunk < frames:
            results.append(run([x[:chunk] for x in batch], [x[chunk:] for x in batch]))
        for found in results:
            error = float(np.abs(found - wanted).max()) if found.shape == wanted.shape else math.inf
            if not error <= TOLERANCE * max(1, np.abs(wanted).max()):
                raise NervpyError(f"ONNX Runtime differs from nervpy by {error:.3g} on {frames} frame(s)")
            largest = max(largest, error)
    return largest
