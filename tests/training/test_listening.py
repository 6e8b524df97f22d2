"""The tasks that train on long scenes, from `new` or a bundled recipe to a result on audio that they have not heard."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import ROOT, weights

import nervpy
from nervpy.tasks.reading.metrics import si_sdr
from nervpy.tasks.wake import threshold_for
from nervpy.training.trainer import Trainer

DIGITS, RATE = ROOT / "recipes/synthetic-digits", 8000


def in_a_row(words):
    """Each begins at an odd second."""
    audio = 0.002 * np.random.default_rng(0).standard_normal((2 * len(words) + 1) * RATE).astype(np.float32)
    for k, word in enumerate(words):
        take = soundfile.read(DIGITS / word / f"{word}_voice01_10.flac", dtype="float32")[0]
        audio[(2 * k + 1) * RATE :][: len(take)] += 0.3 * take
    return audio


@pytest.mark.slow
def test_a_voice_detector_gives_segments_frames_and_scores_on_labelled_audio():
    result = nervpy.train("vad", set={"gconf.epochs": 10})
    assert result["test"]["auc"] > 0.95
    soundfile.write("a.wav", in_a_row("3170"), RATE)
    for model in (result["model"], nervpy.quantize(result["model"], "int8.safetensors")["model"]):
        segments = nervpy.load(model).predict("a.wav")["segments"]
        assert [segment["start"] for segment in segments] == pytest.approx([1, 3, 5, 7], abs=0.2)
    Path("a.txt").write_text("".join(f"{k['start'] + 0.03}\t{k['end'] - 0.03}\tspeech\n" for k in segments))
    scores = nervpy.eval(result["model"], data="a.wav")
    assert scores["auc"] > 0.99 and scores["missed_frames"] < 0.1 and scores["false_alarm_frames"] < 0.02


@pytest.mark.slow
def test_a_wake_word_fires_on_its_word_alone_and_admits_how_little_it_has_heard(capsys):
    result = nervpy.train("wake")
    assert "too little held-out audio" in capsys.readouterr().err
    events = nervpy.load(result["model"]).predict(in_a_row("37167"))["events"]
    assert [(event["keyword"], int(event["seconds"] + 1) // 2) for event in events] == [("7", 2), ("7", 5)]


@pytest.mark.slow
def test_a_denoiser_takes_noise_away_up_to_its_limit_and_leaves_clean_speech():
    path = nervpy.train("denoise", set={"hidden": 48, "gconf.epochs": 8, "gconf.lrate": 0.008})["model"]
    clean, model = in_a_row("31"), nervpy.load(path)
    noise = 0.02 * np.random.default_rng(1).standard_normal(len(clean)).astype(np.float32)
    assert si_sdr(model.predict(clean + noise)["audio"], clean) > si_sdr(clean + noise, clean) + 5
    assert si_sdr(model.predict(clean)["audio"], clean) > 14
    left = nervpy.load(path, set={"model.attenuation_db": 6}).predict(noise)["audio"]
    assert 0.5 < left.std() / noise.std() < 0.6


def test_a_run_resumes_exactly_within_an_epoch_with_its_mined_places_and_its_state(monkeypatch):
    changes = {"minutes": 1, "gconf.epochs": 2, "gconf.batch_size": 2, "layers.body": "conv1d(4, stride=2) >> gru(4)"}
    nervpy.train("wake", out="whole", set=changes)
    attend = Trainer._attend

    def interrupted(self, is_saved=False):
        attend(self, is_saved)
        if (self.state.progress.epoch, self.state.batch) == (1, 2):
            assert len(self.datasets["train"].mined) and self.learner.network.carried_state()
            self._save()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_attend", interrupted)
        nervpy.train("wake", out="broken", set=changes)
    nervpy.train("wake", out="broken", set=changes, resume=True)
    assert np.array_equal(weights("whole/latest.safetensors"), weights("broken/latest.safetensors"))


def test_the_threshold_is_for_the_stated_rate_and_a_model_that_has_learnt_nothing_is_told():
    def scores(*points, hours=2):
        keys = ("threshold", "misses", "false_alarms_per_hour")
        curve = [dict(zip(keys, point), false_alarms=round(hours * point[2])) for point in points]
        return {"curve": curve, "hours": hours, "keywords": 100}

    assert threshold_for(0.5, scores((0.1, 0, 9), (0.3, 1, 0), (0.5, 2, 0.6), (0.7, 3, 0.4), (0.9, 9, 0))) == 0.7
    # They fall fast, so one stray alarm at 0.8 decides nothing, and nor does the luck of having none from 0.5 on.
    for counts in ((60, 20, 5, 2, 1, 1, 1, 1, 0), (60, 20, 9, 3, 0, 0, 0, 0, 0)):
        points = [(k / 10, k, count) for k, count in enumerate(counts, 1)]
        assert threshold_for(0.5, scores(*points, hours=1)) == pytest.approx(0.7, abs=0.11)
    few_minutes = [(threshold, misses, 10 * count) for threshold, misses, count in points]
    assert threshold_for(0.5, scores(*few_minutes, hours=0.1)) == threshold_for(0.5, scores(*points, hours=1))
    with pytest.warns(nervpy.NervpyWarning, match="has not learnt the word"):
        threshold_for(0.5, scores((0.1, 20, 90), (0.5, 98, 0)))


def test_new_is_not_misled_by_a_folder_or_a_recipe_that_is_named_like_the_task():
    Path("vad").mkdir()
    Path("vad.toml").write_text("not a recipe")
    assert "[data.long_scenes]" in nervpy.new("mine", data=DIGITS / "3", task="vad").read_text()
