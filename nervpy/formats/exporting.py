"""`nervpy export`."""

import importlib
import json
import pkgutil
from pathlib import Path
from typing import Any, NamedTuple

from nervpy import formats
from nervpy.errors import NervpyError, located, unknown
from nervpy.files import PathLike, write_atomically
from nervpy.formats.handover import handover
from nervpy.runtime.model import Model, load


class Exported(NamedTuple):
    """A model that has been run in its runtime and compared with nervpy."""

    content: bytes
    largest_error: float
    interface: dict[str, Any]  # its inputs, outputs and state


def export(model: PathLike | Model, out: PathLike) -> dict[str, Any]:
    """Write the format that the suffix names: `.onnx`, `.tflite`, or the parameters alone as `.nerv`.

    What else a program needs goes to OUT.json. If the check in the target runtime fails, nothing is written.
    """
    model, path = model if isinstance(model, Model) else load(model, device="cpu"), Path(out)
    known = [f".{found.name[3:]}" for found in pkgutil.iter_modules(formats.__path__) if found.name.startswith("to_")]
    if not path.parent.is_dir():
        raise NervpyError(f"{path.parent}: no such folder")
    if (suffix := path.suffix.lower()) == ".nerv":
        model.params.save(path)
        return {"file": str(path)}
    if suffix not in known:
        raise unknown("suffix", suffix, [*known, ".nerv"])
    try:
        module = importlib.import_module(f"{formats.__name__}.to_{suffix[1:]}")
    except ImportError as error:
        raise NervpyError(f"{suffix} needs {error.name}: in nervpy's folder, run pip install '.[export]'") from None
    with located(f"cannot export {path}"):
        exported: Exported = module.export(model)
    notes = Path(f"{path}.json")
    write_atomically(
        notes, json.dumps(exported.interface | handover(model), default=lambda array: array.tolist()).encode()
    )
    write_atomically(path, exported.content)
    return {
        "file": str(path),
        "notes": str(notes),
        "bytes": len(exported.content),
        "largest_error": exported.largest_error,
    }
