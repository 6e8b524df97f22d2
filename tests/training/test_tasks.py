"""Each kind of data, from a recipe to a prediction."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ENHANCE_ON_CLIPS, PITCHES, RATE, close, tone

import nervpy
from nervpy import NervpyError
from nervpy.tasks.reading.metrics import si_sdr

rng = np.random.default_rng(0)
ARRAYS = """
include = ["adamw"]
[gconf]
epochs = 15
lrate = 0.03
[data]
format = "arrays"
[inputs]
x = { source = "array" }
y = { source = "label" }
[layers]
main = "gru(16) >> affine(y.classes)"
[model]
train = "(x >> main, y) >> softmax_ce()"
decode = "x >> main >> softmax()"
"""


@pytest.fixture
def arrays():
    """Each frame's label says whether the frame before was positive."""
    Path("arrays.toml").write_text(ARRAYS)
    x = rng.choice([-1.0, 1.0], (200, 12, 1))
    return {"x": x, "y": np.pad(x[:, :-1, 0] > 0, ((0, 0), (1, 0))).astype(int), "lengths": rng.integers(3, 13, 200)}


@pytest.mark.parametrize("form", ["python", "npz", "npy", "singles", "chunks"])
@pytest.mark.slow
def test_arrays_in_every_form(arrays, form):
    for folder in ("npy", "singles"):
        Path(folder).mkdir()
    np.savez("all.npz", **arrays)
    for name, array in arrays.items():
        np.save(f"npy/{name}.npy", array)
    for k, (x, y, length) in enumerate(zip(*arrays.values())):
        np.savez(f"singles/{k}.npz", x=x[:length], y=y[:length])
    data = {"python": arrays, "npz": "all.npz", "chunks": arrays}.get(form, form)
    result = nervpy.train("arrays", data=data, set={"gconf.chunk_steps": 2} if form == "chunks" else {})
    assert result["test"]["accuracy"] == 1
    assert nervpy.load(result["model"]).predict(np.array([[1], [-1], [1], [1]]))["labels"] == list("0101")


def test_regression_on_ragged_lists_with_given_splits(arrays):
    xs = [x[:length] for x, length in zip(arrays["x"], arrays["lengths"])]
    data = {
        name: {"x": part, "y": [[x.mean()] for x in part]} for name, part in (("train", xs[20:]), ("valid", xs[:20]))
    }
    changes = {"inputs.y.source": "array", "layers.main": "mean_pool() >> affine(y.width)", "gconf.epochs": 40}
    changes |= {"model.train": "(x >> main, y) >> mse()", "model.decode": "x >> main"}
    close(
        nervpy.load(nervpy.train("arrays", data=data, set=changes)["model"]).predict(xs[0])["frames"],
        xs[0].mean(),
        0.02,
    )


def test_bad_arrays_are_reported_by_key(arrays):
    arrays["x"][3, 0] = np.nan
    problems = nervpy.check("arrays", data=arrays | {"y_lengths": arrays["lengths"] - (np.arange(200) == 5)})[
        "problems"
    ]
    assert {problem["key"] for problem in problems} == {"3", "5"}
    np.savez("pickled.npz", x=np.array([{}]), y=[1])
    with pytest.raises(NervpyError, match=r"pickled\.npz: cannot be read"):
        nervpy.check("arrays", data="pickled.npz")


def test_two_classes_on_one_sigmoid(arrays):
    changes = {"layers.main": "gru(8) >> affine(1)", "model.train": "(x >> main, y) >> sigmoid_ce()"}
    assert (
        nervpy.train("arrays", data=arrays, set=changes | {"model.decode": "x >> main >> sigmoid()"})["test"][
            "accuracy"
        ]
        == 1
    )


def spoken(words):
    return np.concatenate([part for word in words for part in (tone(PITCHES[word], 0.08), tone(0, 0.05))])


@pytest.fixture
def transcribed(tones):
    Path("said").mkdir()
    for take in range(60):
        words = rng.choice(list(PITCHES), take % 4 + 1)
        soundfile.write(f"said/a_{take}.wav", spoken(words), RATE)
        Path(f"said/a_{take}.txt").write_bytes(("\ufeff" + "  ".join(words) + "\r\n").encode())
    changes = {"root": "said", "inputs.label.source": "transcript", "data.test": "take < 5", "data.valid": "take > 54"}
    return changes | {
        "layers.main": "conv1d(32, 5, stride=2) >> relu() >> affine(label.classes)",
        "model.train": "(feats >> main, label) >> ctc()",
    }


def test_transcripts_beside_the_audio(tones, transcribed):
    result = nervpy.train(tones, set=transcribed | {"gconf.epochs": 30})
    assert result["test"]["wer"] == result["test"]["cer"] == 0
    for beam in (1, 4):
        assert (
            nervpy.load(result["model"], set={"model.beam": beam}).predict(spoken(["mid", "mid", "low"]))["text"]
            == "mid mid low"
        )


@pytest.mark.parametrize(("frames", "is_reported"), [(9, False), (8, True)])
def test_a_transcript_too_long_after_subsampling_is_reported_by_key(tones, transcribed, frames, is_reported):
    soundfile.write("said/a_9.wav", tone(300)[: 200 + 80 * (frames - 1)], RATE)
    Path("said/a_9.txt").write_text("low low low")
    causes = [problem["cause"] for problem in nervpy.check(tones, set=transcribed)["problems"]]
    assert (
        causes
        == ["a_9.wav: its transcript needs 5 frames of output for CTC, and it has 4; subsample less"] * is_reported
    )


@pytest.mark.slow
def test_charlm_learns_and_samples():
    result = nervpy.train(
        "charlm", set={"hidden": 48, "rate": 0, "gconf.epochs": 12, "gconf.batch_size": 8, "gconf.lrate": 0.02}
    )
    assert result["valid"]["loss"] < 0.5 and "test" not in result
    model = nervpy.load(result["model"])
    text = nervpy.sample(model, "What is", length=40, temperature=0)
    assert text.startswith("What is ") and " plus " in text and len(text) == 47
    likeliest = model.run([model.labels.index(c) for c in f"\n{text}"]).argmax(1)
    assert [model.labels[k] for k in likeliest[7:-1]] == list(text[7:])
    assert nervpy.sample(model, seed=1) == nervpy.sample(model, seed=1) != nervpy.sample(model, seed=2)
    with pytest.raises(NervpyError, match="lacks: 'é'"):
        nervpy.sample(model, "é")


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.slow
def test_enhance_cleans_and_writes_a_wav(tones, paired):
    changes = {
        "root": "tones",
        "data.name": "{speaker}_{take:d}",
        "hidden": 24,
        "gconf.batch_size": 4,
        "gconf.epochs": 15,
    }
    changes |= {"data.test": "take == 0", "data.valid": "take == 1"}
    recipe = nervpy.new("enhance", ENHANCE_ON_CLIPS)
    if paired:
        for file in Path(shutil.copytree("tones", "noisy")).glob("*/*.wav"):
            samples = soundfile.read(file)[0]
            soundfile.write(file, samples + 0.1 * rng.standard_normal(len(samples)), RATE)
        text = recipe.read_text()
        recipe.write_text(text[: text.index("[data.mix]")] + text[text.index("[augment]") :])
        changes |= {"root": "noisy", "data.clean": "tones"}
    result = nervpy.train(recipe, set=changes)
    assert result["test"]["si_sdr_gain"] > 4 and nervpy.eval(result["model"]) == result["test"]
    clean = tone(920, 0.2371)
    soundfile.write("in.wav", clean + 0.1 * rng.standard_normal(len(clean)), RATE)
    nervpy.predict(result["model"], "in.wav", out="out.wav")
    assert si_sdr(soundfile.read("out.wav")[0], clean) > si_sdr(soundfile.read("in.wav")[0], clean) + 3
    nervpy.predict(result["model"], ["in.wav"], out="folder")
    with pytest.raises(NervpyError, match="exists already"):
        nervpy.predict(result["model"], "in.wav", out="folder")
    applied = nervpy.train(recipe, set=changes | {"model.decode": "(feats >> mask, noisy) >> multiply()"})
    close(applied["test"]["si_sdr"], result["test"]["si_sdr"], 1e-3)
    with pytest.raises(NervpyError, match="is one of the input files"):
        nervpy.predict(result["model"], "in.wav", out=".")


@pytest.mark.slow
def test_swb_dnn_is_the_baseline_and_trains_narrowed():
    shown = nervpy.show("swb-dnn")
    assert [layer["inputs"] for layer in shown["layers"] if layer["type"] == "affine"] == [[429]] + [[2048]] * 7
    result = nervpy.train("swb-dnn", set={"hidden": 96, "depth": 1, "gconf.epochs": 5, "gconf.lrate": 0.4})
    assert result["test"]["utterance_accuracy"] > 0.8 and result["test"]["in_scenes"]["utterance_accuracy"] > 0.75


def test_a_shard_of_short_utterances_takes_frame_targets(arrays):
    xs = [np.ones((length, 1)) for length in (2, 6)]
    changes = {"inputs.y.source": "array", "layers.main": "subsample(2) >> affine(1)", "gconf.threads": 2}
    changes |= {"model.train": "(x >> main, y) >> mse()", "model.decode": "x >> main", "gconf.epochs": 100}
    split = {"x": xs, "y": [x[::2] for x in xs]}
    assert nervpy.train("arrays", data={"train": split, "valid": split}, set=changes)["valid"]["loss"] < 0.01


def test_padding_and_targets_that_would_be_trained_on_are_refused(arrays):
    with pytest.raises(NervpyError, match="did you mean 'lengths'"):
        nervpy.check("arrays", data={"x": arrays["x"], "y": arrays["y"], "length": arrays["lengths"]})
    with pytest.raises(NervpyError, match="holds -100"):
        nervpy.check("arrays", data={"x": arrays["x"], "y": -100 * arrays["y"]})
    changes = {"inputs.y.source": "array", "layers.main": "affine(1)", "model.train": "(x >> main, y) >> sigmoid_ce()"}
    assert (
        "not within 0 to 1"
        in nervpy.check("arrays", data=arrays | {"y": arrays["x"]}, set=changes)["problems"][0]["cause"]
    )
