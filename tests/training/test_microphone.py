"""The bundled recipes, heard among pauses and noise floors that training never made."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import FIXTURES, RATE, ROOT, close

import nervpy
from nervpy.tasks.reading.metrics import error_rate

rng = np.random.default_rng(0)
DIGITS = ROOT / "recipes/synthetic-digits"
FLOORS = {
    "zeros": lambda size: np.zeros(size),
    "hiss": lambda size: 1e-3 * rng.standard_normal(size),
    "hum": lambda size: 3e-3 * np.sin(2 * np.pi * 50 * np.arange(size) / RATE),
    "rumble": lambda size: np.convolve(1e-3 * rng.standard_normal(size + 99), np.hanning(100), "valid"),
}


def takes(is_wanted):
    files = (k for k in sorted(DIGITS.glob("*/*.flac")) if is_wanted(int(k.stem.rpartition("_")[2])))
    return [(soundfile.read(k, dtype="float32")[0], k.name[0]) for k in files]


TAKES = takes(lambda take: take == 0)


@pytest.fixture(autouse=True)
def same_pauses_in_any_order():
    rng.bit_generator.state = np.random.PCG64(0).state


def pause(floor, shortest, longest):
    return np.float32(FLOORS[floor](int(RATE * rng.uniform(shortest, longest))))


def with_int8(result):
    nervpy.quantize(result["model"], "int8.safetensors")
    return nervpy.load(result["model"]), nervpy.load("int8.safetensors")


def live(model, pieces):
    stream = model.stream()
    for piece in pieces:
        stream.push_audio(piece)
    stream.finish()
    return stream.result()


def spoken(floor, shortest, longest, first_seconds):
    yield pause(floor, first_seconds, first_seconds)
    for index in np.random.default_rng(1).permutation(len(TAKES)):
        yield from (TAKES[index][0], pause(floor, shortest, longest))


@pytest.mark.slow
def test_a_classifier_hears_unseen_voices_whatever_surrounds_them():
    result = nervpy.train("digits", set={"hidden": 48, "gconf.epochs": 20, "gconf.lrate": 0.012})
    assert result["test"]["accuracy"] >= 0.93 and result["test"]["in_scenes"]["accuracy"] >= 0.93
    # Rounding decides which doubtful takes a model gets right. Over a hundred, that alone can open a gap of 0.03.
    unseen = takes(lambda take: take < 5 or take >= 45)
    for model in with_int8(result):
        right = [
            model.predict(np.concatenate([pause(floor, 0.1, 3), samples, pause(floor, 0.1, 3)]))["label"] == label
            for (samples, label), floor in itertools.product(unseen, FLOORS)
        ]
        assert np.mean(right) >= np.mean([model.predict(x)["label"] == label for x, label in unseen]) - 0.02
        for floor, (samples, label) in zip(FLOORS, TAKES[::20]):
            assert live(model, [pause(floor, 60, 60), samples, pause(floor, 60, 60)])["label"] == label


@pytest.mark.slow
def test_a_transcript_is_the_same_after_any_pause():
    changes = {"hidden": 64, "gconf.epochs": 20, "gconf.lrate": 0.01, "gconf.batch_size": 16}
    changes |= {"data.join": {"words": [1, 4], "train": 1200, "valid": 30, "test": 30}}
    words = [TAKES[index][1] for index in np.random.default_rng(1).permutation(len(TAKES))]
    for model, floor in zip(with_int8(nervpy.train("digit-strings", set=changes)), ("zeros", "hiss")):
        fluent, halting = (
            error_rate([(words, live(model, pieces)["text"].split())])
            for pieces in (spoken("zeros", 0.05, 0.1, 0), spoken(floor, 0.1, 4, 120))
        )
        assert fluent < 0.2 and halting <= fluent + 0.05


@pytest.mark.slow
def test_a_spotter_finds_as_much_among_zeros_as_in_hiss():
    model = nervpy.load(nervpy.train("kws", set={"hidden": 32, "gconf.epochs": 10})["model"])
    keywords = [word for index in np.random.default_rng(1).permutation(len(TAKES)) if (word := TAKES[index][1]) in "37"]
    for floor in ("zeros", "hiss"):
        found = [event["keyword"] for event in live(model, spoken(floor, 1, 2, 10))["events"]]
        assert error_rate([(keywords, found)]) <= 0.15


def test_a_run_of_an_earlier_bundled_recipe_keeps_its_results_and_resumes():
    Path("run").mkdir()
    shutil.copy(FIXTURES / "runs/format-1-digits.safetensors", "run/latest.safetensors")
    model = nervpy.load("run/latest.safetensors")
    close(nervpy.eval(model)["loss"], 2.191737)
    assert model.predict(DIGITS / "7/7_voice00_0.flac")["probability"] == pytest.approx(0.1142, abs=1e-4)
    result = nervpy.train("digits", out="run", set={"hidden": 4, "gconf.epochs": 3}, resume=True)
    assert result["epochs"] == 3 and nervpy.load("run").inputs["feats"].table() == model.inputs["feats"].table()
    with pytest.raises(nervpy.NervpyError, match="size was 4 and is 5"):
        nervpy.train("digits", out="run", set={"hidden": 5, "gconf.epochs": 3}, resume=True)
