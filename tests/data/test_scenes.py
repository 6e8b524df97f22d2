import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE, close

import nervpy
from nervpy.cumat import Device
from nervpy.data import batching
from nervpy.data.scenes.floors import make_floors
from nervpy.data.scenes.labels import Timing, follow_takes
from nervpy.recipe.recipe import Recipe
from nervpy.training.experiment import Experiment

SILENT = {"pauses": 1, "pause_ms": [100, 400], "silence": 1, "background": 0, "chain": 0}
TRANSCRIBING = {"layers.main": "affine(label.classes)", "model.train": "(feats >> main, label) >> ctc()"}


def opened(recipe, scenes, **changes):
    return Experiment(Recipe.load(recipe, {"data.scenes": scenes} | changes), Device()).open_split("train")


def everything(data, **options):
    return data.scenes(range(len(data)), **options)


def test_each_recording_stands_whole_between_its_pauses(tones):
    data = opened(tones, SILENT)
    view = data.in_scenes(0, 0)
    for utterance, frames, (audio, _, ((start, end),), *_) in zip(data.utterances, view.frames, everything(view)):
        assert np.array_equal(audio[start:end], soundfile.read(utterance.audio.path, dtype="float32")[0])
        assert not audio[:start].any() and not audio[end:].any()
        assert 800 <= start <= 3200 and 800 <= len(audio) - end <= 3200 and frames == 1 + (len(audio) - 200) // 80


@pytest.mark.parametrize("kind", ["floor", "background"])
def test_floors_lie_at_the_stated_ratio_and_never_in_the_clean_signal(tones, kind):
    scenes = SILENT | {"pause_ms": [4000, 4000], "silence": 0, "background": int(kind == "background")}
    view = opened(tones, scenes | {"floor_snr": [20, 20], "background_snr": [20, 20]}).in_scenes()
    for audio, clean, ((start, end),), *_ in everything(view, with_clean=True):
        assert 20 * np.log10(clean[start:end].std() / audio[:start].std()) == pytest.approx(20, abs=2.5)
        assert not clean[:start].any() and np.array_equal(audio[start:end], clean[start:end]) == (kind == "floor")


def test_floors_run_from_rumble_to_hiss_and_some_hum():
    power = np.abs(np.fft.rfft(make_floors(RATE, np.random.default_rng(0)))) ** 2
    shares = power / power.sum(1, keepdims=True)
    below_200_hz = shares[:, : shares.shape[1] // 20].sum(1)
    assert below_200_hz.min() < 0.1 and below_200_hz.max() > 0.99 and (shares.max(1) > 0.5).sum() >= 3


def test_a_scene_depends_on_its_keys_and_not_on_its_batch(tones):
    data = opened(tones, {}, **{"augment.speed": [0.9, 1.1], "data.mix": {"colors": ["hum"]}})
    together = data.in_scenes(0, 0).scenes([5, 2, 9], [(1,), (2,), (3,)])
    assert np.array_equal(together[1].audio, data.in_scenes(0, 0).scenes([2], [(2,)])[0].audio)
    assert not np.array_equal(data.in_scenes(0, 0).frames, data.in_scenes(0, 1).frames)
    assert np.array_equal(data.in_scenes().frames, data.in_scenes().frames)


def test_batches_keep_within_their_rows_however_long_the_pauses(tones):
    settings = batching.BatchSettings(batch_frames=500)
    batches = list(batching.plan_epoch(opened(tones, {"pause_ms": [100, 2000]}), settings, 0).batches())
    assert sum(batch.streams for batch in batches) == 24
    assert 300 < max(batch.inputs["feats"].values[..., 0].size for batch in batches) <= 500


@pytest.mark.parametrize(("units", "between"), [("words", []), ("characters", [" "])])
def test_chained_utterances_bring_their_transcripts(tones, units, between):
    for file in Path("tones").glob("*/*.wav"):
        file.with_suffix(".txt").write_text(f"{file.parent.name} tone")
    label = {"inputs.label": {"source": "transcript", "units": units}}
    view = opened(tones, SILENT | {"chain": 1}, **label, **TRANSCRIBING).in_scenes()
    each = view.inputs["label"]
    for index, scene in enumerate(everything(view)):
        first, second = (list(each.symbols(view.utterances[k])) for k in view.members(index))
        assert [each.classes[int(k)] for k in view.item("label", index)[:, 0]] == first + between + second
        assert len(scene.spans) == 2


def test_pauses_fall_between_the_words_of_a_string(tones):
    joining = {"data.join": {"words": [3, 3], "gap_ms": [10, 10], "train": 5}, "inputs.label.source": "transcript"}
    for _, _, spans, *_ in everything(opened(tones, SILENT, **joining, **TRANSCRIBING).in_scenes()):
        assert len(spans) == 3 and (spans[1:, 0] - spans[:-1, 1] >= 880).all()


def test_frame_labels_follow_their_takes():
    timing = Timing(np.array([[20, 50], [90, 110]]), 13, 10, 5)
    items = [np.array([[1], [2], [3]]), np.array([[4], [5]])]
    assert follow_takes(items, timing, np.array([0]))[:, 0].tolist() == [0, 0, 1, 2, 3, 0, 0, 0, 0, 4, 5, 0, 0]
    assert follow_takes(items, timing)[:, 0].tolist() == [1, 1, 1, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5]


def test_the_frames_of_a_pause_have_their_own_class(tones):
    changes = {"inputs.label.pause": "-", "inputs.feats.floor_db": -80, "layers.main": "affine(label.classes)"}
    view = opened(tones, SILENT, **changes).in_scenes()
    is_pause = view.item("label", 0)[:, 0] == view.inputs["label"].classes.index("-")
    is_silent = view.item("feats", 0)[:, -1] < 0
    assert is_silent.sum() > 15 and 0 <= (is_pause != is_silent).sum() <= 4


def test_a_pause_cannot_take_the_name_of_a_label(tones):
    with pytest.raises(nervpy.NervpyError, match="'low', which is also a label"):
        opened(tones, SILENT, **{"inputs.label.pause": "low", "layers.main": "affine(label.classes)"})


def test_recorded_pairs_are_scored_as_they_are(tones):
    for file in Path(shutil.copytree("tones", "noisy")).glob("*/*.wav"):
        samples = soundfile.read(file)[0]
        soundfile.write(file, samples + 0.01 * np.random.default_rng(0).standard_normal(len(samples)), RATE)
    changes = {"root": "noisy", "data.clean": "tones", "data.name": "{speaker}_{take:d}", "hidden": 4}
    changes |= {"data.test": "take == 0", "data.valid": "take == 1", "gconf.epochs": 1}
    scores = nervpy.eval(nervpy.train("enhance", set=changes)["model"])
    close(scores["si_sdr"] - scores["si_sdr_gain"], 26.5, 0.05)


def test_a_run_in_scenes_resumes_to_the_same_weights(tones):
    changes = {"data.scenes": {"pause_ms": [30, 300]}, "gconf.schedule": "constant"}
    whole = nervpy.train(tones, out="whole", set=changes | {"gconf.epochs": 3})
    nervpy.train(tones, out="parts", set=changes | {"gconf.epochs": 1})
    assert nervpy.train(tones, out="parts", set=changes | {"gconf.epochs": 3}, resume=True)["test"] == whole["test"]
    with pytest.raises(nervpy.NervpyError, match=r"data\.scenes\.pauses"):
        nervpy.train(tones, out="parts", set=changes | {"data.scenes.pauses": 1}, resume=True)
