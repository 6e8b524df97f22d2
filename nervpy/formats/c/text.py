"""Numbers, names and users' text, as C."""

import math
import re
import textwrap
from collections.abc import Iterable

import numpy as np

COLUMNS = 116
SIZES = {"int64_t": 8, "float": 4, "int32_t": 4, "int16_t": 2, "int8_t": 1}  # the most strictly aligned first


def number(x: float | np.number, is_float: bool) -> str:
    if not is_float:
        whole = int(x)
        return "INT32_MIN" if whole == -(2**31) else f"{whole}LL" if abs(whole) >= 2**31 else str(whole)
    if not math.isfinite(x):
        return "NAN" if math.isnan(x) else "INFINITY" if x > 0 else "-INFINITY"
    return f"{np.float32(x)!s}f"


def whole_type(low: int, high: int) -> str:
    bits = next(bits for bits in (8, 16, 32, 64) if bits == 64 or -(1 << bits - 1) <= low <= high < 1 << bits - 1)
    return f"int{bits}_t"


def identifier(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return plain if plain[:1].isalpha() else f"model_{plain}".rstrip("_")


def string(text: str) -> str:
    """In UTF-8. An octal escape ends by itself, and a question mark could begin a trigraph."""
    content = text.encode(errors="replace")
    return '"' + "".join(chr(k) if 32 <= k < 127 and chr(k) not in '"\\?' else f"\\{k:03o}" for k in content) + '"'


def remark(text: str) -> str:
    """What can stand in a comment without ending it."""
    return re.sub(r"[^A-Za-z0-9 _.,+-]", "_", text)


def comment(text: str) -> str:
    return "\n   ".join(textwrap.wrap(f"/* {text} */", COLUMNS))


def listed(items: Iterable[str]) -> str:
    """The lines of an initialiser. No item has a space."""
    lines, length = [[""]], 0
    for item in items:
        if (length := length + len(item) + 2) > COLUMNS:
            lines.append([""])
            length = len(item) + 2
        lines[-1].append(f"{item},")
    return "\n".join("   " + " ".join(line) for line in lines)


def block(head: str, lines: Iterable[str]) -> str:
    return f"{head} {{\n".lstrip() + "".join(textwrap.indent(line, "    ") + "\n" for line in lines) + "}"


def plus(expression: str, offset: int) -> str:
    return f"{expression} + {offset}" if offset > 0 else f"{expression} - {-offset}" if offset else expression


def words(code: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", code))
