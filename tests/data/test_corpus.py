import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE, tone

import nervpy
from nervpy import NervpyError
from nervpy.cumat import Device
from nervpy.data import cache
from nervpy.data.audio import AudioFormat
from nervpy.data.clips import Clips
from nervpy.data.mel import MelAnalyzer
from nervpy.data.utterance import SPLITS
from nervpy.recipe.recipe import Recipe
from nervpy.training.experiment import Experiment


def keys(recipe, **changes):
    splits = Experiment(Recipe.load(recipe, {f"data.{k}": v for k, v in changes.items()}), Device()).splits
    return {name: {utterance.key for utterance in utterances} for name, utterances in splits.items()}


def test_splits_by_rule_speaker_and_share(tones):
    assert {key[-5] for key in keys(tones)["train"]} == set("2345")
    splits = keys(tones, test={"speakers": ["b"]}, valid=0.01)
    assert all("/b_" in key for key in splits["test"]) and [len(each) for each in splits.values()] == [15, 3, 18]
    assert (
        len({key.split("/")[1][0] for key in keys(tones, test={"fraction": 0.1, "by": "speaker"}, valid=0.1)["test"]})
        == 1
    )


def test_more_files_never_move_a_training_file_into_a_share(tones):
    before = keys(tones, test=0.2, valid=0.2)
    for take in range(6, 40):
        shutil.copy("tones/low/a_0.wav", f"tones/low/a_{take}.wav")
    assert before["train"] <= keys(tones, test=0.2, valid=0.2)["train"]


@pytest.mark.parametrize("text", ["low/a_3.wav\nmid/b_4.wav\n", "\ufeff.\\low\\a_3.WAV \r\n\r\n# two\r\nmid/b_4"])
def test_a_list_as_people_save_it(tones, text):
    Path("test.txt").write_bytes(text.encode())
    assert keys(tones, test={"list": "test.txt"})["test"] == {"low/a_3.wav", "mid/b_4.wav"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test": "take > 99"}, "the test set is empty"),
        ({"valid": "take > 0"}, "the train set is empty"),
        ({"valid": False}, "the valid set is empty"),
        ({"test": "takes == 0"}, "did you mean 'take'"),
        ({"test": "take == '0'"}, "not both text or both numbers"),
        ({"test": "take"}, "a rule is a comparison"),
        ({"test": {"speakers": ["c"]}}, "unknown speaker 'c'"),
        ({"test": {"list": "test.txt"}}, "line 1: a_3 could be"),
        ({"name": "{speaker}-{take:d}.wav"}, "does not fit high/a_0.wav"),
        ({"path": "nowhere"}, "nowhere: no such file or folder"),
    ],
)
def test_bad_splits_say_why(tones, changes, message):
    Path("test.txt").write_text("a_3.wav")
    with pytest.raises(NervpyError, match=message):
        keys(tones, **changes)


def test_hidden_files_and_link_loops_are_passed_over(tones):
    before = keys(tones)
    Path("tones/_background_noise_").mkdir()
    for junk in ("_background_noise_/hiss.wav", "low/._a_0.wav", "low/notes.txt"):
        Path("tones", junk).write_text("junk")
    Path("tones/low/loop").symlink_to("..")
    assert keys(tones) == before


def test_check_lists_every_bad_file_with_its_cause(tones):
    Path("tones/high/a_2.wav").write_text("not audio")
    Path("tones/low/a_0.wav").write_bytes(Path("tones/low/a_0.wav").read_bytes()[:1000])
    soundfile.write("tones/mid/a_1.wav", tone(440)[:100], RATE)
    soundfile.write("tones/mid/a_2.wav", 9000 * tone(440), RATE, "FLOAT")
    soundfile.write("tones/mid/a_3.wav", [np.nan] * 999, RATE, "FLOAT")
    causes = {problem["key"]: problem["cause"] for problem in nervpy.check(tones)["problems"]}
    wanted = {
        "high/a_2": "cannot be read",
        "low/a_0": "cut off",
        "mid/a_1": "one window",
        "mid/a_2": "divide them by 32768",
        "mid/a_3": "NaN",
    }
    assert len(causes) == len(wanted)
    assert all(cause in causes[f"{key}.wav"] and key in causes[f"{key}.wav"] for key, cause in wanted.items())
    with pytest.raises(NervpyError, match="5 bad utterance"):
        nervpy.train(tones)
    assert not Path("runs").exists()


def test_the_cache_is_keyed_by_file_and_settings(tones, monkeypatch):
    analyzed, analyze = [], MelAnalyzer.__call__
    monkeypatch.setattr(
        MelAnalyzer, "__call__", lambda self, signals: analyzed.extend(signals) or analyze(self, signals)
    )

    def computed(**changes):
        analyzed.clear()
        nervpy.check(tones, set=changes)
        return len(analyzed)

    assert [computed(), computed(), computed(**{"inputs.feats.bins": 13})] == [36, 0, 36]
    os.utime("tones/low/a_0.wav", ns=(0, 0))
    assert [computed(), computed()] == [1, 0]


def test_features_that_do_not_fit_in_memory_come_from_disk(tones, monkeypatch):
    in_memory = nervpy.train(tones, set={"gconf.epochs": 1})
    monkeypatch.setattr(cache, "MEMORY_BYTES", 3000)
    assert nervpy.train(tones, set={"gconf.epochs": 1})["test"] == in_memory["test"]


def test_joined_strings_use_one_speaker_and_their_own_split():
    splits = Experiment(Recipe.load("digit-strings"), Device()).splits
    speakers = {name: {utterance.fields["speaker"] for utterance in each} for name, each in splits.items()}
    assert not speakers["test"] & (speakers["train"] | speakers["valid"])
    for utterance in splits["test"]:
        digits, voices, _ = zip(*(part.path.stem.split("_") for part in utterance.audio.parts))
        assert 3 <= len(digits) <= 7 and " ".join(digits) == utterance.fields["text"] and len(set(voices)) == 1


def test_the_test_set_comes_first(tones):
    splits = keys(tones, test={"speakers": ["b"]})
    assert len(splits["test"]) == 18 and len(splits["valid"]) == 3


def test_no_class_vanishes_in_silence(tones):
    shutil.copytree("tones/low", "tones/_unknown_")
    Path("tones/mid/a_7.m4a").write_bytes(b"ftyp" * 99)
    result = nervpy.check(tones)
    assert "_unknown_" in result["labels"] and "cannot be read as audio" in result["problems"][0]["cause"]
    for split in ("train", "test"):
        shutil.copytree("tones", f"both/{split}")
    with pytest.raises(NervpyError, match="splits, not classes"):
        nervpy.check(tones, data="both")


@pytest.mark.parametrize("files", [1, 20])
def test_mixed_noise_is_held_out_like_speech(files):
    Path("noise").mkdir()
    for k, samples in enumerate(np.split(np.arange(2000) / 2000, files)):
        soundfile.write(f"noise/{k}.wav", samples, RATE, "FLOAT")
    clips, rng = [Clips(Path("noise"), AudioFormat(RATE), split) for split in SPLITS], np.random.default_rng(0)
    heard = [{value for _ in range(200) for value in each.draw(rng).tolist()} for each in clips]
    assert list(map(len, heard)) == [1600, 200, 200] and len(set.union(*heard)) == 2000
