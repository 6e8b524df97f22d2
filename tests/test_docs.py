"""The docs' examples run, and the reference is complete."""

import gzip
import re
import runpy
import shlex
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

FILES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in FILES}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.mark.parametrize("page", ["python.md", "extending.md", "deployment.md"])
@pytest.mark.slow
def test_python_examples(page):
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pytest.mark.parametrize("name", ["gated_conv", "prelu", "light_gru"])
@pytest.mark.slow
def test_plug_ins_are_as_shown_pass_the_battery_and_train(name, page="extending.md"):
    source = (ROOT / "examples" / f"{name}.py").read_text()
    assert source in blocks(page, "python") and source.count("\n") < 40
    Path(f"{name}.py").write_text(source)
    command = [
        *shlex.split(next(k for k in blocks(page, "sh") if name in k).splitlines()[0])[1:],
        "--set=gconf.epochs=5",
    ]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert nervpy.eval("runs/digits")["accuracy"] > 0.7
    check_layer(name)


@pytest.mark.parametrize(
    "text",
    [text for page in ("README", "recipes", "corpora", "inputs", "training") for text in blocks(f"{page}.md", "toml")],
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
    Path("am.toml").write_text(blocks("recogniser.md", "toml")[-1])
    assert nervpy.train("am.toml", set={"gconf.epochs": 8, "gconf.lrate": 0.002})["valid"]["accuracy"] > 0.3


def test_the_import_example():
    Path("r.toml").write_text(*blocks("switching.md", "toml"))
    nervpy.export(untrained(Recipe.load("r.toml")), "torch.safetensors")
    assert nervpy.import_model("r.toml", "torch.safetensors", out="m.safetensors")["parameters"] == 219_660


@pytest.mark.parametrize(("name", "page"), [("layer", "layers.md"), ("recipe", "keys.md")])
def test_the_references_are_current_and_every_key_is_explained(name, page):
    assert runpy.run_path(ROOT / f"scripts/make_{name}_reference.py")["page"]() == PAGES[page]


def test_links_lead_somewhere():
    for file in FILES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[file.name]):
            assert (file.parent / target).exists(), f"{file.name}: {target}"
            headings = re.findall(r"(?m)^#+ (.*)", PAGES[Path(target or file).name]) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{file.name}: {anchor}"


@pytest.mark.parametrize("name", [k.name for k in (ROOT / "benchmarks").glob("*.py") if "torch" not in k.name])
def test_the_benchmarks_find_what_they_import(name, monkeypatch):
    assert '\nif __name__ == "__main__":\n' in (ROOT / "benchmarks" / name).read_text(), "importing it would run it"
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    runpy.run_path(ROOT / "benchmarks" / name)
