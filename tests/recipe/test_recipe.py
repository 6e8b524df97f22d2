from pathlib import Path

import numpy as np
import pytest
from helpers import TONES_RECIPE

import nervpy
from nervpy import NervpyError
from nervpy.recipe.document import Typed, bundled_folder
from nervpy.recipe.recipe import Recipe


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def test_variables_includes_and_overrides():
    write("base/tones.toml", TONES_RECIPE)
    text = 'include = ["base/tones.toml", "sgd"]\n[vars]\nhalf = "${hidden / 2}"\n[gconf]\nepochs = "${half + 1}"'
    recipe = Recipe.load(write("r.toml", text), {"hidden": Typed("64"), "gconf.lrate": Typed("1e-3")})
    assert (recipe.run.epochs, recipe.run.lrate, recipe.run.optimizer, recipe.run.batch_size) == (33, 0.001, "sgd", 8)


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({}, "base/tones"),
        ({"root": Typed("2024")}, "2024"),
        ({"data.path": "a/../b"}, "b"),
        ({"root": "$${x}"}, "${x}"),
    ],
)
def test_paths_start_where_they_were_written_and_survive_resolving(changes, wanted, tmp_path):
    write("base/tones.toml", TONES_RECIPE)
    recipe = Recipe.load(write("top/r.toml", 'include = ["../base/tones.toml"]'), changes)
    assert recipe.data.path == tmp_path / wanted
    again = Recipe.load(write("far/away/r.toml", recipe.toml()))
    assert (again.data, again.run) == (recipe.data, recipe.run)


def test_a_resolved_recipe_still_takes_overrides(tmp_path):
    resolved = write("run/recipe.toml", Recipe.load(write("tones.toml", TONES_RECIPE)).toml())
    assert Recipe.load(resolved, {"root": "other"}).data.path == tmp_path / "other"


def test_a_recipe_saved_on_windows():
    assert Recipe.load(write("r.toml", "\ufeff" + TONES_RECIPE.replace("\n", "\r\n"))).run.epochs == 6


@pytest.mark.parametrize(
    ("old", "new", "changes", "message"),
    [
        ("epochs", "epocs", {}, r"tones.toml: \[gconf\] unknown key 'epocs'; did you mean 'epochs'"),
        ("lstm(hidden)", "lstm(hiden_size)", {}, "layers.main: unknown variable 'hiden_size'; did you mean 'hidden'"),
        ("", "", {"hiden_size": 1}, "set=.*hiden_size.*: .*did you mean 'hidden'"),
        ("", "", {"epochs": 1}, "did you mean 'gconf.epochs'"),
        ("", "", {"gconf.sed": 1}, r"set: \[gconf\] unknown key 'sed'; did you mean 'seed'"),
        ("", "", {"inputs.feat.bins": 1}, "did you mean 'feats'"),
        ("", "", {"gconf.optimizer": "adam"}, "'adamw'.*but found 'adam'"),
        ("", "", {"gconf.lrate": float("nan")}, "finite"),
        ("", "", {"augment.noise": {"snrr": 1}}, "noise: unknown key 'snrr'; did you mean 'snr'"),
        ("", "", {"augment.gain": [5, -5]}, "lowest, highest"),
        ("bins", "bin", {}, r"\[inputs.feats\] unknown key 'bin'; did you mean 'bins'"),
        ("epochs = 6", 'epochs = "6"', {}, "epochs: expected a valid integer"),
        ("[gconf]", "[gconfig]", {}, "did you mean 'gconf'"),
        ("[gconf]", "[gconf", {}, "not valid TOML.*line"),
        ('"adamw"', '"adam"', {}, "did you mean 'adamw'"),
        ('"adamw"', '"tones.toml"', {}, "includes itself"),
        ("hidden = 16", 'hidden = "${hidden}"', {}, "cycle"),
        ("${root}", "${root", {}, "no closing brace"),
        ("mean_pool()", "(_, affine(3)) >> add()", {}, r"model.train: layer add0: .*widths \[16, 3\]"),
        ("label.classes", "7", {}, "has 7 classes, but label has 3"),
        ("main >> softmax()", "lstm(4) >> softmax()", {}, "model.decode: training would never reach lstm1_w"),
        ("(feats >> main, label) >> softmax_ce()", "feats >> main", {}, "must end in a criterion"),
        ("hidden = 16", "hidden = 16\nhiden_size = 3", {}, "vars.hiden_size: nothing uses it; did you mean 'hidden'"),
        ("hidden = 16", "hidden = 16\nlrate = 3", {}, "did you mean 'gconf.lrate'"),
        ("", "", {"gconf.step_epochs": [1]}, "go together"),
        ("label.classes)", "label.classes) >> softmax()", {}, "makes probabilities itself"),
        ("dropout(0.1)", "affine(16) >> affine(16, params={'ltp': 'afine0_ltp'})", {}, "did you mean 'affine0_ltp'"),
        ("", "", {"gconf.buffer_size": 100}, "lstm0 needs neighbouring frames"),
        ("", "", {"gconf.chunk_steps": 10}, "mean_pool0 needs whole utterances"),
        ("", "", {"gconf.freeze": ["lstm9"]}, "unknown parameter 'lstm9'; did you mean 'lstm0'"),
    ],
)
def test_mistakes_are_refused_before_any_audio_is_read(tones, old, new, changes, message, monkeypatch):
    monkeypatch.setattr("soundfile.SoundFile", None)
    tones.write_text(TONES_RECIPE.replace(old, new))
    with pytest.raises(NervpyError, match=message):
        nervpy.train(tones, set=changes)


@pytest.mark.parametrize("preset", sorted(file.stem for file in bundled_folder("conf").glob("*.toml")))
@pytest.mark.slow
def test_every_preset_trains(tones, preset):
    tones.write_text(TONES_RECIPE.replace('"adamw"', f'"{preset}"'))
    assert nervpy.train(tones, set={"gconf.epochs": 1, "inputs.feats.bins": 23})["valid"]["loss"] > 0


def test_new_copies_with_comments_and_never_overwrites():
    assert "# " in nervpy.new("mine").read_text() and nervpy.show("mine")["labels"] == list("0123456789")
    with pytest.raises(NervpyError, match="exists already"):
        nervpy.new("mine.toml", "digits")


def test_new_from_another_folder_keeps_its_paths(tmp_path):
    assert Recipe.load(nervpy.new("copy", write("base/r.toml", TONES_RECIPE))).data.path == tmp_path / "base/tones"


def test_a_function_replaces_one_of_its_name_with_other_parameters():
    shown = nervpy.show("digits", set={"layers.block(k, share=0.5)": "gru(int(k * share))"})
    assert [layer["outputs"] for layer in shown["layers"] if layer["type"] in ("gru", "lstm")] == [[64], [64]]


def test_overrides_take_numpy_numbers_and_turn_keys_off():
    recipe = Recipe.load("enhance", {"gconf.epochs": np.int64(8), "gconf.clip_norm": None, "data.mix": Typed("false")})
    again = Recipe.load(write("again.toml", recipe.toml()))
    assert (again.run.epochs, again.run.clip_norm, again.data.mix) == (8, None, None)


def test_new_takes_a_corpus(tones):
    assert nervpy.check(nervpy.new("recipes/mine", data="tones"))["labels"] == ["high", "low", "mid"]
