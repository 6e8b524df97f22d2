"""Picks the parts of `support.c` that some code needs."""

import re
from functools import cache
from pathlib import Path

from nervpy.formats.c.text import words

type Part = tuple[set[str], str]  # the names that it defines, and its code


def needed_by(code: str) -> str:
    wanted, chosen = words(code), []
    for names, part in reversed(_parts()):
        if names & wanted:
            wanted |= words(re.sub(r"/\*.*?\*/", "", part, flags=re.DOTALL))
            chosen.append(part)
    return "".join(reversed(chosen)).strip()


@cache
def _parts() -> list[Part]:
    _, *pieces = re.split(r"^//: (.*)\n", Path(__file__).with_suffix(".c").read_text(), flags=re.MULTILINE)
    parts = [(set(names.split()), code) for names, code in zip(pieces[::2], pieces[1::2])]
    doubled = "|".join(name for names, _ in parts if "*" in names for name in names - {"*"})

    def long(code: str) -> str:
        return re.sub(rf"\b({doubled})\b", r"long_\1", code).replace("int32_t", "int64_t")

    longs = [(set(map(long, names)), long(code)) for names, code in parts if "*" in names]
    return parts + longs
