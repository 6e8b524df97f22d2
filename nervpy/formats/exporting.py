"""`nervpy export`."""

import importlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy import formats
from nervpy.errors import NervpyError, located, needs_extra, unknown
from nervpy.files import PathLike
from nervpy.formats import notes
from nervpy.formats.handover import handover, random_frames
from nervpy.outputs import Outputs
from nervpy.runtime.model import Model, load


class Exported(NamedTuple):
    content: bytes
    largest_error: float | None = None  # if it has been run in its runtime and compared with nervpy
    interface: Mapping[str, Any] = {}  # its inputs, outputs and state, for the notes


def export(model: PathLike | Model, out: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
    """Write the format that the suffix names: `.onnx`, `.tflite`, `.nerv`, `.gob`, or PyTorch's `.safetensors`.

    What else a program needs goes to OUT.json. If the check in the target runtime fails, nothing is written.
    Without `overwrite`, only an earlier export that has such notes is replaced, if neither file has been changed.
    """
    path, notes_path = Path(out), Path(f"{out}.json")
    if (suffix := path.suffix.lower()) not in (known := [f".{name}" for name in formats.modules("to_")]):
        raise unknown("suffix", suffix, known)
    with needs_extra("export", suffix):
        module = importlib.import_module(f"{formats.__name__}.to_{suffix[1:]}")
    model = model if isinstance(model, Model) else load(model, device="cpu")
    paths = [path, notes_path] if module.HAS_NOTES else [path]
    is_own = partial(notes.is_earlier_export, model_file=path, notes_file=notes_path)
    with Outputs(paths, inputs=model.files, overwrite=overwrite, is_own=is_own) as outputs:
        with located(f"cannot export {path}"):
            content, error, interface = module.export(model)
        result = {"file": str(path), "bytes": len(content)} | ({} if error is None else {"largest_error": error})
        if module.HAS_NOTES:
            outputs.write(notes_path, notes.as_bytes({**interface, **handover(model)}, content))
            result["notes"] = str(notes_path)
        outputs.write(path, content)
    return result


def largest_difference(model: Model, reimported: Model) -> float:
    frames = random_frames(model, 50, np.random.default_rng(0))
    wanted, found = model.run(*frames), reimported.run(*frames)
    if found.shape != wanted.shape or not (error := float(np.abs(found - wanted).max())) <= 1e-4:
        raise NervpyError("read back, it gives other outputs than the model does")
    return error
