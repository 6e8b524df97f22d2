"""C99 for a microcontroller or a desktop: NAME.c and NAME.h."""

import hashlib
import re
from pathlib import Path
from typing import Any

from nervpy.errors import NervpyError
from nervpy.formats.base import Exported, register_format
from nervpy.formats.c import checking, costs, running, text
from nervpy.formats.c.models import printed
from nervpy.formats.c.self_test import self_test
from nervpy.runtime.model import Model

# A header of such a name would stand in for the C library's own.
STANDARD_HEADERS = "assert ctype errno features float limits math signal stddef stdint stdio stdlib string time".split()
SEAL = "\n/* `nervpy export` replaces this file unless it has been changed: {} */\n"


def is_earlier_export(file: Path) -> bool:
    content = file.read_bytes().decode("latin-1").replace("\r\n", "\n")
    return _sealed(content[: -len(_sealed(""))]) == content.encode("latin-1")


@register_format(".c", has_notes=False, takes_audio=True, companion=".h", is_own=is_earlier_export, can_measure=True)
def export(model: Model, path: Path, audio: bool = False, measure: bool = False) -> Exported:
    """It takes samples whenever the model can, so `audio` only insists on that."""
    if re.search(r"[^\w .+-]", path.stem, re.ASCII) or path.stem.lower() in STANDARD_HEADERS:
        raise NervpyError("a C file's name takes ASCII letters, digits and _ - + . and cannot be a standard header's")
    if measure:
        costs.require_board_tools()
    code, name = printed(model, audio or None), _prefix(path.stem)
    test, examples = self_test(model, code), checking.examples(model, code)
    report: dict[str, Any] = {"prefix": name, **costs.estimated(code), "is_checked": bool(running.host_compiler())}
    error = checking.largest_error(model, code, examples, self_test=test, name=name) if report["is_checked"] else None
    if measure:
        report["boards"] = costs.measured(code, examples[-1])
    source, header = code.files(name, f"{path.stem}.h", test)
    return Exported(_sealed(source), error, report=report, companion=_sealed(header))


def _prefix(stem: str) -> str:
    return stem if re.fullmatch(r"[A-Za-z]\w*", stem) else text.identifier(stem)


def _sealed(content: str) -> bytes:
    checksum = hashlib.sha256(content.encode("latin-1")).hexdigest()[:16]
    return (content + SEAL.format(checksum)).encode("latin-1")
