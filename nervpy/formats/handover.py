"""What a firmware author needs beside the model: features, labels, and a test vector."""

from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.inputs import Input
from nervpy.data.inputs.audio import AudioInput, MelInput, MFCCInput
from nervpy.data.inputs.symbols import SymbolInput
from nervpy.runtime.model import Model

TEST_SECONDS, TEST_FRAMES = 0.3, 30


def handover(model: Model) -> dict[str, Any]:
    inputs = {name: _settings(each) for name, each in model.frontend.inputs.items()}
    task = {"task": model.task.name, **model.task.notes()}
    return {"features": inputs, "labels": model.labels, **task, "test_vector": _test_vector(model)}


def chirp(samples: int) -> Matrix:
    """16-bit, with some noise."""
    noise = np.random.default_rng(0).standard_normal(samples)
    return np.asarray(8000 * np.sin(samples * np.linspace(0, 1, samples) ** 2) + 200 * noise, np.int16)


def random_frames(model: Model, frames: int, rng: np.random.Generator) -> list[Matrix]:
    """Plausible values for each input of the decode graph."""
    return [
        each.as_frames(rng.integers(len(each.classes), size=(frames, 1)).astype(np.float32))
        if isinstance(each, SymbolInput)
        else rng.standard_normal((frames, each.width), np.float32)
        for each in model.frontend.inputs.values()
    ]


def _settings(each: Input) -> dict[str, Any]:
    settings = each.table() | each.state()
    if isinstance(each, AudioInput):
        names = {"window_samples": "size", "shift_samples": "shift", "window_values": "window"}
        names |= {"fft_size": "fft_size", "mel_matrix": "mel_matrix"}
        settings |= {key: getattr(each.analyzer, name) for key, name in names.items() if hasattr(each.analyzer, name)}
    if isinstance(each, MelInput) and each.floor is not None:
        settings["log_floor"] = each.floor
    return settings | ({"cepstrum_matrix": each.matrix} if isinstance(each, MFCCInput) else {})


def _test_vector(model: Model) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    vector = {}
    if model.frontend.needs_only_audio:
        vector["pcm"] = chirp(int(TEST_SECONDS * model.frontend.form.sample_rate))
        batch = model.frontend.batch([model.frontend.read(vector["pcm"])])
        frames = [each.unpad()[0] for each in batch.inputs.values()]
    else:
        frames = random_frames(model, TEST_FRAMES, rng)
    return vector | {"features": dict(zip(model.frontend.inputs, frames)), "outputs": model.run(*frames)}
