"""`nervpy new` asks rather than guesses, holds out speakers, and fits a recipe to a corpus."""

import json
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner
from corpora import write_table
from helpers import RATE, tone

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.recipe.recipe import Recipe
from nervpy.scoring.corpus import list_corpus

WORDS = ("no", "up", "yes")


def record(*names):
    soundfile.write("tone.wav", tone(300), RATE)
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("tone.wav", name)


def table(name, header, rows):
    """A manifest whose rows are all of one recording."""
    record()
    lines = [f"id,path,{header}", *(",".join([f"{name}{k}", "tone.wav", *row]) for k, row in enumerate(rows))]
    Path(name).write_text("\n".join(lines), encoding="utf-8")
    return name


def target(path, **options):
    *_, last = tomllib.loads(nervpy.new("r", data=path, overwrite=True, **options).read_text())["inputs"].values()
    return last.get("units", last["source"])


def sets_of(path, template=None):
    recipe = Recipe.load(nervpy.new("r", template, data=path))
    return list_corpus(recipe, recipe.make_inputs())


def field(utterances, name):
    return {utterance.fields[name] for utterance in utterances}


def spoken_by(form, speakers):
    rows = [(word, f"s{speaker}", take) for word in WORDS for speaker in range(speakers) for take in range(2)]
    if "/" in form:
        record(*(form.format(*row) for row in rows))
    elif form == "column":
        return table("m.csv", "label,speaker", [row[:2] for row in rows])
    elif form == "kaldi":
        record("c/a.wav")
        for name, column in {"wav.scp": ["c/a.wav"] * len(rows), **dict(zip(("text", "utt2spk"), zip(*rows)))}.items():
            write_table(f"c/{name}", dict(enumerate(column)))
    else:
        record("c/a.wav")
        parts = [{"id": str(row), "start": 0, "duration": 0.1, "text": row[0], "speaker": row[1]} for row in rows]
        recording = {"sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}
        cut = {"type": "MonoCut", "start": 0, "recording": recording, "supervisions": parts}
        Path("c/cuts.jsonl").write_text(json.dumps(cut))
    return "c"


@pytest.mark.parametrize(
    ("form", "speakers"),
    [
        ("column", 4),
        ("column", 200),
        ("kaldi", 6),
        ("lhotse", 25),
        ("c/{0}/{1}_nohash_{2}.wav", 6),
        ("c/{0}_{1}_{2}.wav", 12),
        ("c/{0}/{0}_{1}_{2}.wav", 12),
    ],
)
def test_known_speakers_are_held_out(form, speakers):
    sets = sets_of(spoken_by(form, speakers))
    assert sum(len(field(utterances, "speaker")) for utterances in sets.values()) == speakers
    assert all(field(utterances, "label") == set(WORDS) for utterances in sets.values())
    assert all(0.04 <= len(sets[split]) / (6 * speakers) <= 0.25 for split in ("valid", "test"))


def test_a_few_speakers_that_are_only_guessed_from_names_all_stay():
    assert len(field(sets_of(spoken_by("c/{0}_{1}_{2}.wav", 6))["train"], "speaker")) == 6


def test_two_speakers_give_one_to_the_test_set():
    sets = sets_of(spoken_by("column", 2))
    assert field(sets["valid"], "speaker") == field(sets["train"], "speaker") != field(sets["test"], "speaker")


@pytest.mark.parametrize("speakers", [10, 60])
def test_no_class_leaves_with_its_speakers(speakers):
    rows = [(word, f"s{k}") for k in range(speakers) for word in ("no", "yes", *[f"own{k}"] * 2 * (k % 4 > 0))]
    sets = sets_of(table("m.csv", "label,speaker", rows * 2))
    assert field(sets["train"], "label") == {word for word, _ in rows}
    assert field(sets["train"], "speaker").isdisjoint(field(sets["test"] + sets["valid"], "speaker"))


def test_speakers_who_are_the_classes_all_stay():
    sets = sets_of(table("m.csv", "label,speaker", [(f"s{k}",) * 2 for k in range(8)] * 10))
    assert len(field(sets["train"], "label")) == len(field(sets["test"], "label")) == 8


def test_a_corpus_keeps_its_test_set_and_validates_on_other_speakers():
    rows = [(word, f"s{k}", "test" if k < 2 else "train") for word in WORDS for k in range(8)]
    sets = sets_of(table("m.csv", "label,speaker,split", rows))
    assert field(sets["test"], "speaker") == {"s0", "s1"}
    assert Counter({split: len(field(each, "speaker")) for split, each in sets.items()}).total() == 8


@pytest.mark.parametrize(
    ("name", "last_line", "message"),
    [
        ("train.jsonl", '{"audio_filepath": "a.wav", "te', "train.jsonl, line 5: is cut off"),
        ("my_train.jsonl", '{"audio_filepath": "a.wav", "offset": "x"}', "my_train.jsonl, line 5: its start must be"),
        ("all.jsonl", "[", "all.jsonl, line 5: is cut off"),
        ("dev.jsonl", "[", "dev.jsonl, line 5: is cut off"),
        ("dev.jsonl", "", "holds dev.jsonl, test.jsonl, but no training set"),
        ("my_train.jsonl", None, "my_train.jsonl: is named as the training set"),
    ],
)
def test_a_faulty_set_is_not_passed_over(name, last_line, message):
    record(*(f"c/{k}.wav" for k in range(4)))
    rows = "".join(json.dumps({"audio_filepath": f"{k}.wav", "text": WORDS[k % 2]}) + "\n" for k in range(4))
    Path("c/test.jsonl").write_text(rows)
    Path("c", name).write_text("" if last_line is None else rows + last_line)
    with pytest.raises(NervpyError, match=message):
        nervpy.new("r", data="c")
    assert not Path("r.toml").exists()


def test_tables_about_something_else_are_passed_over():
    record(*(f"c/{word}/{k}.wav" for word in WORDS for k in range(2)))
    Path("c/training_args.json").write_text('{"epochs": 3}')
    Path("c/recordings_train.jsonl").write_text('{"sources": [{"type": "file", "source": "no/0.wav"}]}')
    assert target("c") == "label"


@pytest.mark.parametrize(
    ("audio", "text", "message"),
    [
        ("c/1{}/22/1-22-{}.wav", "c/11/10-22.trans.txt", r"not read \(.*10-22.trans.txt\)"),
        ("c/set{}/ada/an{}.wav", "etc/an4_train.transcription", r"not read \(.*an4_train.transcription\)"),
        ("c/p{}/take{}.wav", "txt/p0/take0.txt", r"not read \(.*take0.txt\)"),
        ("c/set{}/ada/an{}.wav", "README", "are set0, set1 the classes"),
        ("c/p{}/take{}.wav", "c/p1/take1.txt", "only 1 of its 4 recordings have a .txt"),
    ],
)
def test_folders_that_may_be_no_classes_are_asked_about(audio, text, message):
    record(*(audio.format(a, b) for a in range(2) for b in range(2)))
    Path(text).parent.mkdir(parents=True, exist_ok=True)
    Path(text).write_text("some words")
    with pytest.raises(NervpyError, match=f'{message}.*pass task="classify"'):
        nervpy.new("r", data="c")
    assert CliRunner().invoke(main, ["new", "r", "--data", "c", "--task", "classify"]).exit_code == 0
    assert len(nervpy.check("r.toml", set={"data.test": False})["labels"]) == 2


@pytest.mark.parametrize(
    "line", ["0.100000\t0.200000\tyes", "0,1\t0,2\t", "0\t1\tyes", "0.1 0.2 yes", "0 46797 She had"]
)
def test_timed_labels_are_no_transcripts(line):
    record(*(f"c/{k}.wav" for k in range(12)))
    for k in range(12):
        Path(f"c/{k}.txt").write_text("0 1 2")
    assert target("c") == "words"
    Path("c/3.txt").write_text(line)
    assert [each["key"] for each in nervpy.check("r.toml")["problems"]] == ["3.wav"]
    for task in (None, "transcribe"):
        with pytest.raises(NervpyError, match=r"3\.txt: holds timed labels"):
            target("c", task=task)


def test_transcripts_in_speakers_folders_are_transcribed():
    names = [f"c/{speaker}/{k}" for speaker in ("ada", "bo") for k in range(3)]
    record(*(f"{name}.wav" for name in names))
    for k, name in enumerate(names):
        Path(f"{name}.txt").write_text(f"{WORDS[k % 3]} up")
    assert target("c") == "words"


@pytest.mark.parametrize(
    ("texts", "wanted"),
    [
        ([f"今天天气很{chr(0x597D + k)}" for k in range(150)], "characters"),
        ([f"今天天气很{chr(0x597D + k)}" for k in range(10)] * 5, "characters"),
        (["一 二", "二 三"] * 5, "words"),
        (["你好", "再见"] * 5, "label"),
        ([f"the word{k}" for k in range(50)], "characters"),
    ],
)
def test_the_units_of_a_transcript(texts, wanted):
    assert target(table("m.csv", "text", [[text] for text in texts])) == wanted


def test_labels_beside_transcripts_need_a_task():
    table("m.csv", "label,text", [(mood, f"{word} now") for mood in ("calm", "sad") for word in WORDS])
    with pytest.raises(NervpyError, match='pass task="classify" or task="transcribe"'):
        target("m.csv")
    assert [target("m.csv", task=task) for task in ("classify", "transcribe")] == ["label", "words"]
    with pytest.raises(NervpyError, match="did you mean 'classify'"):
        target("m.csv", task="clasify")
    with pytest.raises(NervpyError, match="has no transcripts"):
        target(table("m.csv", "label", [[word] for word in WORDS * 2]), task="transcribe")


def test_two_spellings_of_one_word_are_one_class():
    assert target(table("m.csv", "text", [["Up up!"], ["no"]] * 6)) == "words"
    (recipe,) = Path().glob("*.toml")
    assert nervpy.show(recipe)["inputs"]["text"]["classes"] == 3


@pytest.mark.parametrize("pair", [("Yes", "yes"), ("e\u0301", "é")])
def test_two_spellings_of_one_class_are_asked_about(pair):
    with pytest.raises(NervpyError, match="are they one class"):
        target(table("m.csv", "label", [[label] for label in (*pair, "no") * 3]))


@pytest.mark.parametrize("template", ["kws", "enhance", "digit-strings", "fsdd"])
def test_a_bundled_recipe_is_fitted_to_class_folders(template):
    record(*(f"c/{word}/{k}.wav" for word in WORDS for k in range(5)))
    recipe = nervpy.new("r", template, data="c")
    few = {f"data.join.{split}": 4 for split in ("train", "valid", "test") if template == "digit-strings"}
    result = nervpy.check(recipe, set=few)
    assert result["ok"] and "Made from another" not in recipe.read_text()
    assert template != "kws" or result["labels"] == ["none", "no", "up"]


def test_a_recipe_that_fits_keeps_its_own_sets(trained):
    assert field(sets_of(trained / "tones", trained / "tones.toml")["test"], "take") == {0}
    assert Recipe.load(nervpy.new("tuned", trained / "run", data=trained / "tones")).data.test == "take == 0"


def test_a_pattern_for_speakers_does_not_bind_another_corpus(trained):
    recipe = Recipe.load(nervpy.new("r", data=spoken_by("c/{0}/{1}_nohash_{2}.wav", 4)))
    other = list_corpus(recipe, recipe.make_inputs(), trained / "tones", all_as_test=True)["test"]
    assert field(other, "label") == {"high", "low", "mid"}
