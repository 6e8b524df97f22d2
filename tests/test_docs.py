"""The docs' examples run, and the reference is complete."""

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
from nervpy.formats.importing import untrained
from nervpy.recipe.recipe import Recipe
from nervpy.testing import check_layer

PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.mark.parametrize("page", ["python.md", "extending.md", "cells.md", "streaming.md"])
@pytest.mark.slow
def test_python_examples(page):
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pytest.mark.parametrize(
    ("page", "name"), [("extending.md", "gated_conv"), ("extending.md", "prelu"), ("cells.md", "light_gru")]
)
@pytest.mark.slow
def test_plug_ins_are_as_shown_pass_the_battery_and_train(page, name):
    shutil.copytree(ROOT / "examples", "examples")
    source = (ROOT / "examples" / f"{name}.py").read_text()
    assert source in blocks(page, "python") and source.count("\n") < 40
    command = [
        *shlex.split(next(block for block in blocks(page, "sh") if name in block))[1:],
        "--set",
        "gconf.epochs=5",
    ]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert nervpy.eval("runs/digits")["accuracy"] > 0.7
    check_layer(name)


@pytest.mark.parametrize(
    "text", blocks("recipes.md", "toml") + blocks("README.md", "toml") + blocks("scenes.md", "toml")
)
def test_recipe_examples(text, tmp_path):
    (tmp_path / "example.toml").write_text(text if "include" in text else f'include = ["digits"]\n{text}')
    assert nervpy.check("example.toml", data=ROOT / "recipes/synthetic-digits")["labels"] == list("0123456789")


@pytest.mark.slow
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


@pytest.mark.parametrize(("name", "page"), [("layer", "layers.md"), ("recipe", "keys.md")])
def test_the_references_are_current_and_every_key_is_explained(name, page):
    assert runpy.run_path(ROOT / f"scripts/make_{name}_reference.py")["page"]() == PAGES[page]


@pytest.mark.slow
def test_the_tutorial(capsys):
    shutil.copytree(ROOT / "recipes/synthetic-digits", "recordings")
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        words = shlex.split(line.replace("epochs=45", "epochs=4"))[1:]
        words += ["--set", "gconf.epochs=3"] * (words[0] == "train" and "--resume" not in words)
        assert CliRunner().invoke(main, words, catch_exceptions=False).exit_code == 0, line
    exec(*blocks("tutorial.md", "python"), {})
    assert capsys.readouterr().out == "7\n"


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            assert (ROOT / ("" if name == "README.md" else "docs") / target).exists(), f"{name}: {target}"
            headings = re.findall(r"(?m)^#+ (.*)", PAGES[Path(target or name).name]) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", k.lower()).replace(" ", "-") for k in headings], (
                f"{name}: {anchor}"
            )


@pytest.mark.parametrize("name", [k.name for k in (ROOT / "benchmarks").glob("*.py") if "torch" not in k.name])
def test_the_benchmarks_find_what_they_import(name, monkeypatch):
    assert '\nif __name__ == "__main__":\n' in (ROOT / "benchmarks" / name).read_text(), "importing it would run it"
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    runpy.run_path(ROOT / "benchmarks" / name)
