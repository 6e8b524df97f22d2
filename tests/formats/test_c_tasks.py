"""Each bundled recipe in C, from samples to the task's answer."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ENHANCE_ON_CLIPS, ROOT
from in_c import on, targets_for

import nervpy
from nervpy.formats.c import checking, running
from nervpy.formats.c.models import printed, printed_features
from nervpy.formats.c.self_test import self_test
from nervpy.formats.importing import untrained
from nervpy.recipe.recipe import Recipe

DIGITS = ROOT / "recipes/synthetic-digits"
SMALL = {"hidden": 20, "root": "words"}
RECIPES = [
    ("digits", {}),
    ("words", {}),
    ("fsdd", {}),
    ("kws", {"minutes": 1, "model.threshold": 0.25, "model.refractory_ms": 200}),
    ("digit-strings", {}),
    (ENHANCE_ON_CLIPS, {}),
    ("enhance", {"minutes": 1} | {f"inputs.{name}.shift_ms": 10 for name in ("feats", "noisy", "clean")}),
    ("wake", {"minutes": 1, "model.threshold": 0.25}),
    ("vad", {"minutes": 1}),
    ("denoise", {"minutes": 1}),
    ("swb-dnn", {"depth": 2}),
    ("charlm", {"root": str(ROOT / "recipes/sums.txt")}),
]


def answers_in_python(model, frames):
    """What each of the task's calls should give after the last frame, or at every frame if it tells of events."""
    reading, events = model.task.reading(), []
    for frame in frames:
        before = reading.result()
        reading.push(frame[None])
        after = reading.result()
        if "events" in after:
            events.append(model.labels.index(after["events"][-1]["keyword"]) if after != before else -1)
    result = reading.result()
    return events or ([model.labels.index(result["label"]), result["probability"]] if "label" in result else result)


@pytest.mark.slow
@pytest.mark.parametrize("in_int8", [False, True])
@pytest.mark.parametrize("number", range(len(RECIPES)))
def test_recipes_agree_with_streams_also_in_silence_and_at_full_scale(number, in_int8, monkeypatch):
    for file in (file for file in DIGITS.glob("[1378]/*.flac") if re.search(r"_(0|1\d|45)\.", file.name)):
        Path("words", file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, Path("words", file.parent.name))
    name, changes = RECIPES[number]
    model = untrained(Recipe.load(name, SMALL | changes))
    if in_int8:
        model.save("float.safetensors")
        nervpy.quantize("float.safetensors", "int8.safetensors", target="c")
        model = nervpy.load("int8.safetensors")
    code = printed(model)
    utterances = checking.examples(model, code)
    if code.takes_samples:
        loud = np.random.default_rng(0).choice(np.int16([-32768, 32767]), (30, code.hop))
        utterances += [loud, 0 * loud]
    for target in targets_for(number + 2 * in_int8):
        options = on(target, monkeypatch)
        checking.largest_error(model, code, utterances, self_test=self_test(model, code), **options)
        rows = running.run(code, utterances[:1], **options).frames[0]
        answers, wanted = rows[:, code.outputs :], answers_in_python(model, rows[:, : code.outputs])
        if model.task.name == "wake":
            assert answers[:, 0].tolist() == wanted and max(wanted) > 0
        elif model.task.name == "transcribe":
            assert " ".join(model.labels[int(k)] for k in answers[:, 0] if k >= 0) == wanted["text"] != ""
        elif model.task.name == "classify":
            assert answers[-1].tolist() == pytest.approx(wanted, abs=1e-4)


def test_a_frame_comes_at_the_step_at_which_a_stream_gives_it(trained, monkeypatch):
    model = nervpy.load(trained / "run")
    code = printed_features(model)
    rows = checking.examples(model, code)[0]
    stream, counts = model.stream(), [0, 1, 2, 3, 4, 9]
    given = np.cumsum([0, *(len(stream.push_audio(row)) for row in rows[:9])])
    frames = running.run(code, [rows[:count] for count in counts], **on("gcc", monkeypatch)).frames
    assert list(map(len, frames)) == given[counts].tolist() and given[-1]
