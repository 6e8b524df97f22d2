"""The Lua tables in chunk files, read and written as data. Nothing is ever executed."""

import math
import re
from typing import Any

from nervpy.errors import NervpyError

MAX_DEPTH = 100
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
KEYWORDS = (
    "and break do else elseif end false for function goto if in local nil not or repeat return then true until while"
).split()
NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\", '"': '"', "'": "'"}


def loads(text: str) -> Any:
    """A table with only list items becomes a list; any other a dict, its list items keyed from 1."""
    reader = _Reader(text)
    value = reader.value(0)
    reader.expect(r"\Z", "the end")
    return value


def dumps(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return repr(float(value))
    if isinstance(value, str):
        quote = "'" if '"' in value and "'" not in value else '"'
        return quote + re.sub(rf"[\\{quote}\x00-\x1f]", _escape, value) + quote
    if isinstance(value, list | tuple):
        return "{" + ",".join(map(dumps, value)) + "}"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_key(key)}={dumps(item)}" for key, item in value.items()) + "}"
    raise NervpyError(f"{value!r} cannot be stored in a parameter's info")


def _key(key: Any) -> str:
    return key if isinstance(key, str) and re.fullmatch(NAME, key) and key not in KEYWORDS else f"[{dumps(key)}]"


def _escape(match: re.Match[str]) -> str:
    letters = {character: letter for letter, character in ESCAPES.items()}
    return "\\" + letters.get(match[0], f"{ord(match[0]):03d}")


def _unescape(match: re.Match[str]) -> str:
    # Nerv writes backslashes bare, so one that starts no known escape stands for itself.
    return chr(int(match[1])) if match[1].isdecimal() else ESCAPES.get(match[1], match[0])


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def take(self, pattern: str) -> str | None:
        if match := re.compile(rf"\s*({pattern})").match(self.text, self.at):
            self.at = match.end()
            return match[1]
        return None

    def expect(self, pattern: str, meaning: str) -> str:
        if (found := self.take(pattern)) is None:
            raise NervpyError(f"expected {meaning} at {self.text[self.at : self.at + 20]!r}")
        return found

    def scalar(self) -> Any:
        token = self.expect(rf"{STRING}|{NUMBER}|true\b|false\b", "a number, string, boolean or table")
        if token[0] in "\"'":
            return re.sub(r"\\(\d{1,3}|.)", _unescape, token[1:-1])
        if token in ("true", "false"):
            return token == "true"
        return int(token) if re.fullmatch(r"-?\d{1,100}", token) else float(token)

    def value(self, depth: int) -> Any:
        if not self.take(r"\{"):
            return self.scalar()
        if depth > MAX_DEPTH:
            raise NervpyError(f"tables nest more than {MAX_DEPTH} deep")
        items, keyed = [], {}
        while not self.take(r"\}"):
            if self.take(r"\["):
                key = self.scalar()
                self.expect(r"\]\s*=", "']='")
                keyed[key] = self.value(depth + 1)
            elif name := self.take(rf"{NAME}\s*="):
                keyed[name[:-1].strip()] = self.value(depth + 1)
            else:
                items.append(self.value(depth + 1))
            self.expect(r"[,;]|(?=\})", "',' or '}'")
        return items if items and not keyed else dict(enumerate(items, 1)) | keyed
