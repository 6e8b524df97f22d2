"""ONNX, with time and batch free and the state as inputs and outputs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.formats.base import Exported, register_format
from nervpy.formats.handover import chirp, random_frames
from nervpy.formats.onnx.writer import Writer
from nervpy.runtime.model import Model

OUTPUT = "model.output"
CHECKS = ((1, 1), (7, 3), (300, 1))  # frames and streams
CHECKED_SECONDS = (0.11, 1.0)
TOLERANCE, FEATURE_TOLERANCE = 1e-4, 5e-3  # relative to the largest value, or to 1

type Comparison = tuple[str, Matrix, Matrix, float]  # what it is on, what was found, what is wanted, and the tolerance


@register_format(".onnx", takes_audio=True)
def export(model: Model, audio: bool = False) -> Exported:
    program = model.program(audio)
    writer = Writer(program)
    names = {len(program.outputs) - 1: OUTPUT}
    content = writer.content(names)
    interface = {
        "inputs": [value.detail for value in program.inputs],
        "output": OUTPUT,
        "state": [state._asdict() for state in writer.states],
        "chunk_multiple": writer.chunk_multiple,
    }
    if audio:
        comparisons = _on_audio(model, content, writer.content(names, shown=tuple(model.frontend.audio)))
        interface["sample_rate"] = model.frontend.form.sample_rate
    else:
        comparisons = _on_frames(model, content, writer)
    largest = 0.0
    for what, found, wanted, tolerance in comparisons:
        error = float(np.abs(found - wanted).max()) if found.shape == wanted.shape else math.inf
        if not error <= tolerance * max(1, np.abs(wanted).max()):
            raise NervpyError(f"ONNX Runtime differs from nervpy by {error:.3g} on {what}")
        largest = max(largest, error)
    return Exported(content, largest, interface)


def _session(content: bytes) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])


def _on_frames(model: Model, content: bytes, writer: Writer) -> Iterator[Comparison]:
    session, rng, chunk = _session(content), np.random.default_rng(0), writer.chunk_multiple
    names = [each.name for each in session.get_inputs()]

    def run(*calls: Sequence[Matrix]) -> Matrix:
        state = [np.full((calls[0][0].shape[1], k.width), k.start, k.type) for k in writer.states]
        outputs = []
        for frames in calls:
            output, *state = session.run(None, dict(zip(names, [*frames, *state])))
            outputs.append(output)
        return np.asarray(outputs[-1] if math.isinf(model.decoder.stride) else np.concatenate(outputs))

    for frames, streams in CHECKS:
        utterances = [random_frames(model, frames, rng) for _ in range(streams)]
        wanted = np.stack([model.run(*each) for each in utterances], 1)
        batch = [np.stack(x, 1) for x in zip(*utterances)]
        yield f"{frames} frame(s)", run(batch), wanted, TOLERANCE
        if chunk and chunk < frames:
            yield (
                f"{frames} frames in two calls",
                run([x[:chunk] for x in batch], [x[chunk:] for x in batch]),
                wanted,
                TOLERANCE,
            )


def _on_audio(model: Model, content: bytes, showing_features: bytes) -> Iterator[Comparison]:
    """The network is given the file's own features, since int8 would magnify a rounding in those."""
    session, showing, frontend = _session(content), _session(showing_features), model.frontend
    shortest = max(each.analyzer.size for each in frontend.audio.values())
    for seconds in CHECKED_SECONDS:
        samples = chirp(shortest + int(seconds * frontend.form.sample_rate)) / np.float32(32768)
        (found,), (_, *features) = (each.run(None, {"samples": samples[None]}) for each in (session, showing))
        for own, wanted in zip(features, frontend.batch([frontend.item(samples)]).inputs.values()):
            yield "the features", own, wanted.values, FEATURE_TOLERANCE
        output = model.run(*(own[:, 0] for own in features))
        result = model.task.interpret(output, samples)["audio"][None] if model.task.gives_audio else output[:, None]
        yield f"{len(samples):,} samples", found, result, TOLERANCE
