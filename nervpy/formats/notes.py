"""FILE.json, which goes along with an export. Its checksums show that neither file has been changed since."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

CHECKSUMS = "sha256"
ALWAYS_THERE = {"features", "labels", "test_vector"}
# Version 0.1.0 wrote no checksums, so its models go by names inside them. Its state dicts have none to go by.
MARKS_OF_0_1_0 = {".onnx": rb"nervpy", ".tflite": rb"/ltp|/w_f"}


def as_bytes(notes: Mapping[str, Any], model: bytes) -> bytes:
    plain = json.loads(json.dumps(notes, default=lambda array: array.tolist()))
    checksums = {"model": _checksum(model), "notes": _checksum(json.dumps(plain).encode())}
    return json.dumps(plain | {CHECKSUMS: checksums}).encode()


def is_earlier_export(file: Path, model_file: Path, notes_file: Path) -> bool:
    """Whether `file`, which is one of the other two, is as `export` wrote it."""
    try:
        notes = json.loads(notes_file.read_bytes())
    except (ValueError, RecursionError):
        return False
    if not isinstance(notes, dict) or not notes.keys() >= ALWAYS_THERE:
        return False
    if CHECKSUMS not in notes:
        mark = MARKS_OF_0_1_0.get(model_file.suffix.lower())
        return file == notes_file or bool(mark and re.search(mark, model_file.read_bytes()))
    checksums = notes.pop(CHECKSUMS)
    if not isinstance(checksums, dict):
        return False
    if file == notes_file:
        return checksums.get("notes") == _checksum(json.dumps(notes).encode())
    return checksums.get("model") == _checksum(model_file.read_bytes())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
