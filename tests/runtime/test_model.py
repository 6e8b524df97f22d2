import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import FIXTURES, RATE, close, tone

import nervpy
from nervpy import NervpyError


@pytest.fixture
def model(trained):
    return nervpy.load(trained / "run")


def test_a_checkpoint_is_all_that_inference_needs(trained):
    soundfile.write("new.wav", tone(2450), RATE)
    model = nervpy.load(shutil.copy(trained / "run/best.safetensors", "moved.safetensors"))
    result = model.predict("new.wav")
    assert (result["file"], result["label"]) == ("new.wav", "high")
    assert model.predict(soundfile.read("new.wav", dtype="int16")[0])["probability"] == result["probability"]
    close(model.run(model.features("new.wav"))[0, model.labels.index("high")], result["probability"], 1e-4)


def test_an_utterance_gives_the_same_alone_and_beside_a_much_longer_one(model):
    short, long = (model.frontend.read(tone(900, seconds)) for seconds in (0.2, 2))
    close(model.outputs([long, short, long])[1], model.outputs([short])[0])


def test_threads_may_share_a_model(model):
    inputs = [model.features(tone(300 + 100 * k, 0.1 + 0.05 * k)) for k in range(16)]
    with ThreadPoolExecutor(4) as pool:
        close(list(pool.map(model.run, inputs)), [model.run(x) for x in inputs], 0)


def test_wrong_inputs_say_why(model):
    with pytest.raises(NervpyError, match="frames x 12"):
        model.run(np.zeros((5, 13)))
    with pytest.raises(NervpyError, match="whole number of hertz"):
        model.predict(tone(300), sample_rate=0)
    with pytest.raises(NervpyError, match="one window"):
        model.predict(tone(300)[:10])


def test_eval_follows_moved_data_but_refuses_another_model(trained):
    shutil.copytree(trained / "tones", "elsewhere")
    assert nervpy.eval(trained / "run", set={"root": "elsewhere"}) == nervpy.eval(trained / "run")
    assert nervpy.eval(trained / "run", data="elsewhere")["utterances"] == 36
    with pytest.raises(NervpyError, match="cannot change a trained model"):
        nervpy.eval(trained / "run", set={"hidden": 3})


def test_confusions_are_counted(trained):
    shutil.copytree(trained / "tones/low", "swapped/mid")
    result = nervpy.eval(trained / "run", data="swapped")
    assert result["accuracy"] == 0 and result["confusions"] == [{"label": "mid", "predicted": "low", "count": 12}]


def test_predict_takes_folders_and_keeps_like_names_apart(trained):
    results = nervpy.predict(trained / "run", trained / "tones", out="out")
    assert len(results) == 36 and all(Path(result["file"]).parent.name == result["label"] for result in results)
    assert np.load("out/high/a_0.npy").argmax() == 0 and np.load("out/low/a_0.npy").argmax() == 1


@pytest.mark.parametrize("file", sorted((FIXTURES / "checkpoints").glob("*.safetensors")), ids=lambda file: file.stem)
def test_every_format_version_still_opens(file):
    model, recorded = nervpy.load(file), np.load(file.with_suffix(".npz"))
    # In int8 a rounding in the features could move an integer. A `qcell` opens as a float cell.
    frames, tolerance = (
        (recorded["frames"], 0.02) if "frames" in recorded else (model.features(recorded["samples"]), 1e-5)
    )
    close(model.run(frames), recorded["output"], tolerance if "qcell" in str(file.read_bytes()) else 1e-5)
    model.save("again.safetensors")
    close(nervpy.load("again.safetensors").run(frames), model.run(frames), 0)
