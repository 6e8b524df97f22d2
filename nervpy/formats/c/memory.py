"""Where values live: in constant tables, in the state's fields, or in scratch memory that operations share."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from nervpy.formats.c import text
from nervpy.formats.c.text import SIZES
from nervpy.program.grid import Array

type Items = Callable[[], Iterable[str]]
LANES = 4  # with Helium, a loop over integers writes so many at once


class Buffer(NamedTuple):
    name: str  # an expression for its first value's address
    type: str
    size: int

    @property
    def bytes(self) -> int:
        return self.size * SIZES[self.type]


class Memory:
    def __init__(self) -> None:
        self._tables: list[tuple[str, Items]] = []
        self.table_bytes = 0
        self.starts: list[str] = []  # the statements that reset the fields, once those are zero
        self._fields: list[Buffer] = []
        self._counters: list[str] = []
        self._scratch: dict[str, Buffer] = {}
        self._places: dict[str, int] = {}
        self._arenas: dict[str, int] = {}
        self._known: dict[Hashable, Buffer] = {}
        self._numbers = itertools.count(1)

    def name(self, hint: str) -> str:
        """It ends in a number, as no keyword or helper does."""
        return f"{text.identifier(hint).lower()}_{next(self._numbers)}"

    def table(self, hint: str, values: Array, type: str | None = None) -> Buffer:
        flat = values.reshape(-1)
        type = type or ("float" if flat.dtype.kind == "f" else text.whole_type(int(flat.min()), int(flat.max())))
        if (key := (type, flat.tobytes())) not in self._known:
            is_float = type == "float"
            self._known[key] = self.listed_table(
                hint, type, len(flat), lambda: (text.number(x, is_float) for x in flat)
            )
        return self._known[key]

    def listed_table(self, hint: str, type: str, size: int, items: Items, prefix: str = "") -> Buffer:
        table = Buffer(self.name(hint), type, size)
        self._tables.append((f"{prefix}static const {type} {table.name}[{size}]", items))
        self.table_bytes += table.bytes
        return table

    @cached_property
    def tables(self) -> list[str]:
        """Their definitions. Only these take time in proportion to the weights."""
        return [f"{declaration} = {{\n{text.listed(items())}\n}};" for declaration, items in self._tables]

    def field(self, hint: str, type: str, size: int, start: float = 0, is_public: bool = False) -> Buffer:
        self._fields.append(field := Buffer(hint if is_public else self.name(hint), type, size))
        if start:
            first = f"state->{field.name}[i] = {text.number(start, type == 'float')};"
            self.starts.append(f"for (int i = 0; i < {size}; i++) {first}")
        return field._replace(name=f"state->{field.name}")

    def counter(self, hint: str, start: int = 0) -> str:
        self._counters.append(name := self.name(hint))
        if start:
            self.starts.append(f"state->{name} = {start};")
        return f"state->{name}"

    def scratch(self, hint: str, type: str, size: int) -> Buffer:
        buffer = Buffer(self.name(hint), type, size)
        self._scratch[buffer.name] = buffer
        return buffer

    def allocate(self, operations: Sequence[str]) -> None:
        """A scratch buffer lives from the first of the operations that names it to the last.

        Each type has an arena of its own, since C lets a compiler assume that floats and integers never overlap.
        """
        lives: dict[str, list[int]] = {}
        for time, operation in enumerate(operations):
            for name in sorted(text.words(operation) & self._scratch.keys()):
                lives.setdefault(name, [time, time])[1] = time
        placed: list[tuple[Buffer, range]] = []
        for buffer in sorted(map(self._scratch.__getitem__, lives), key=lambda buffer: -buffer.size):
            (born, dies), size = lives[buffer.name], _rounded(buffer.size + (LANES - 1) * (buffer.type != "float"))
            taken = [
                at
                for other, at in placed
                if other.type == buffer.type and lives[other.name][0] <= dies and born <= lives[other.name][1]
            ]
            starts = sorted([0, *(at.stop for at in taken)])
            start = next(k for k in starts if all(k + size <= at.start or at.stop <= k for at in taken))
            placed.append((buffer, range(start, start + size)))
            self._places[buffer.name] = start
            self._arenas[buffer.type] = max(self._arenas.get(buffer.type, 0), start + size)

    def pointers(self, code: str) -> list[str]:
        """Declares the scratch buffers that a function uses."""
        used = text.words(code)
        return [
            f"{buffer.type} *const {name} = {text.plus(f'state->{_arena(buffer.type)}', self._places[name])};"
            for name, buffer in self._scratch.items()
            if name in used
        ]

    def members(self) -> list[str]:
        """Of the state, in an order that leaves no gaps and aligns each to a word."""
        return [f"{k.type} {k.name}" + (";" if k.name in self._counters else f"[{k.size}];") for k in self._members()]

    @property
    def state_bytes(self) -> int:
        sizes = [(member.bytes, SIZES[member.type]) for member in self._members()]
        return _rounded(sum(size for size, _ in sizes), max(alignment for _, alignment in sizes))

    def _members(self) -> list[Buffer]:
        arenas = [Buffer(_arena(type), type, size) for type, size in self._arenas.items()]
        counters = [Buffer(name, "int32_t", 1) for name in self._counters]
        return sorted([*arenas, *counters, *self._fields], key=lambda member: -SIZES[member.type])


def _arena(type: str) -> str:
    return f"scratch_{type.removesuffix('_t')}"


def _rounded(size: int, unit: int = LANES) -> int:
    return -(-size // unit) * unit
