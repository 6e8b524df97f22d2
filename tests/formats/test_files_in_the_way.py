"""What export, quantize, import, the plots and `save` replace, and what they leave alone."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from random_models import in_int8, random_model

import nervpy
from nervpy import NervpyError
from nervpy.cli import main


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def edit_labels(notes):
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"labels": ["mine"]}))


def drop_checksums(notes):
    notes.write_text(json.dumps({k: v for k, v in json.loads(notes.read_text()).items() if k != "sha256"}))


IN_THE_WAY = {
    "the user's notes": lambda model, notes: (model.unlink(), notes.write_text("mine")),
    "another tool's pair": lambda model, notes: (model.write_text("theirs"), notes.write_text('{"labels": []}')),
    "a model that was changed": lambda model, notes: model.write_bytes(model.read_bytes() + b"tuned"),
    "notes that were changed": lambda model, notes: edit_labels(notes),
    "a model beside notes of 0.1.0": lambda model, notes: (model.write_text("theirs"), drop_checksums(notes)),
}


@pytest.mark.parametrize("case", IN_THE_WAY)
def test_export_replaces_what_is_not_its_own_only_if_told_to(case):
    model = random_model("affine(2)")
    nervpy.export(model, "m.onnx")
    exported = files()
    IN_THE_WAY[case](Path("m.onnx"), Path("m.onnx.json"))
    before = files()
    with pytest.raises(NervpyError, match=r"exists already.*overwrite=True"):
        nervpy.export(model, "m.onnx")
    assert files() == before
    nervpy.export(model, "m.onnx", overwrite=True)
    assert files() == exported


@pytest.mark.parametrize("name", ["m.onnx", "M.TFLITE"])
@pytest.mark.parametrize("is_of_0_1_0", [False, True])
def test_export_replaces_an_earlier_export(name, is_of_0_1_0):
    form = in_int8 if name == "M.TFLITE" else lambda model: model
    nervpy.export(form(random_model("affine(2)")), name)
    if is_of_0_1_0:
        drop_checksums(Path(f"{name}.json"))
        Path(name).write_bytes(Path(name).read_bytes() + b"affine0/ltp")  # as its tensors were named
    nervpy.export(form(random_model("affine(3)")), name)
    assert len(json.loads(Path(f"{name}.json").read_text())["test_vector"]["outputs"][0]) == 3


def test_export_never_replaces_its_checkpoint(trained):
    shutil.copy(trained / "run/best.safetensors", "m.safetensors")
    Path("m.safetensors.json").write_text("{}")
    before = files()
    for model in ("m.safetensors", nervpy.load("m.safetensors")):
        with pytest.raises(NervpyError, match="one of the input files"):
            nervpy.export(model, Path("m.safetensors").absolute(), overwrite=True)
    assert files() == before


def test_an_export_that_fills_the_disk_leaves_both_files_old(monkeypatch):
    def full_after_one_file(_):
        if room.pop() == "none":
            raise OSError(errno.ENOSPC, "No space left on device")

    nervpy.export(random_model("affine(2)"), "m.onnx")
    before, room = files(), ["none", "some"]
    monkeypatch.setattr(os, "fsync", full_after_one_file)
    with pytest.raises(NervpyError, match="No space left"):
        nervpy.export(random_model("affine(3)"), "m.onnx")
    assert files() == before


@pytest.mark.parametrize(
    ("command", "out", "replaces_its_own"),
    [
        ("quantize RUN -o", "Q.SAFETENSORS", True),
        ("import R.TOML W.NERV -o", "I.SAFETENSORS", False),
        ("show RUN --plot", "a.pdf", True),
        ("predict RUN WAV --plot", "A.PNG", True),
    ],
)
def test_commands_keep_the_users_file_without_overwrite(command, out, replaces_its_own, trained):
    def run(*flags):
        places = {"RUN": trained / "run", "WAV": trained / "tones/low/a_0.wav"}
        return CliRunner().invoke(main, [*(str(places.get(k, k)) for k in command.split()), out, *flags])

    shutil.copy(trained / "run/recipe.toml", "R.TOML")
    nervpy.export(trained / "run", "W.NERV")
    Path(out).write_text("mine")
    assert "pass --overwrite" in run().stderr and Path(out).read_text() == "mine"
    assert run("--overwrite").exit_code == 0 and Path(out).read_bytes() != b"mine"
    assert (run().exit_code == 0) == replaces_its_own


@pytest.mark.parametrize("name", ["a.safetensors", "a.nerv"])
def test_save_replaces_only_its_own_kind(name):
    params = random_model("affine(2)").params
    Path(name).write_text("mine")
    with pytest.raises(NervpyError, match="exists already"):
        params.save(name)
    params.save(name, overwrite=True)
    random_model("affine(3)").params.save(name)
    assert nervpy.ParamRepo.load(name).size == 18
