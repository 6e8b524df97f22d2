"""`eval --errors`: its rows add up to the score, stay text in a spreadsheet, and go back into training."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from helpers import ENHANCE_ON_CLIPS, KWS_ON_CLIPS, RATE, ROOT, tone
from hypothesis import given
from hypothesis import strategies as st

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.cumat import Device
from nervpy.data.cells import as_cell, from_cell
from nervpy.data.timed_labels import Timed
from nervpy.data.utterance import Placed, Utterance
from nervpy.recipe.recipe import Recipe
from nervpy.tasks.reading.long_audio import unmatched
from nervpy.tasks.reading.mistakes import BACKGROUND, Mistake, wrong_runs
from nervpy.training.experiment import Experiment

DIGITS = ROOT / "recipes/synthetic-digits"
BRIEF = {"gconf.epochs": 1, "hidden": 16}
FRAMES = """
gconf = { epochs = 1 }
data = { format = "arrays" }
inputs = { x = { source = "array" }, y = { source = "%s" } }
layers = { main = "affine(2)" }
model = { train = "(x >> main, y) >> %s()", decode = "x >> main" }
"""


def listed(model, **options):
    scores = nervpy.eval(model, errors="errors.csv", overwrite=True, **options)
    with Path("errors.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == scores["mistakes"] > 0 and list(rows[0])[:4] == ["key", "time", "reference", "result"]
    return scores, rows


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def examples(recipe, **changes):
    experiment = Experiment(Recipe.load(recipe, {"data.examples": "errors.csv"} | changes), Device())
    assert not experiment.open_split("train").problems
    return [each for each in experiment.splits["train"] if each.key.startswith("errors.csv")]


def long_recording(words):
    """Each begins at an odd second, and has a label."""
    audio, lines = 0.002 * np.random.default_rng(0).standard_normal((2 * len(words) + 1) * RATE), []
    for k, word in enumerate(words):
        take = soundfile.read(DIGITS / word / f"{word}_voice01_10.flac")[0]
        audio[(2 * k + 1) * RATE :][: len(take)] += 0.3 * take
        lines.append((2 * k + 1, 2 * k + 1 + len(take) / RATE, word))
    soundfile.write("long.wav", audio, RATE)
    return lines


def test_wrong_labels_stay_text_and_train_the_next_model(tones):
    Path("tones/low").rename("tones/=1+1")
    Path("tones/mid").rename("tones/007")
    nervpy.train(tones, out="run")
    for wrong, right in (("=1+1", "007"), ("007", "high")):
        Path("field", wrong).mkdir(parents=True)
        soundfile.write(f"field/{wrong}/c_9.wav", soundfile.read(f"tones/{right}/a_2.wav")[0][9:], RATE)
    shutil.copytree("tones/high", "field/high")
    scores, rows = listed("run", data="field")
    assert len(rows) == scores["errors"] == 2 and np.diff(column(rows, "confidence")) <= 0
    assert {(row["reference"], row["result"]) for row in rows} == {("'=1+1", "'007"), ("'007", "high")}
    assert sorted(each.fields["label"] for each in examples(tones)) == ["007", "=1+1"]
    assert nervpy.check(tones, set={"data.examples": "err*.csv"})["class_counts"] == {"007": 9, "=1+1": 9, "high": 8}
    Path("errors.csv").write_text(f"key,time,reference,result,audio,label\na,,high,low,{rows[0]['audio']},\n")
    assert not examples(tones)
    Path("own.csv").write_text(f"key,reference,result,audio,label\nmine,1,2,{rows[0]['audio']},high\n")
    assert [each["file"] for each in nervpy.predict("run", "own.csv")] == ["mine"]
    with pytest.raises(NervpyError, match="is one of the input files"):
        nervpy.eval("run", errors="errors.csv", overwrite=True, set={"data.valid": {"path": "errors.csv"}})
    refused = CliRunner().invoke(main, ["eval", "run", "--errors", "errors.csv"])
    assert refused.exit_code == 2 and "--overwrite" in refused.stderr
    assert "with 0 row(s)" in CliRunner().invoke(main, ["eval", "run", "--errors", "none.csv"]).stdout


def test_examples_and_noises_do_not_choose_the_sample_rate(tones):
    Path("more/low").mkdir(parents=True)
    for take in range(60):
        soundfile.write(f"more/low/c_{take}.wav", tone(300, rate=16_000, seed=take), 16_000)
    assert nervpy.show(tones, set={"data.examples": "more"})["sample_rate"] == RATE
    assert nervpy.show("denoise", set={"root": "tones", "data.noise": {"more": "more"}})["sample_rate"] == RATE


def test_the_errors_of_a_held_out_set_are_refused_as_examples(tones):
    nervpy.train(tones, out="run", set={"gconf.epochs": 1, "gconf.lrate": 1e-9})
    listed("run")
    with pytest.raises(NervpyError, match=r"errors.csv: has recordings of the test set .*data="):
        examples(tones)
    assert examples(tones, **{"data.test": False})


@pytest.mark.slow
def test_transcripts_are_aligned():
    sizes = {f"data.join.{split}": 12 for split in ("train", "valid", "test")}
    scores, rows = listed(nervpy.train("digit-strings", set=BRIEF | sizes)["model"])
    assert len(rows) == scores["wrong_utterances"] and column(rows, "errors").sum() == scores["errors"]
    for row in rows:
        assert len(row["reference"].split()) == len(row["result"].split())
        assert row["reference"].count("[") == int(row["errors"])
    assert (np.diff(column(rows, "errors")) <= 0).all()


@pytest.mark.parametrize("recipe", ["wake", "kws", KWS_ON_CLIPS])
@pytest.mark.slow
def test_misses_and_false_alarms_have_their_times(recipe):
    changes = BRIEF | ({} if recipe is KWS_ON_CLIPS else {"minutes": 5})
    model = nervpy.train(recipe, set=changes | {"model.threshold": 0.3})["model"]
    scores, rows = listed(model)
    assert len(rows) == scores["errors"] and sum(not row["result"] for row in rows) == scores["misses"]
    assert all(Path(row["audio"]).is_file() for row in rows if not row["result"])
    Path("long.txt").write_text("".join(f"{a}\t{b}\t{word}\n" for a, b, word in long_recording("1727")))
    _, rows = listed(model, data="long.wav", set={"model.threshold": 1})
    assert sorted(column(rows, "time")) == [3, 7] and set(column(rows, "start")) == {2.7, 6.7}
    assert [each.fields.get("keyword") or each.fields["label"] for each in examples(recipe, **changes)[:2]] == ["7"] * 2
    if recipe == "wake":
        Path("bare").mkdir()
        soundfile.write("bare/talk.wav", tone(300, 13), RATE)
        for data in ("bare", "bare/talk.wav"):
            with pytest.raises(NervpyError, match=r"talk\..*long audio needs NAME.txt"):
                nervpy.eval(model, data=data)
    scores, rows = listed(model, data="long.wav", set={"model.threshold": 1e-9})
    assert scores["false_alarms"] >= 1 and next(row["label"] for row in rows if row["result"]) == "unknown"
    examples(recipe, **changes)


@pytest.mark.slow
def test_wrong_stretches_of_a_voice_detector():
    model = nervpy.train("vad", set=BRIEF | {"minutes": 5})["model"]
    scores, rows = listed(model)
    assert column(rows, "errors").sum() == scores["errors"] and (np.diff(column(rows, "errors")) <= 0).all()
    Path("long.txt").write_text("".join(f"{start}\t{end}\n" for start, end, _ in long_recording("12")))
    scores, rows = listed(model, data="long.wav", set={"model.threshold": 1})
    assert sorted(column(rows, "time")) == pytest.approx([1, 3], abs=0.02) and scores["missed_frames"] == 1
    assert [each.fields["timed"][0].label for each in examples("vad")] == ["speech"] * 2


@pytest.mark.parametrize("recipe", ["denoise", ENHANCE_ON_CLIPS])
@pytest.mark.slow
def test_the_worst_enhanced_come_first(recipe):
    scores, rows = listed(nervpy.train(recipe, set=BRIEF | ({"minutes": 2} if recipe == "denoise" else {}))["model"])
    after, before = column(rows, "result"), column(rows, "reference")
    assert len(rows) == scores["enhanced"] and (np.diff(after) >= 0).all()
    assert (after.mean(), (after - before).mean()) == pytest.approx((scores["si_sdr"], scores["si_sdr_gain"]), abs=1e-3)


def test_each_wrong_character_of_a_language_model():
    Path("text.txt").write_text("the cat sat on the mat\n" * 200)
    scores, rows = listed(nervpy.train("charlm", set=BRIEF | {"root": "text.txt"})["model"], split="valid")
    assert len(rows) == scores["errors"]
    assert all(row["reference"][:-2] == row["result"][:-2] != row["reference"] != row["result"] for row in rows)


def test_wrong_frames_and_regression():
    x = np.random.default_rng(0).standard_normal((40, 9, 2))
    Path("labels.toml").write_text(FRAMES % ("label", "softmax_ce"))
    scores, rows = listed(nervpy.train("labels", data=(data := {"x": x, "y": x[:, :, 0] > 0}))["model"], data=data)
    assert column(rows, "errors").sum() == scores["errors"] > len(rows)
    Path("values.toml").write_text(FRAMES % ("array", "mse"))
    model = nervpy.load(nervpy.train("values", data=(data := {"x": x, "y": x}))["model"])
    _, rows = listed(model, data=data)
    worst = max(np.sqrt(np.mean((model.run(each) - each) ** 2)) for each in x)
    assert len(rows) == 40 and float(rows[0]["result"]) == pytest.approx(worst, abs=1e-3)


@pytest.mark.parametrize("text", ["=A1", "+1", "-x", "@x", "\t=1", "007", "1-2", "3/4", "1e5", "TRUE", "May 5", "'=1"])
def test_what_a_spreadsheet_would_change_is_marked(text):
    assert as_cell(text) == f"'{text}"


@given(st.text("'=-07 aem\n", max_size=5))
def test_a_cell_reads_back_as_it_was(text):
    assert from_cell(as_cell(text)) == text
    assert [as_cell(plain) for plain in ("7", "may", "'tis", "7_theo_0.wav")] == ["7", "may", "'tis", "7_theo_0.wav"]


def test_runs_events_and_their_places():
    assert list(wrong_runs(np.array([0, 1, 1, 1, 2, 0]), np.array([0, 0, 0, 1, 1]))) == [(1, 2, 1, 0), (4, 1, 2, 1)]
    words = [Timed(1, 2, "a"), Timed(5, 6, "a"), Timed(9, 10, "b")]
    events = [{"keyword": "a", "seconds": time} for time in (5.5, 6, 9.5)]
    assert unmatched(events, words) == (words[::2], events[1:])
    placed, mistake = (
        [Placed(10, 12, said := Utterance("said"), 3)],
        Mistake(BACKGROUND, "", "", (), 11, part=(9, 11.5)),
    )
    assert mistake.traced_to(placed) == mistake._replace(utterance=said, time=4, part=(3, 4.5))
    assert mistake._replace(time=13).traced_to(placed).utterance is BACKGROUND
