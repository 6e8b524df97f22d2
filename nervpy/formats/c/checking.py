"""Proves an export on this machine, before it is kept."""

import math
from typing import Any

import numpy as np
import soundfile

from nervpy.data.audio import resample
from nervpy.data.audio.arrays import as_floats
from nervpy.errors import NervpyError
from nervpy.formats.c import running
from nervpy.formats.c.models import printed_features
from nervpy.formats.c.source import Printed
from nervpy.formats.handover import random_frames
from nervpy.program.grid import Array
from nervpy.recipe.document import bundled_folder
from nervpy.runtime.model import Model

# So that features are the same to the bit, whether they are printed alone or fused with the network.
FLAGS = ("-std=c99", "-O1", "-ffp-contract=off")
TOLERANCE, FEATURE_TOLERANCE = 1e-4, 5e-3  # relative to the largest value, or to 1
CHECKED_FRAMES = (1, 7, 100)
SPEECH = ("3/3_voice00_0.flac", "7/7_voice00_0.flac")
PAUSE_SECONDS, HISS = 0.3, 30


def examples(model: Model, code: Printed) -> list[Array]:
    """Utterances, with a row for each step: bundled speech around digital silence, or else random frames."""
    rng = np.random.default_rng(0)
    if not code.takes_samples:
        return [np.hstack(random_frames(model, frames, rng)) for frames in CHECKED_FRAMES]
    form, words = model.frontend.form, []
    for name in SPEECH:
        samples, rate = soundfile.read(
            bundled_folder("recipes") / "synthetic-digits" / name, dtype="float32", always_2d=True
        )
        word = resample(samples[:, 0], rate, form.sample_rate)
        words.append(16384 * word + HISS * rng.standard_normal(len(word)))
    longest = max(each.analyzer.size for each in model.frontend.audio.values())
    audio = np.concatenate([words[0], np.zeros(longest + int(PAUSE_SECONDS * form.sample_rate)), words[1]])
    return [np.pad(audio, (0, -len(audio) % code.hop)).astype(np.int16).reshape(-1, code.hop)]


def largest_error(
    model: Model, code: Printed, utterances: list[Array], board: str | None = None, **options: Any
) -> float:
    """The network is held to the file's own features, since int8 would magnify a rounding in those."""
    options = {"flags": FLAGS} | options
    run, given = running.run(code, utterances, board, **options), utterances
    if not run.passes_self_test:
        raise NervpyError("the compiled file fails its self-test")
    if code.takes_samples:
        given = running.run(printed_features(model), utterances, board, options["flags"]).frames
        for own, rows in zip(given, utterances, strict=True):
            batch = model.frontend.batch([model.frontend.item(as_floats(rows.reshape(-1)))])
            _error(own, np.hstack([each.unpad()[0] for each in batch.inputs.values()]), FEATURE_TOLERANCE, "features")
    errors = []
    for found, frames, rows in zip(run.frames, given, utterances, strict=True):
        wanted = streamed(model, frames, rows if code.takes_samples else None)
        last = slice(-1 if math.isinf(model.decoder.stride) else 0, None)  # results so far may come at other calls
        errors.append(_error(found[last, : code.outputs], wanted[last], TOLERANCE, "outputs"))
    return max(errors)


def streamed(model: Model, frames: Array, samples: Array | None) -> Array:
    """What a Stream gives for the inputs' frames, which stand side by side. An enhancer's is in the samples' shape."""
    stream, edges = model.stream(), np.cumsum([each.width for each in model.frontend.inputs.values()])
    output = np.concatenate([stream.push(*np.split(frames, edges[:-1], 1)), stream.finish()])
    if samples is None or not model.task.gives_audio:
        return output
    return np.asarray(model.task.interpret(output, as_floats(samples.reshape(-1)))["audio"]).reshape(samples.shape)


def _error(found: Array, wanted: Array, tolerance: float, what: str) -> float:
    error = float(np.abs(found - wanted).max()) if found.shape == wanted.shape else math.inf
    if not error <= tolerance * max(1, np.abs(wanted).max()):
        raise NervpyError(f"the compiled file's {what} differ from nervpy's by {error:.3g}")
    return error
