"""A model knows its sets wherever they go, and tells a stranger nothing about where they were."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from corpora import htk_bytes, make_kaldi, write_table
from helpers import RATE, ROOT, TONES_RECIPE, make_tones, tone

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.core import tensor_file
from nervpy.data import readers
from nervpy.data.fingerprints import Fingerprints
from nervpy.data.settings import DataSettings
from nervpy.recipe.recipe import Recipe
from nervpy.scoring.corpus import list_corpus

AS_MANIFEST = {"data.format": "manifest", "data.name": "", "data.valid": 0.2, "data.test": 0.2, "gconf.epochs": 1}
SMALL = {"gconf.epochs": 1, "hidden": 8}
ON_TONES = {"data.name": "{speaker}_{take:d}.wav", "data.test": "take == 0", "data.valid": "take == 1"}


def write_manifest(folder, name="all.json"):
    """With absolute paths and no ids."""
    files = sorted(Path(folder).resolve().glob("*/*.wav"))
    rows = [{"audio_filepath": str(file), "text": file.parent.name, "speaker": file.name[0]} for file in files]
    Path(folder, name).write_text("\n".join(map(json.dumps, rows)))
    return f"{folder}/{name}"


def write_kaldi(folder, files):
    Path(folder).mkdir()
    keys = [f"u{k}" for k in range(len(files))]
    write_table(f"{folder}/wav.scp", dict(zip(keys, files)))
    write_table(f"{folder}/text", {key: file.parent.name for key, file in zip(keys, files)})
    return folder


def held_out(model):
    return [u.key.split("/")[-2:] for u in list_corpus(model.recipe, model.inputs)["test"]]


def as_first_release(file):
    """What a checkpoint of nervpy 0.1 has in place of hidden paths, a version and digests."""
    tensors, metadata = tensor_file.read(file)
    model = metadata["model"]
    model["recipe"] = nervpy.load(file).recipe.resolved()
    del model["places"], model["trained_on"], model["recipe"]["data"]["version"]
    tensor_file.write(file, tensors, metadata)


def test_a_split_survives_a_move_and_so_does_a_run(tones):
    result = nervpy.train(tones, out="run", set=AS_MANIFEST | {"root": write_manifest("tones")})
    before = held_out(nervpy.load("run"))
    shutil.move("tones", "far/away")
    moved = {"root": write_manifest("far/away")}
    assert held_out(nervpy.load("run", set=moved)) == before
    assert nervpy.eval("run", set=moved) == result["test"]
    assert nervpy.train(tones, out="run", set=AS_MANIFEST | moved | {"gconf.epochs": 2}, resume=True)["epochs"] == 2


def test_an_htk_lists_split_survives_a_move():
    def test_set(folder):
        Path(folder).mkdir()
        files = [Path(folder, f"u{k}.fbk").resolve() for k in range(40)]
        for file in files:
            file.write_bytes(htk_bytes(np.ones((3, 2))))
        Path(folder, "all.scp").write_text("\n".join(map(str, files)))
        request = readers.Request(DataSettings(format="htk", path=Path(folder, "all.scp")), {"x": "features"}, 1)
        return [Path(u.key).name for u in readers.read(request)["test"]]

    assert test_set("here") == test_set("there") != []


def test_a_run_of_the_first_release_keeps_its_sets(tones):
    changes = AS_MANIFEST | {"root": write_manifest("tones")}
    scores = nervpy.train(tones, out="run", set=changes | {"data.version": 1})["test"]
    for name in ("best", "latest"):
        as_first_release(Path(f"run/{name}.safetensors"))
    assert nervpy.eval("run") == scores
    assert nervpy.eval("run", data="tones")["trained_on"] is None
    before = held_out(nervpy.load("run"))
    assert nervpy.train(tones, out="run", set=changes | {"gconf.epochs": 2}, resume=True)["epochs"] == 2
    assert held_out(nervpy.load("run/latest.safetensors")) == before


def test_eval_counts_copies_of_trained_utterances_and_scores_the_rest(trained):
    Path("other/low").mkdir(parents=True)
    for take in range(6):
        soundfile.write(f"other/low/{take}.flac", soundfile.read(trained / f"tones/low/a_{take}.wav")[0], RATE)
    nervpy.quantize(trained / "run", "int8.safetensors")
    for model in (trained / "run", "int8.safetensors"):
        result = nervpy.eval(model, data="other")
        assert (result["utterances"], result["trained_on"], result["unseen"]["utterances"]) == (6, 4, 2)
    assert "trained_on" not in nervpy.eval(trained / "run")
    assert nervpy.eval(trained / "run", set={"data.test": "take == 5"})["trained_on"] == 6
    said = CliRunner().invoke(main, ["eval", str(trained / "run"), "--data", "other"]).stdout
    assert "was trained on 4 of these" in said and "The other 2: loss" in said


def test_fine_tuning_adds_to_what_was_trained_on(trained, tones, capsys):
    changes = {"gconf.start_from": str(trained / "run"), "data.test": "take == 5", "data.train": "take == 0"}
    nervpy.train(tones, out="run", set=changes | {"gconf.epochs": 1})
    assert "trained on 6 of the 6 in the test set" in capsys.readouterr().err
    nervpy.train(tones, out="run", set=changes | {"gconf.epochs": 2}, resume=True)
    assert nervpy.eval("run/latest.safetensors", data="tones")["trained_on"] == 30


def test_trained_features_and_text_are_known():
    make_kaldi()
    result = nervpy.train("hybrid.toml", set={"gconf.epochs": 1})
    untrained = result["valid"]["utterances"] + result["test"]["utterances"]
    assert nervpy.eval(result["model"], data="kaldi")["trained_on"] == 60 - untrained
    text = (ROOT / "recipes/sums.txt").read_text()
    Path("all.txt").write_text(text[:10_000])
    Path("part.txt").write_text(text[1234:5000])
    Path("new.txt").write_text(text[20_000:24_000])
    model = nervpy.train("charlm", set=SMALL | {"root": "all.txt"})["model"]
    assert [nervpy.eval(model, data=name).get("trained_on") for name in ("part.txt", "new.txt")] == [1, None]


def test_digests_are_compact():
    digests = np.random.default_rng(0).integers(2**32, size=100_000)
    packed = Fingerprints.of(digests).packed
    assert len(packed) < 3 * len(digests) and np.array_equal(Fingerprints(packed).digests, np.unique(digests))


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        ("digit-strings", {"data.join.train": 20, "data.join.valid": 4, "data.join.test": 4}),
        ("kws", {"keywords": ["low"], "minutes": 1}),
    ],
)
@pytest.mark.slow
def test_models_of_strings_and_keywords_take_any_format(tones, recipe, changes):
    for file in Path("tones").glob("*/*_[245].wav"):
        file.unlink()
    model = nervpy.train(recipe, set=SMALL | ON_TONES | changes | {"root": "tones"})["model"]
    kaldi = write_kaldi("kaldi", [Path(f"tones/{k}.wav") for k in ("low/a_0", "low/a_3", "mid/b_0", "mid/b_3")])
    assert [each["file"] for each in nervpy.predict(model, kaldi)] == ["u0", "u1", "u2", "u3"]
    result = nervpy.eval(model, data=kaldi)
    assert result["trained_on"] == 2 and result.get("keywords", 2) == 2
    assert nervpy.eval(model, data=write_manifest("tones"))["trained_on"] == 6
    assert "unseen" not in nervpy.eval(model, split="train")
    report = nervpy.check(recipe, set=SMALL | changes | AS_MANIFEST | {"root": "tones/all.json"})
    assert report["ok"] and "low" in report["labels"]


def test_a_sentence_with_a_keyword_is_not_taken_for_one_without(tones):
    Path("m.csv").write_text("path,text\ntones/low/a_0.wav,3\ntones/low/a_1.wav,1 3\ntones/low/a_2.wav,1 2")
    recipe = Recipe.load("kws")
    problems = {u.key: u.problem for u in list_corpus(recipe, recipe.make_inputs(), "m.csv", True)["test"] if u.problem}
    assert list(problems) == ["tones/low/a_1.wav"] and "keyword among other words" in problems["tones/low/a_1.wav"]


@pytest.mark.parametrize("folder", ["cv/clips", "elsewhere"])
def test_another_list_of_the_same_recordings(tones, folder):
    Path("cv").mkdir()
    shutil.move("tones", folder)
    rows = [f"{file.relative_to(folder)}\t{file.parent.name}" for file in sorted(Path(folder).glob("*/*.wav"))]
    for name, chosen in (("train", rows[::2]), ("test", rows[1::2])):
        Path(f"cv/{name}.tsv").write_text("\n".join(["path\tsentence", *chosen]))
    model = nervpy.train(tones, set=AS_MANIFEST | {"root": "cv/train.tsv", "data.base": folder})["model"]
    result = nervpy.eval(model, data="cv/test.tsv")
    assert result["utterances"] == 18 and "trained_on" not in result


def test_a_checkpoint_shows_no_path_and_finds_its_corpus(trained, tmp_path):
    home = tmp_path / "homes/winifred"
    make_tones(home / "tones")
    (home / "hiss").mkdir()
    soundfile.write(home / "hiss/n.wav", tone(50, 2), RATE)
    shutil.copy(trained / "run/best.safetensors", home / "base.safetensors")
    more = f'[vars]\nlabel = "{home}"\nkind = "hiss"\n'  # a variable with the name of an input
    text = TONES_RECIPE.replace("[vars]\n", more).replace("[data]\n", '[data]\nmix = { path = "${label}/${kind}" }\n')
    (home / "r.toml").write_text(text)
    changes = {"gconf.epochs": 1, "gconf.start_from": home / "base.safetensors"}
    scores = nervpy.train(home / "r.toml", out="work/run", set=changes)["test"]
    nervpy.quantize("work/run", "int8.safetensors")
    for file in ("work/run/best.safetensors", "work/run/latest.safetensors", "int8.safetensors"):
        content = Path(file).read_bytes()
        assert not [word for word in ("winifred", "homes", tmp_path.name, trained.name) if word.encode() in content]
    assert nervpy.eval(shutil.copy("work/run/best.safetensors", "copy.safetensors")) == scores
    for folder in ("homes", "work"):
        shutil.move(folder, f"moved/{folder}")
    assert nervpy.eval("moved/work/run") == scores
    with pytest.raises(NervpyError, match=r"copy.safetensors: its corpus has moved.*set=\{.root.: .PATH"):
        nervpy.eval("copy.safetensors")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_model_is_pickled_and_copied(trained, duplicate):
    nervpy.quantize(trained / "run", "int8.safetensors")
    for path in (trained / "run", "int8.safetensors"):
        model = nervpy.load(path)
        model.stream().push_audio(tone(300))
        wanted = model.predict(tone(300))
        twin = duplicate(model)
        for param in model.params:
            param.trans[...] = 0
        assert twin.predict(tone(300)) == wanted and nervpy.eval(twin, split="train")["trained_on"] == 24


def test_a_recipe_in_capitals(tones):
    tones.rename("R.TOML")
    assert nervpy.show("R.TOML")["labels"] == nervpy.show("R")["labels"] == ["high", "low", "mid"]
