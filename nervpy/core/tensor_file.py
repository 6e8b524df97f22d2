"""The safetensors file behind a checkpoint: named arrays, one JSON value of metadata, and a checksum over both."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from nervpy.cumat import Matrix, to_host
from nervpy.errors import NervpyError
from nervpy.files import accessing
from nervpy.outputs import write_file

FORMAT_VERSION = 2
KEY = "nervpy"


def write(path: Path, tensors: Mapping[str, Matrix], metadata: Mapping[str, Any], overwrite: bool = False) -> None:
    arrays = {name: np.ascontiguousarray(to_host(tensor)) for name, tensor in tensors.items()}
    content = json.loads(json.dumps({"format": FORMAT_VERSION, **metadata}))
    content["checksum"] = _checksum(arrays, content)
    write_file(path, safetensors.numpy.save(arrays, {KEY: json.dumps(content)}), overwrite=overwrite, is_own=_is_own)


def _is_own(path: Path) -> bool:
    """An earlier checkpoint, or the empty file that `tempfile` makes for one."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return KEY in (file.metadata() or {})
    except safetensors.SafetensorError:
        return not path.stat().st_size


def read(path: Path) -> tuple[dict[str, Matrix], dict[str, Any]]:
    """The arrays and the metadata, which is empty for a file that another program wrote."""
    try:
        with accessing(path), safetensors.safe_open(path, "numpy") as file:
            arrays = _arrays(path, file)
            text = (file.metadata() or {}).get(KEY)
        if text is None:
            return arrays, {}
        content = dict(json.loads(text))
        version, checksum = int(content["format"]), content.pop("checksum")
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise NervpyError(f"{path}: damaged, or not a checkpoint ({error})") from None
    if version > FORMAT_VERSION:
        raise NervpyError(
            f"{path}: has format version {version}, and this nervpy reads up to {FORMAT_VERSION}; upgrade"
        )
    if checksum != _checksum(arrays, content):
        raise NervpyError(f"{path}: damaged (its content does not match its checksum)")
    return arrays, content


def _arrays(path: Path, file: Any) -> dict[str, Matrix]:
    """NumPy has no bfloat16, which is the upper half of a float32, so such tensors are widened."""
    types = {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    for name, kind in types.items():
        if kind.startswith(("F4", "F6_", "F8_", "C64")):
            raise NervpyError(f"{path}: its {name} is of type {kind}; save it as float32, float16 or bfloat16")
    widened = {}
    if "BF16" in types.values():
        for name, raw in safetensors.deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
            if raw["dtype"] == "BF16":
                bits = np.frombuffer(raw["data"], "<u2").astype(np.uint32) << 16
                widened[name] = bits.view(np.float32).reshape(raw["shape"])
    return {name: widened[name] if name in widened else file.get_tensor(name) for name in types}


def _checksum(arrays: Mapping[str, Matrix], content: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum))
    return checksum
