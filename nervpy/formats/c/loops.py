"""Prints a stage of arithmetic. Values are fused into the loops that use them, unless that would repeat work."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from nervpy.formats.c import fourier, products, text
from nervpy.formats.c.bounds import Bounds
from nervpy.formats.c.expressions import IN_LANES, OPERATORS, bare, expression, is_long, working_type
from nervpy.formats.c.memory import LANES, Buffer, Memory
from nervpy.program.arithmetic import constant
from nervpy.program.program import Program
from nervpy.program.stages import Stage
from nervpy.program.values import COMPARISONS, REDUCTIONS, Value, placed

type Columns = tuple[Value, int]  # a value, from some column on
ON_MEMORY = ("affine", "filter", "lookup", "rfft", "irfft")  # they read and write whole buffers
LONGEST_INLINED = 60  # characters of an expression
UNROLLED_FROM, UNROLLED_UP_TO = 128, 8  # turns of a loop, and its operations


class StagePrinter:
    """`buffers` has the stage's inputs and states, and gets its outputs."""

    def __init__(
        self, program: Program, stage: Stage, buffers: Mapping[Value, Buffer], memory: Memory, bounds: Bounds
    ) -> None:
        self._program, self._memory, self._bounds = program, memory, bounds
        self.buffers, self.operations = dict(buffers), list[str]()
        self._scalars = {value: f"{buffer.name}[0]" for value, buffer in buffers.items() if not value.width}
        kept = _kept(stage)
        for value in stage.values:
            if value in self.buffers:
                continue
            if value.op in ON_MEMORY:
                self.buffers[value] = self._on_memory(value)
            elif not value.width:
                self._scalar(value)
            elif value in kept:
                self.buffers[value] = self._stored(value)
        for value in (*stage.outputs, *stage.updates.values()):
            if value not in self.buffers or (value in stage.updates and self.buffers[value] is buffers[value]):
                self.buffers[value] = self._stored(value)  # a state is about to change
        for old, new in stage.updates.items():
            self._copy(buffers[old], new)

    def _copy(self, target: Buffer, value: Value) -> None:
        if (source := self.buffers[value]).type == target.type:
            self.operations.append(f"memcpy({target.name}, {source.name}, {target.bytes});")
        else:
            self._fill(target, 0, value)

    def _new_buffer(self, value: Value, size: int = 0, type: str = "") -> Buffer:
        hint = self._program.origins.get(value) or value.op
        return self._memory.scratch(hint, type or self._bounds.type_of(value), size or max(value.width, 1))

    def _stored(self, value: Value) -> Buffer:
        buffer = self._new_buffer(value)
        for part, columns in placed(value.args if value.op == "concat" else [value]):
            self._fill(buffer, columns.start, part)
        return buffer

    def _on_memory(self, value: Value) -> Buffer:
        (arg,), hint = value.args, self._program.origins[value]
        x = self.buffers[arg] if arg in self.buffers else self._stored(arg)
        out = self._new_buffer(
            value, products.room_for(value), "int32_t" if value.grid and value.op != "lookup" else ""
        )
        printer = fourier.PRINTERS.get(value.op) or products.PRINTERS[value.op]
        self.operations += printer(value, out, x, self._memory, hint)
        return out

    def _scalar(self, value: Value) -> None:
        name = self._memory.name(value.op)
        if value.op not in REDUCTIONS:
            result = (
                expression(value, list(map(self._single, value.args)), self._bounds) if value.op != "gather" else ""
            )
            result = result or self._gathered(value, self._single(value.args[0]), False)
            self.operations.append(f"const {working_type(value)} {name} = {result};")
        else:
            (x,), is_sum = value.args, value.op == "row_sum"
            start = 0 if is_sum else self._bounds.of(x)[0] if value.grid else -np.inf
            fold = Value("add" if is_sum else "maximum", (value, x), 0, None, value.grid)
            loop = self._loop(x, lambda term: f"{name} = {bare(expression(fold, [name, term], self._bounds))};", False)
            self.operations.append(f"{working_type(value)} {name} = {text.number(start, not value.grid)};\n{loop}")
        self._scalars[value] = name

    def _single(self, value: Value) -> str:
        return self._scalars.get(value) or _literal(value)

    def _fill(self, buffer: Buffer, first: int, value: Value) -> None:
        place, cast = text.plus("i", first), "" if buffer.type == "float" else f"({buffer.type})"
        if not value.width:
            self.operations.append(f"{buffer.name}[{first}] = {cast}{self._single(value)};")
        elif buffer.type not in ("float", "int64_t") and all(self._suits_lanes(k) for k, _ in self._reached(value)):
            store = f"store_{buffer.type.removesuffix('_t')}({buffer.name} + {place}, {{}});"
            self.operations.append(self._loop(value, lambda result: store.format(bare(result)), True))
        else:
            store = f"{buffer.name}[{place}] = {cast}{{}};"
            self.operations.append(self._loop(value, lambda y: store.format(y if cast else bare(y)), False))

    def _is_leaf(self, value: Value) -> bool:
        return value in self.buffers or not value.width or value in self._program.constants

    def _sources(self, value: Value, first: int) -> list[Columns]:
        args = () if self._is_leaf(value) else value.args[:1] if value.op == "gather" else value.args
        return [(arg, (first + value.detail if value.op == "slice" else first) if arg.width else 0) for arg in args]

    def _reached(self, root: Value) -> list[Columns]:
        """What one turn of the root's loop needs, each after its sources."""
        found: dict[Columns, None] = {}
        pending = [((root, 0), False)]
        while pending:
            columns, is_ready = pending.pop()
            if is_ready:
                found[columns] = None
            elif columns not in found:
                pending += [(columns, True), *((source, False) for source in reversed(self._sources(*columns)))]
        return list(found)

    def _suits_lanes(self, value: Value) -> bool:
        if not value.grid or is_long(value):
            return False
        return value.op not in COMPARISONS if self._is_leaf(value) else value.op in (*IN_LANES, "slice", "spread")

    def _loop(self, root: Value, last_line: Callable[[str], str], in_lanes: bool) -> str:
        reached, lines, found = self._reached(root), list[str](), dict[Columns, str]()
        uses = Counter(source for columns in reached for source in self._sources(*columns))
        for value, first in reached:
            args = [found[source] for source in self._sources(value, first)]
            if self._is_leaf(value):
                result = self._loaded(value, first, in_lanes)
            elif value.op in ("slice", "spread"):
                result = args[0]
            elif value.op == "gather":
                result = self._gathered(value, args[0], in_lanes, has_spare_lanes=root.width % LANES > 0)
            else:
                result = expression(value, args, self._bounds, in_lanes)
            is_shared = uses[value, first] > 1 and value.width and value not in self._program.constants
            if value is not root and (is_shared or len(result) > LONGEST_INLINED):
                lines.append(f"const {working_type(value, in_lanes)} v{len(lines)} = {bare(result)};")
                result = f"v{len(lines) - 1}"
            found[value, first] = result
        operations = sum(not self._is_leaf(value) and value.op != "slice" for value, _ in reached)
        is_unrolled = root.width >= UNROLLED_FROM and operations <= UNROLLED_UP_TO and not in_lanes
        prefix = "UNROLLED " if is_unrolled else ""
        head = f"{prefix}for (int i = 0; i < {root.width}; {'i += LANES' if in_lanes else 'i++'})"
        return text.block(head, [*lines, last_line(found[root, 0])])

    def _loaded(self, value: Value, first: int, in_lanes: bool) -> str:
        is_constant = value in self._program.constants
        if not value.width or (is_constant and (constant(value) == constant(value)[0]).all()):
            return f"in_all_lanes({bare(self._single(value))})" if in_lanes else self._single(value)
        buffer = self._table(value) if is_constant else self.buffers[value]
        if in_lanes:
            return f"load_{buffer.type.removesuffix('_t')}({buffer.name} + {text.plus('i', first)})"
        return f"{buffer.name}[{text.plus('i', first)}]"

    def _table(self, value: Value) -> Buffer:
        return self._memory.table(self._program.origins.get(value) or "table", constant(value))

    def _gathered(self, value: Value, places: str, in_lanes: bool, has_spare_lanes: bool = False) -> str:
        table, low = self._table(value.args[1]), -value.detail
        high = low + table.size - 1
        if not self._bounds.is_within(value.args[0], low, high) or (in_lanes and has_spare_lanes):
            limits = (f"in_all_lanes({k})" if in_lanes else str(k) for k in (low, high))
            places = f"{'lanes_' if in_lanes else ''}clamp({places}, {', '.join(limits)})"
        if in_lanes:
            return f"gather_{table.type.removesuffix('_t')}({text.plus(table.name, value.detail)}, {places})"
        return f"{table.name}[{text.plus(places, value.detail)}]"


def _kept(stage: Stage) -> set[Value]:
    """The vectors that get a buffer. The others are computed where they are used."""
    kept = {*stage.outputs, *stage.updates.values(), *(k.args[0] for k in stage.values if k.op in ON_MEMORY)}
    in_memory = {*stage.inputs, *stage.updates, *(value for value in stage.values if value.op in ON_MEMORY)}
    uses: dict[Value, set[tuple[object, int, int]]] = {}  # each loop, with its first column and their number
    for value in (value for value in reversed(stage.values) if value not in in_memory):
        own = uses.get(value, set())
        is_repeated = sum(count for _, _, count in own) > value.width and not _is_cheap(value, in_memory)
        if value.width and (value in kept or value.op == "concat" or is_repeated):
            kept.add(value)
            own = {(value, 0, value.width)}
        for k, arg in enumerate(value.args):
            if value.op == "concat" or value.op in REDUCTIONS:
                uses.setdefault(arg, set()).add(((value, k), 0, arg.width))
            else:
                skipped = value.detail if value.op == "slice" else 0
                uses.setdefault(arg, set()).update((loop, first + skipped, count) for loop, first, count in own)
    return kept


def _is_cheap(value: Value, in_memory: set[Value]) -> bool:
    """Whether to compute it again costs less than to store and load it."""
    if value.op in ("slice", "spread", *COMPARISONS):
        return True
    vectors = [arg for arg in value.args if arg.width]
    return value.op in OPERATORS and len(vectors) == 1 and vectors[0] in in_memory


def _literal(value: Value) -> str:
    first = constant(value)[0]
    literal = text.number(first, first.dtype.kind == "f")
    return f"({literal})" if literal.startswith("-") else literal
