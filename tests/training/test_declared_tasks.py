import numpy as np
import pytest
from exported import in_tflite, micro_call, notes_of
from helpers import ENHANCE_ON_CLIPS, close, tone

import nervpy
from nervpy import NervpyError
from nervpy.core import tensor_file

SMALL = {"hidden": 8, "gconf.epochs": 1}


@pytest.mark.parametrize("task", ["denoise", False])
def test_a_mask_stays_a_mask_whatever_follows_it_in_training(tones, task):
    recipe = nervpy.new("mine", ENHANCE_ON_CLIPS, data="tones")
    if task:
        recipe.write_text(recipe.read_text().replace("[model]", f'[model]\ntask = "{task}"'))
    train = "((feats >> mask, noisy) >> multiply() >> relu(), clean) >> mse()"
    model = nervpy.load(path := nervpy.train(recipe, set=SMALL | {"model.train": train})["model"])
    model.params["affine2_ltp"].trans[:], model.params["affine2_bp"].trans[:] = 0, 20  # it lets everything through
    close(model.predict(tone(900))["audio"], tone(900))
    assert tensor_file.read(path)[1]["model"]["task"] == "denoise"


@pytest.mark.parametrize(
    ("task", "message"),
    [("transcribe", "transcribe needs a transcript"), ("wake", "data.keywords"), ("clasify", "did you mean")],
)
def test_a_task_that_does_not_suit_is_refused_before_training(tones, task, message):
    with pytest.raises(NervpyError, match=message):
        nervpy.check(tones, set={"model.task": task})


def test_a_spotter_exports_with_its_detector_and_runs_in_tflite_micro(tones):
    recipe = nervpy.new("mine", data="tones", task="wake")
    nervpy.quantize(
        nervpy.train(recipe, set=SMALL | {"model.threshold": 0.7, "minutes": 1})["model"], "int8.safetensors"
    )
    model = nervpy.load("int8.safetensors")
    assert nervpy.export(model, "a.tflite")["runs_in_micro"]
    notes = notes_of("a.tflite")
    assert (notes["task"], notes["frames_a_call"], notes["count"]) == ("wake", 2, None)
    assert notes["detector"].items() >= {"threshold": 0.7, "smoothing_ms": 200, "frame_seconds": 0.04}.items()
    x = model.features(np.concatenate([tone(300, 0.6), tone(2400, 0.6)]))
    close(in_tflite("a.tflite", x, micro_call, output=1), model.run(x), 0.02)
