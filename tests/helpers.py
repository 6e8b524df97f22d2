import io
import itertools
import os
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from nervpy import DAGLayer, GConf, Layout, ParamRepo
from nervpy.core.gradients import GradientSet
from nervpy.core.registry import layer_type
from nervpy.cumat import Device, to_host

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
# As 0.1.0 had them, and its users have copies: they train on clips, not on long scenes.
KWS_ON_CLIPS, ENHANCE_ON_CLIPS = (FIXTURES / f"recipes-0.1.0/{name}.toml" for name in ("kws", "enhance"))
RATE = 8000
PITCHES = {"low": 300, "mid": 900, "high": 2400}

TONES_RECIPE = """
include = ["adamw"]

[vars]
root = "tones"
hidden = 16

[gconf]
epochs = 6
batch_size = 8
lrate = 0.02

[data]
path = "${root}"
name = "{speaker}_{take:d}.wav"
test = "take == 0"
valid = "take == 1"

[inputs]
feats = { source = "audio", bins = 12 }
label = { source = "label" }

[layers]
main = "lstm(hidden) >> dropout(0.1) >> mean_pool() >> affine(label.classes)"

[model]
train = "(feats >> main, label) >> softmax_ce()"
decode = "feats >> main >> softmax()"
"""


def shared(relative):
    """Other people's files, which are not part of the project."""
    folder = os.environ.get("NERVPY_TEST_DATA")
    path = folder and next((each for top in ("", "*/") for each in Path(folder).glob(top + relative)), None)
    if not path:
        pytest.skip(f"{relative} is not in the folder NERVPY_TEST_DATA")
    return path


def tone(hertz, seconds=0.2, rate=RATE, seed=0):
    noise = np.random.default_rng(seed).standard_normal(int(seconds * rate))
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(len(noise)) / rate) + 0.01 * noise).astype(np.float32)


class Unseekable(io.RawIOBase):
    """A pipe that gives a few hundred bytes at a time, and keeps what is written."""

    def __init__(self, content=b""):
        self.content = io.BytesIO(content)

    def read(self, size):
        return self.content.read(min(size, 700))

    def write(self, content):
        return self.content.write(content)


def encode(path, codec, samples, rate, *, piped=False, form=None, **options):
    """With `piped`, the encoder cannot go back to fill in its header."""
    columns = np.float32(samples).reshape(len(samples), -1)
    layout = ["mono", "stereo"][columns.shape[1] - 1]
    pipe = Unseekable()
    target = SimpleNamespace(write=pipe.write, name=path) if piped else path
    with av.open(target, "w", form, options) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(columns.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    if piped:
        Path(path).write_bytes(pipe.content.getvalue())
    return Path(path)


def make_tones(folder):
    """Three classes, by two speakers, in six takes of different lengths."""
    for label, hertz in PITCHES.items():
        (folder / label).mkdir(parents=True)
        for k, speaker in enumerate(("a", "b")):
            for take in range(6):
                samples = tone(hertz + 10 * take + 30 * k, 0.15 + 0.03 * take, seed=take)
                soundfile.write(folder / label / f"{speaker}_{take}.wav", samples, RATE)


def make_layer(kind, dim_in, dtype="float32", repo=None, **options):
    gconf = GConf(device=Device("cpu", dtype))
    return layer_type(kind)("k", gconf, ParamRepo() if repo is None else repo, dim_in, **options)


def chain(*specs, dim_in, gconf=None, repo=None):
    """A DAG of one-input layers, each an (id, description) pair."""
    ids = ["<input>", *(id for id, _ in specs), "<output>"]
    wires = {f"{a}[1]": f"{b}[1]" for a, b in itertools.pairwise(ids)}
    repo = ParamRepo() if repo is None else repo
    return DAGLayer("net", gconf or GConf(), repo, [dim_in], sub_layers=dict(specs), connections=wires)


def forward(layer, *inputs, layouts=None):
    layouts = layer.set_layout(*(layouts or [Layout.of_frames(len(inputs[0]))]))
    outputs = [layer.device.zeros(layout.rows, width) for layout, width in zip(layouts, layer.dim_out)]
    layer.init(len(inputs[0]))
    layer.propagate([layer.device.from_host(x) for x in inputs], outputs)
    return outputs


def both_passes(layer, inputs, error, layouts=None):
    """The first output, the gradient at each input, and each parameter's gradient by id."""
    inputs, errors = [layer.device.from_host(x) for x in inputs], [layer.device.from_host(error)]
    outputs = forward(layer, *map(to_host, inputs), layouts=layouts)
    input_errors = [layer.device.zeros(*x.shape) for x in inputs]
    layer.back_propagate(errors, input_errors, inputs, outputs)
    gradients = GradientSet(layer.get_params(), layer.device)
    with gradients.collecting():
        layer.update(errors, inputs, outputs)
    return outputs[0], input_errors, {param.id: gradient for param, gradient in gradients.of.items()}


def close(found, wanted, tolerance=1e-5):
    np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=tolerance)


def weights(path):
    return np.concatenate([param.trans.ravel() for param in ParamRepo.load(path)])


def flipped(content, place, bits):
    return content[: (place := place % len(content))] + bytes([content[place] ^ bits]) + content[place + 1 :]
