"""Advice is for the way that nervpy was called, and it works."""

import ast
import re
import shlex
import shutil

import pytest
from click.testing import CliRunner
from helpers import ROOT

import nervpy
from nervpy import NervpyError
from nervpy.cli import main

# Kaldi's own flag, a flag that only the command line has, text for files, and the helpers that spell advice.
MAY_NAME_FLAGS = re.compile(r"--per-frame|--rate says|nervpy --plot|\[vars\]|replaces this file")
SPELLERS = ("either", "add_argument")


def advice_of(call):
    with pytest.raises(NervpyError) as caught:
        call()
    return str(caught.value)


def test_no_message_outside_the_commands_names_a_flag_by_itself():
    found = []
    for file in (each for each in (ROOT / "nervpy").rglob("*.py") if "cli" not in each.parts):
        tree = ast.parse(file.read_text())
        exempt = [
            node for node in ast.walk(tree) if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        ]
        exempt += [k for k in ast.walk(tree) if isinstance(k, ast.Call) and getattr(k.func, "id", "") in SPELLERS]
        inside = {id(node) for top in exempt for node in ast.walk(top)}
        texts = [k.value for k in ast.walk(tree) if isinstance(k, ast.Constant) and id(k) not in inside]
        prose = [text for text in texts if isinstance(text, str) and not MAY_NAME_FLAGS.search(text)]
        found += [(file.name, text) for text in prose if re.search(r" --[a-z]|^--[a-z]+ |`nervpy [a-z]| -o\b", text)]
    assert found == []


def test_the_advice_on_a_moved_corpus_works_in_both_forms(tones):
    nervpy.train(tones, out="run", set={"gconf.epochs": 1})
    shutil.move("tones", "moved")
    (keywords,) = re.findall(r"set=\{.*\}", advice_of(lambda: nervpy.eval("run")).replace("PATH", "moved"))
    assert eval(f"nervpy.eval('run', {keywords})")["utterances"] == 6
    (flags,) = re.findall(r"--set \S+", CliRunner().invoke(main, ["eval", "run"]).stderr.replace("PATH", "moved"))
    assert CliRunner().invoke(main, ["eval", "run", *shlex.split(flags)]).exit_code == 0


def test_python_is_told_of_keywords(trained):
    assert "out=, or pass resume=True" in advice_of(lambda: nervpy.train(trained / "tones.toml", out=trained / "run"))
    assert "nervpy.predict" in advice_of(lambda: nervpy.sample(trained / "run"))
    refused = CliRunner().invoke(main, ["train", str(trained / "tones.toml"), "--out", str(trained / "run")])
    assert "--out, or pass --resume" in refused.stderr
