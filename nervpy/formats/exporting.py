"""`nervpy export`."""

import importlib
from functools import partial
from pathlib import Path
from typing import Any

from nervpy import formats
from nervpy.errors import NervpyError, located, needs_extra, unknown
from nervpy.files import PathLike
from nervpy.formats import notes
from nervpy.formats.base import FORMATS, Format
from nervpy.formats.handover import handover
from nervpy.outputs import Outputs
from nervpy.runtime.model import Model, load


def export(model: PathLike | Model, out: PathLike, *, audio: bool = False, overwrite: bool = False) -> dict[str, Any]:
    """Write the format that the suffix names: `.onnx`, `.tflite`, `.nerv`, `.gob`, or PyTorch's `.safetensors`.

    With `audio`, an ONNX graph takes samples. What else a program needs goes to OUT.json. If the check in the target
    runtime fails, nothing is written. Without `overwrite`, only an earlier export that has such notes is replaced, if
    neither file has been changed.
    """
    path, notes_path = Path(out), Path(f"{out}.json")
    write, has_notes, takes_audio = _format(path.suffix.lower())
    if audio and not takes_audio:
        raise NervpyError(f"{path}: this format cannot take audio; --audio is for .onnx")
    model = model if isinstance(model, Model) else load(model, device="cpu")
    paths = [path, notes_path] if has_notes else [path]
    is_own = partial(notes.is_earlier_export, model_file=path, notes_file=notes_path)
    with Outputs(paths, inputs=model.files, overwrite=overwrite, is_own=is_own) as outputs:
        with located(f"cannot export {path}"):
            content, error, interface, report = write(model, audio=True) if audio else write(model)
        result = {"file": str(path), "bytes": len(content)} | ({} if error is None else {"largest_error": error})
        if has_notes:
            outputs.write(notes_path, notes.as_bytes({**interface, **handover(model)}, content))
            result["notes"] = str(notes_path)
        outputs.write(path, content)
    return result | dict(report)


def _format(suffix: str) -> Format:
    built_in = [f".{name}" for name in formats.modules("to_")]
    if suffix in built_in:
        with needs_extra("export", suffix):
            importlib.import_module(f"{formats.__name__}.to_{suffix[1:]}")
    if suffix not in FORMATS:
        raise unknown("suffix", suffix, list(dict.fromkeys([*built_in, *FORMATS])))
    return FORMATS[suffix]
