"""`nervpy export`."""

import importlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nervpy import formats
from nervpy.advice import flag
from nervpy.errors import NervpyError, located, needs_extra, unknown
from nervpy.files import PathLike
from nervpy.formats import notes
from nervpy.formats.base import FORMATS, Format
from nervpy.formats.handover import handover
from nervpy.outputs import Outputs
from nervpy.runtime.model import Model, as_model


def export(
    model: PathLike | Model,
    out: PathLike,
    *,
    audio: bool = False,
    measure: bool = False,
    overwrite: bool = False,
    set: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write the format that the suffix names: `.c`, `.onnx`, `.tflite`, `.nerv`, `.gob`, or PyTorch's `.safetensors`.

    With `audio`, an ONNX graph takes samples. With `measure`, C is run on emulated boards. What else a program needs
    goes to the header or to OUT.json. If the check in the target runtime fails, nothing is written. Without
    `overwrite`, only an earlier export is replaced, if neither of its files has been changed.
    """
    path, notes_path = Path(out), Path(f"{out}.json")
    form = _format(path.suffix.lower())
    if audio and not form.takes_audio:
        raise NervpyError(f"{path}: this format cannot take audio; {flag('audio')} is for .onnx")
    if measure and not form.can_measure:
        raise NervpyError(f"{path}: this format cannot be measured; {flag('measure')} is for .c")
    model = as_model(model, device="cpu", set=set)
    companion = path.with_suffix(form.companion) if form.companion else None
    paths = [path, *([notes_path] if form.has_notes else []), *([companion] if companion else [])]
    is_own = form.is_own or partial(notes.is_earlier_export, model_file=path, notes_file=notes_path)
    asked = {"audio": audio, "measure": measure, "path": companion and path}
    options = {name: value for name, value in asked.items() if value}
    with Outputs(paths, inputs=model.files, overwrite=overwrite, is_own=is_own) as outputs:
        with located(f"cannot export {path}"):
            made = form.write(model, **options)
        result: dict[str, Any] = {"file": str(path), "bytes": len(made.content)}
        if made.largest_error is not None:
            result["largest_error"] = made.largest_error
        if form.has_notes:
            outputs.write(notes_path, notes.as_bytes({**made.interface, **handover(model)}, made.content))
            result["notes"] = str(notes_path)
        if companion:
            outputs.write(companion, made.companion)
            result["companion"] = str(companion)
        outputs.write(path, made.content)
    return result | dict(made.report)


def _format(suffix: str) -> Format:
    built_in = [f".{name}" for name in formats.modules("to_")]
    if suffix in built_in:
        with needs_extra("export", suffix):
            importlib.import_module(f"{formats.__name__}.to_{suffix[1:]}")
    if suffix not in FORMATS:
        raise unknown("suffix", suffix, list(dict.fromkeys([*built_in, *FORMATS])))
    return FORMATS[suffix]
