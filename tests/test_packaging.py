import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from helpers import ROOT

LINKED = ("conf", "layers", "recipes")


def test_the_list_of_packages_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [
        file.parent.relative_to(ROOT) for top in ("nervpy", *LINKED) for file in (ROOT / top).rglob("__init__.py")
    ]
    assert {".".join(("nervpy",) * (folder.parts[0] in LINKED) + folder.parts) for folder in folders} == set(listed)


def test_the_bundled_corpus_is_small():
    assert sum(file.stat().st_size for file in (ROOT / "recipes/synthetic-digits").rglob("*.flac")) < 3_000_000


def test_a_checkout_without_symlinks_works():
    shutil.copytree(ROOT / "nervpy", "nervpy", ignore=shutil.ignore_patterns(*LINKED, "__pycache__"))
    shutil.copytree(ROOT / "layers", "layers")
    Path("nervpy/layers").write_text("../layers")
    code = "import nervpy.layers; print(nervpy.layers.__file__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith(str(Path.cwd()))


def test_an_installed_package_adds_layers_through_an_entry_point():
    Path("extra-1.dist-info").mkdir()
    Path("extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    Path("extra-1.dist-info/entry_points.txt").write_text("[nervpy.layers]\nextra = extra\n")
    Path("extra.py").write_text("import nervpy\n@nervpy.register_layer('extra')\nclass Extra(nervpy.Layer): ...")
    command = [sys.executable, "-m", "nervpy", "show", "digits", "--set", "layers.main=extra() >> affine(10)"]
    assert "extra0" in subprocess.check_output(command, text=True, env=os.environ | {"PYTHONPATH": "."})
