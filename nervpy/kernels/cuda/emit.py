"""Writes a traced program as the source of a Triton kernel. Only numbers and names of its own go into it."""

from collections.abc import Mapping, Sequence

from nervpy.kernels.cuda.products import Operand, ProductWriter
from nervpy.kernels.cuda.tiling import Tiling, power_of_two
from nervpy.kernels.schedule import REDUCED, Loop, Product, Schedule
from nervpy.kernels.stores import HASH_ROUNDS, HASH_SPREAD, STATE_PREFIX, Store
from nervpy.program.values import REDUCTIONS, SCALAR, Slot, Value, in_order

COUNTER_SPACING = 32  # each block of streams counts its meetings in a cache line of its own
EXPRESSIONS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "less": "{0} < {1}",
    "equal": "{0} == {1}",
    "where": "tl.where({0}, {1}, {2})",
    "spread": "{0}",
    "sqrt": "tl.sqrt({0})",
    "exp": "tl.exp({0})",
    "log": "tl.log({0})",
    "sigmoid": "1.0 / (1.0 + tl.exp(0.0 - {0}))",
    "tanh": "2.0 / (1.0 + tl.exp(-2.0 * {0})) - 1.0",
}
FOLDS = {"row_sum": ("tl.sum", "0.0"), "row_max": ("tl.max", 'float("-inf")')}


class KernelWriter:
    """The kernel takes each matrix in order, any numbers, and then `partials, counters, first, count, way, streams`.

    It runs `count` steps from `first`. With `only_stage` it runs that stage of one step, and leaves any reductions'
    parts in `partials` for the next launch.
    """

    def __init__(
        self,
        schedule: Schedule,
        operands: Mapping[str, Operand],
        tiling: Tiling,
        precision: str,
        is_loop: bool,
        only_stage: int | None = None,
    ) -> None:
        self.schedule, self.operands, self.tiling, self.precision = schedule, operands, tiling, precision
        self.pointers = {name: f"m{k}" for k, name in enumerate(operands) if operands[name].kind != "numbers"}
        self._is_loop, self._only_stage = is_loop, only_stage
        self._products = {phase.result: phase for phase in schedule.phases if isinstance(phase, Product)}
        self._reductions = {
            k.slot: k.value for stage in schedule.stages for k in _stores(stage) if k.value.op in REDUCTIONS
        }
        self._before, self._body, self._after = list[str](), list[str](), list[str]()
        self._held: dict[Slot, str] = {}  # what is in registers
        self._names: dict[Value, str] = {}
        self._tiles: dict[int, tuple[str, str]] = {}

    def source(self) -> str:
        for number, stage in enumerate(self.schedule.stages):
            if self._only_stage in (None, number):
                self._stage(
                    _stores(stage),
                    must_meet=self._only_stage is None and (self._is_loop or (self.tiling.parts > 1 and number > 0)),
                )
        numbers = [
            f"n{k}"
            for name, each in self.operands.items()
            if each.kind == "numbers"
            for k in range(self.schedule.columns[name])
        ]
        opening = [
            "block, part = tl.program_id(0), tl.program_id(1)",
            f"rows = block.to(tl.int64) * {self.tiling.rows} + tl.arange(0, {self.tiling.rows})[:, None]",
            "live = rows < streams",
            "zero = tl.zeros((1, 1), tl.float32)",
            *self._before,
        ]
        body = ["frames = (first + way * done).to(tl.int64) * streams + rows", *self._body, "done += 1"]
        loop = ["while done < count:", *(f"    {line}" for line in body)] if self._is_loop else body
        parameters = [*self.pointers.values(), *numbers, "partials", "counters", "first", "count", "way", "streams"]
        lines = [*opening, "done = count * 0", "met = count * 0", *loop, *self._after]
        return f"def kernel({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)

    def let(self, expression: str, before_loop: bool = False) -> str:
        """A new variable."""
        name = f"v{len(self._before) + len(self._body)}"
        (self._before if before_loop else self._body).append(f"{name} = {expression}")
        return name

    def write(self, *lines: str) -> None:
        self._body += lines

    def rows_of(self, name: str) -> str:
        """The address of each of this program's rows of a matrix."""
        kind, stride, _ = self.operands[name]
        return f"{self.pointers[name]} + {'frames' if kind == 'frames' else 'rows'} * {stride * (kind != 'shared')}"

    def _stage(self, stores: Sequence[Store], must_meet: bool) -> None:
        values = in_order(store.value.args[0] if store.value.op in REDUCTIONS else store.value for store in stores)
        is_shared_out = must_meet and self.tiling.parts > 1
        counter = f"counters + {COUNTER_SPACING} * block"
        if must_meet:
            self.write("tl.debug_barrier()")
        if is_shared_out:
            self.write(f'tl.atomic_add({counter}, 1, sem="release")', f"met += {self.tiling.parts}")
        for value in values:  # what no program writes is fetched while the others catch up
            if value.op == "load" and self._is_steady(value.detail.buffer):
                self._value(value)
        if is_shared_out:
            self.write(f'while tl.atomic_add({counter}, 0, sem="acquire") < met:', "    pass")
        for value in values:
            self._value(value)
        for store in stores:
            (self._reduce if store.value.op in REDUCTIONS else self._store)(store)

    def _value(self, value: Value) -> None:
        if value not in self._names:
            self._names[value] = self._computed(value, [self._names[arg] for arg in value.args])

    def _computed(self, value: Value, args: list[str]) -> str:
        match value.op:
            case "load":
                return self._held.get(value.detail) or self._load(value.detail, value.width)
            case "constant" | "width":
                number = value.width if value.detail is None else value.detail
                return self.let(f'tl.full((1, 1), float("{number!r}"), tl.float32)', before_loop=True)
            case "column":
                return self.let(f"{self._tile(value.width)[0]}.to(tl.float32)", before_loop=True)
            case "hash":
                bits = self.let(f"{args[0]}.to(tl.uint32) * {HASH_SPREAD} + {args[1]}.to(tl.uint32)")
                for shift, factor in HASH_ROUNDS:
                    bits = self.let(f"({bits} ^ ({bits} >> {shift})) * {factor}")
                return self.let(f"({bits} >> 8).to(tl.float32)")
        return self.let(EXPRESSIONS[value.op].format(*args))

    def _load(self, slot: Slot, width: int) -> str:
        if slot.buffer in self._products:
            slots = [slot._replace(block=k) for k in range(slot.blocks)] if self._is_a_gate(slot) else [slot]
            writer = ProductWriter(self, self._products[slot.buffer], slots[0].first(width), width, len(slots))
            self._held |= zip(slots, writer.blocks())
            return self._held[slot]
        if slot.buffer == REDUCED:
            fold, neutral = FOLDS[self._reductions[slot].op]
            parts = self.let(f"tl.arange(0, {power_of_two(self.tiling.parts)})[None, :]", before_loop=True)
            mask = f"live & ({parts} < {self.tiling.parts})"
            found = f'tl.load({self._partials(slot)} + {parts}, {mask}, {neutral}, cache_modifier=".cg")'
            return self.let(f"{fold}({found}, 1)[:, None]")
        kind, is_steady = self.operands[slot.buffer].kind, self._is_steady(slot.buffer)
        if kind == "numbers":
            return self.let(f"zero + n{slot.block}", before_loop=True)
        offsets, inside = self._columns(slot, width)
        if kind == "shared" and is_steady:
            return self.let(f"tl.load({self.pointers[slot.buffer]} + {offsets}, {inside}, 0.0)", before_loop=True)
        cache = "" if is_steady else ', cache_modifier=".cg"'  # another multiprocessor may have written it
        return self.let(
            f"tl.load({self.rows_of(slot.buffer)} + {offsets}, live & {inside}, 0.0{cache})",
            is_steady and kind == "streams",
        )

    def _store(self, store: Store) -> None:
        slot, width, name = store.slot, store.value.width, self._names[store.value]
        offsets, inside = self._columns(slot, width)
        owned = f"{inside} & (part == 0)" if width == SCALAR else inside
        if not store.accumulate:
            self._held[slot] = name
            self.write(f"tl.store({self.rows_of(slot.buffer)} + {offsets}, {name}, live & {owned})")
            return
        shape = f"({self.tiling.rows}, {self.tiling.columns(width)})"
        if self.operands[slot.buffer].kind != "shared":
            terms = f"tl.broadcast_to({name}, {shape})"
            self.write(
                f'tl.atomic_add({self.rows_of(slot.buffer)} + {offsets}, {terms}, live & {owned}, sem="relaxed")'
            )
            return
        total = self.let(f"tl.zeros({shape}, tl.float32)", before_loop=True)
        self.write(f"{total} += tl.where(live, {name}, 0.0)")
        places = f"{self.pointers[slot.buffer]} + {offsets}"
        self._after.append(f'tl.atomic_add({places}, tl.sum({total}, 0)[None, :], {owned}, sem="relaxed")')

    def _reduce(self, store: Store) -> None:
        (fold, neutral), (operand,) = FOLDS[store.value.op], store.value.args
        own = self.let(
            f"{fold}(tl.where({self._tile(operand.width)[1]}, {self._names[operand]}, {neutral}), 1)[:, None]"
        )
        if self.tiling.parts == 1 and self._only_stage is None:
            self._held[store.slot] = own
        else:
            self.write(f"tl.store({self._partials(store.slot)} + part, {own}, live)")

    def _partials(self, slot: Slot) -> str:
        return f"partials + (rows * {slot.blocks} + {slot.block}) * {self.tiling.parts}"

    def _tile(self, width: int) -> tuple[str, str]:
        """This program's column numbers for values of a width, and which of them exist."""
        if width not in self._tiles:
            size = self.tiling.columns(width)
            columns = self.let(f"part * {size * bool(width)} + tl.arange(0, {size})[None, :]", before_loop=True)
            self._tiles[width] = columns, self.let(f"{columns} < {max(width, 1)}", before_loop=True)
        return self._tiles[width]

    def _columns(self, slot: Slot, width: int) -> tuple[str, str]:
        columns, inside = self._tile(width)
        return f"({slot.first(width)} + {columns}) * {self.operands[slot.buffer].column}", inside

    def _is_a_gate(self, slot: Slot) -> bool:
        """Or else the product is split unevenly, and each part is made by itself."""
        return slot.span == 1 and slot.blocks <= self.schedule.blocks[slot.buffer]

    def _is_steady(self, name: str) -> bool:
        """A state's `old` is the `new` of the step before."""
        return name in self.operands and name not in self.schedule.written and not name.startswith(STATE_PREFIX)


def _stores(stage: Sequence[Product | Loop]) -> list[Store]:
    return [store for phase in stage if isinstance(phase, Loop) for store in phase.stores]
