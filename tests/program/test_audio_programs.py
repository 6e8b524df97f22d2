"""A program from samples gives what the batched features and the task's own synthesis do."""

import numpy as np
import onnxruntime
import pytest
from helpers import ENHANCE_ON_CLIPS, RATE, close, tone

import nervpy
from nervpy import NervpyError
from nervpy.core import Description
from nervpy.data.inputs import make_input
from nervpy.data.sequences import Sequences
from nervpy.program import interpreter
from nervpy.program.program import input_value

AUDIO = np.concatenate([tone(300, 0.21), np.zeros(700, np.float32), tone(2400, 0.17)])
FEATURES = [
    {},
    {"deltas": 2, "floor_db": -70, "splice": 1, "label_delay": 3, "normalize": "running"},
    {"features": "mfcc", "ceps": 9, "floor_db": -80, "remove_dc": False, "window": "hamming", "normalize": "utterance"},
    {"normalize": "speaker", "speaker_variance": True, "window_ms": 32},
    {"features": "spectrum", "window_ms": 25, "shift_ms": 7},
    {"features": "magnitude"},
]


@pytest.mark.parametrize("settings", FEATURES)
def test_the_described_features_are_the_batched_ones(settings):
    each = make_input("feats", {"source": "audio", **settings})
    each.set_sample_rate(RATE)
    analyzed = Sequences.pad([each.as_own_speaker(each.analyzer([AUDIO])[0])])
    each.fit([analyzed])
    d, samples = Description(), input_value("samples", 1)
    (found,) = interpreter.run(d.program([samples], [each.describe(d, samples)]), AUDIO[:, None])
    close(found, each.finish(analyzed).unpad()[0], 5e-4)


@pytest.mark.parametrize("settings", FEATURES[1:4])
def test_onnx_takes_a_batch_of_samples(tones, settings):
    changes = {f"inputs.feats.{key}": value for key, value in settings.items()}
    model = nervpy.load(nervpy.train(tones, set=changes | {"gconf.epochs": 1})["model"])
    nervpy.export(model, "a.onnx", audio=True)
    batch = np.stack([AUDIO, AUDIO[::-1]])
    (found,) = onnxruntime.InferenceSession("a.onnx").run(None, {"samples": batch})
    close(found[0], [model.run(model.features(samples))[0] for samples in batch], 1e-4)


@pytest.mark.parametrize(("window_ms", "decode"), [(32, "feats >> mask"), (25, "(feats >> mask, noisy) >> multiply()")])
def test_an_enhancers_program_ends_in_samples(tones, window_ms, decode):
    changes = {"root": "tones", "data.name": "{speaker}_{take:d}", "data.test": False, "data.valid": "take == 1"}
    changes |= {
        f"inputs.{k}.{key}": ms
        for k in ("feats", "noisy", "clean")
        for key, ms in (("window_ms", window_ms), ("shift_ms", 10))
    }
    model = nervpy.load(
        nervpy.train(ENHANCE_ON_CLIPS, set=changes | {"hidden": 8, "gconf.epochs": 1, "model.decode": decode})["model"]
    )
    assert model.task.name == ("magnitudes" if "noisy" in decode else "denoise")
    wanted, stream = model.predict(AUDIO)["audio"], model.stream()
    close(interpreter.run(model.program(audio=True), AUDIO[:, None])[1][:, 0], wanted)
    close(np.concatenate([*map(stream.push_audio, np.split(AUDIO, [5, 999])), stream.finish()]), wanted)
    nervpy.export(model, "a.onnx", audio=True)
    close(onnxruntime.InferenceSession("a.onnx").run(None, {"samples": AUDIO[None]})[0][0], wanted, 1e-4)


def test_show_prints_it_by_layer(trained):
    lines = nervpy.show(trained / "run", program=True)["program"]
    assert [line for line in lines if line.startswith("#")] == [
        "# feats",
        "# lstm0",
        "# mean_pool0",
        "# affine0",
        "# softmax0",
    ]
    assert lines[2] == "v1: float32[200] = frames(v0, size=200, shift=80)"
    assert nervpy.show(trained / "tones.toml", program=True)["program"][2] == lines[2]


def test_only_onnx_takes_audio(trained):
    with pytest.raises(NervpyError, match="cannot take audio"):
        nervpy.export(trained / "run", "a.tflite", audio=True)
