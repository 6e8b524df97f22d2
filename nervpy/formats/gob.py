"""Go's gob encoding, as far as structs of ints, slices of ints or floats, and values that marshal themselves."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from nervpy.errors import NervpyError

INT, FLOAT, BYTES, STRING = 2, 4, 5, 6
SLICE, STRUCT, MARSHALER = 1, 2, 5  # fields of a type's definition
FIRST_ID = 65
MAX_DEPTH = 20
# A type is an id, a list with the type of its elements, or a dict of its fields' types.
type Type = int | list[Any] | dict[str, Any]
NAMED: Type = {"name": STRING, "id": INT}
DEFINITION: Type = {
    "array": {"named": NAMED, "element": INT, "length": INT},
    "slice": {"named": NAMED, "element": INT},
    "struct": {"named": NAMED, "fields": [NAMED]},
    "map": {"named": NAMED, "key": INT, "element": INT},
    **{name: {"named": NAMED} for name in ("gob", "binary", "text")},
}


class Decoder:
    """`start` is the content's offset in its file, for messages."""

    def __init__(self, content: bytes, start: int = 0) -> None:
        self._content = content
        self._start = start
        self._at = 0
        self._end = len(content)
        self._types: dict[int, Type] = {}

    def first_value(self) -> Any:
        """Whatever follows it is passed over, as Go does: its trainer overwrites files without truncating them."""
        while True:
            self._end = len(self._content)
            self._end = self._count() + self._at
            if (id := self._int()) > 0:
                value = self._value(id, 0)
            else:
                self._define(-id, self._value(DEFINITION, 0))
            if self._at != self._end:
                raise self._fault("a message is longer than its content")
            if id > 0:
                return value

    def _define(self, id: int, definition: Mapping[str, Any]) -> None:
        if "struct" in definition:
            self._types[id] = {k.get("name", ""): k.get("id", 0) for k in definition["struct"].get("fields", ())}
        elif "slice" in definition:
            self._types[id] = [definition["slice"].get("element", 0)]
        elif definition.keys() & {"gob", "binary", "text"}:
            self._types[id] = BYTES

    def _value(self, kind: Type, depth: int) -> Any:
        kind = self._types.get(kind, kind) if isinstance(kind, int) else kind
        if depth > MAX_DEPTH:
            raise self._fault("values nest too deeply")
        if kind == [FLOAT]:
            return np.array([self._bytes_of_uint() for _ in range(self._count())], "S8").view("<f8")
        if isinstance(kind, list):
            return [self._value(kind[0], depth + 1) for _ in range(self._count())]
        if isinstance(kind, dict):
            fields = list(kind.items())
            number = -1
            found = {}
            while step := self._uint():
                if (number := number + step) >= len(fields):
                    raise self._fault("a struct has no such field")
                found[fields[number][0]] = self._value(fields[number][1], depth + 1)
            return found
        if kind == BYTES:
            content = self._take(self._count())
            return Decoder(content, self._start + self._at - len(content))
        if kind == STRING:
            return self._take(self._count()).decode(errors="replace")
        if kind != INT:
            raise self._fault(f"the type {kind} is not one that the Go LSTM writes")
        return self._int()

    def _take(self, size: int) -> bytes:
        if self._at + size > self._end:
            raise self._fault("it is cut off")
        self._at += size
        return self._content[self._at - size : self._at]

    def _bytes_of_uint(self) -> bytes:
        """Eight, big-endian."""
        if (first := self._take(1))[0] >= 128 and first[0] < 248:
            raise self._fault("a number is malformed")
        return (first if first[0] < 128 else self._take(256 - first[0])).rjust(8, b"\0")

    def _uint(self) -> int:
        return int.from_bytes(self._bytes_of_uint())

    def _int(self) -> int:
        number = self._uint()
        return ~(number >> 1) if number & 1 else number >> 1

    def _count(self) -> int:
        if (count := self._uint()) > self._end - self._at:
            raise self._fault(f"it is cut off: {count} more items are promised")
        return count

    def _fault(self, cause: str) -> NervpyError:
        return NervpyError(f"byte {self._start + self._at}: damaged, or not the Go LSTM's gob: {cause}")


def uint(number: int) -> bytes:
    size = (number.bit_length() + 7) // 8
    return bytes([number]) if number < 128 else bytes([256 - size]) + number.to_bytes(size)


def integer(number: int) -> bytes:
    return uint(2 * number if number >= 0 else 2 * ~number + 1)


def sized(content: bytes) -> bytes:
    return uint(len(content)) + content


def sequence(items: list[bytes]) -> bytes:
    return uint(len(items)) + b"".join(items)


def floats(values: Any) -> bytes:
    return sequence([uint(int.from_bytes(struct.pack("<d", value))) for value in np.ravel(values).tolist()])


def record(*fields: bytes) -> bytes:
    """A struct with all its fields."""
    return b"".join(b"\1" + field for field in fields) + b"\0"


def named(name: str, id: int) -> bytes:
    return record(sized(name.encode()), integer(id))


def definition(id: int, name: str, kind: int, *details: bytes) -> bytes:
    return sized(integer(-id) + uint(kind + 1) + record(named(name, id), *details) + b"\0")
