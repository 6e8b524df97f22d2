"""`nervpy export`."""

import importlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy import formats
from nervpy.errors import NervpyError, located, needs_extra, unknown
from nervpy.files import PathLike, write_atomically
from nervpy.formats.handover import handover, random_frames
from nervpy.runtime.model import Model, load


class Exported(NamedTuple):
    content: bytes
    largest_error: float | None = None  # if it has been run in its runtime and compared with nervpy
    interface: dict[str, Any] | None = None  # its inputs, outputs and state, if notes go along with it


def export(model: PathLike | Model, out: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
    """Write the format that the suffix names: `.onnx`, `.tflite`, `.nerv`, `.gob`, or PyTorch's `.safetensors`.

    What else a program needs goes to OUT.json. If the check in the target runtime fails, nothing is written.
    Without `overwrite`, only an earlier export that has such notes is replaced.
    """
    model = model if isinstance(model, Model) else load(model, device="cpu")
    path = Path(out)
    notes = Path(f"{path}.json")
    if not path.parent.is_dir():
        raise NervpyError(f"{path.parent}: no such folder")
    if (suffix := path.suffix.lower()) not in (known := [f".{name}" for name in formats.modules("to_")]):
        raise unknown("suffix", suffix, known)
    if path.exists() and not notes.exists() and not overwrite:
        advice = "choose another name, or pass --overwrite"
        raise NervpyError(f"{path}: exists already, and is not known to be an earlier export; {advice}")
    with needs_extra("export", suffix):
        module = importlib.import_module(f"{formats.__name__}.to_{suffix[1:]}")
    with located(f"cannot export {path}"):
        content, error, interface = module.export(model)
    result = {"file": str(path), "bytes": len(content)} | ({} if error is None else {"largest_error": error})
    if interface is not None:
        write_atomically(notes, json.dumps(interface | handover(model), default=lambda array: array.tolist()).encode())
        result["notes"] = str(notes)
    write_atomically(path, content)
    return result


def largest_difference(model: Model, reimported: Model) -> float:
    frames = random_frames(model, 50, np.random.default_rng(0))
    wanted, found = model.run(*frames), reimported.run(*frames)
    if found.shape != wanted.shape or not (error := float(np.abs(found - wanted).max())) <= 1e-4:
        raise NervpyError("read back, it gives other outputs than the model does")
    return error
