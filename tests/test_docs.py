"""The docs' examples run, and the reference is complete."""

import dataclasses
import gzip
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from corpora import make_kaldi, write_table
from helpers import ROOT

import nervpy
from nervpy.cli import main
from nervpy.data.inputs import FEATURES
from nervpy.data.noise import NoiseSettings
from nervpy.formats.importing import untrained
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.schema import TABLES
from nervpy.testing import check_layer

PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.mark.parametrize("page", ["python.md", "extending.md", "cells.md", "streaming.md"])
def test_python_examples(page):
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pytest.mark.parametrize(("page", "name"), [("extending.md", "prelu"), ("cells.md", "light_gru")])
def test_plug_ins_are_as_shown_pass_the_battery_and_train(page, name):
    shutil.copytree(ROOT / "examples", "examples")
    source = (ROOT / "examples" / f"{name}.py").read_text()
    assert source in blocks(page, "python") and source.count("\n") < 40
    command = [*shlex.split(blocks(page, "sh")[0])[1:], "--set", "gconf.epochs=5"]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert nervpy.eval("runs/digits")["accuracy"] > 0.7
    check_layer(name)


@pytest.mark.parametrize("text", blocks("recipes.md", "toml") + blocks("README.md", "toml"))
def test_recipe_examples(text, tmp_path):
    (tmp_path / "example.toml").write_text(text if "include" in text else f'include = ["digits"]\n{text}')
    assert nervpy.check("example.toml", data=ROOT / "recipes/synthetic-digits")["labels"] == list("0123456789")


def test_the_acoustic_models_example():
    features, _ = make_kaldi("data/train")
    for folder in ("tri3_ali", "ivectors"):
        Path("exp", folder).mkdir(parents=True)
    Path("exp/tri3_ali/pdf.1.gz").write_bytes(gzip.compress(Path("data/train/ali.ark").read_bytes()))
    Path("ivector").write_text("[ 1 2 ]")
    write_table("exp/ivectors/ivector_online.scp", dict.fromkeys(features, "ivector"))
    Path("am.toml").write_text(*blocks("acoustic-models.md", "toml"))
    assert nervpy.train("am.toml", set={"gconf.epochs": 8, "gconf.lrate": 0.002})["valid"]["accuracy"] > 0.3


def test_the_import_example():
    Path("r.toml").write_text(*blocks("importing.md", "toml"))
    nervpy.export(untrained(Recipe.load("r.toml")), "torch.safetensors")
    assert nervpy.import_model("r.toml", "torch.safetensors", out="m.safetensors")["parameters"] == 219_660


def test_the_layer_reference_is_current():
    assert runpy.run_path(ROOT / "scripts/make_layer_reference.py")["page"]() == PAGES["layers.md"]


def test_every_key_is_documented():
    tables = [*TABLES.values(), NoiseSettings, *(kind.Settings for kind in FEATURES.values())]
    manual = "".join(PAGES.values())
    assert [
        field.name for table in tables for field in dataclasses.fields(table) if f"`{field.name}" not in manual
    ] == []


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (ROOT / ("" if name == "README.md" else "docs") / target).exists(), f"{name}: {target}"
