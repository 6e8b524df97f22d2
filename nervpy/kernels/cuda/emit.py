"""Writes a traced program as the source of a Triton kernel. Only numbers and names of its own go into it."""

from collections.abc import Mapping
from functools import reduce

from nervpy.kernels.cuda.meetings import meetings
from nervpy.kernels.cuda.products import GatheredProduct, Operand, SummedProduct
from nervpy.kernels.cuda.tiling import Tiling
from nervpy.kernels.cuda.traffic import Traffic
from nervpy.kernels.schedule import REDUCED, Schedule
from nervpy.kernels.stores import HASH_ROUNDS, HASH_SPREAD, Store
from nervpy.program.values import REDUCTIONS, SCALAR, Slot, Value, in_order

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
        self.held: dict[Slot, str] = {}  # what is in registers
        self.traffic = traffic = Traffic(schedule)
        self._reductions = {k.slot: k.value for stage in traffic.stages for k in stage if k.value.op in REDUCTIONS}
        self._before, self._body, self._after = list[str](), list[str](), list[str]()
        self._early = list[str]()  # before the step's first wait
        self._fetching, self._handing_on = list[str](), list[str]()  # for the next step
        self._names: dict[Value, str] = {}
        self._tiles: dict[int, tuple[str, str]] = {}
        self._count = 0
        self.shared_values = 0  # in `partials`, for each block of streams
        self._places: dict[Slot, str] = {}
        for slot in self._reductions if tiling.parts > 1 or tiling.by_stage else ():  # the same for every stage
            self._partials(slot)
        self._summed = {
            name: SummedProduct(self, product)
            for name, product in traffic.products.items()
            if SummedProduct.suits(self, product)
        }
        reads = traffic.reads([traffic.products[name] for name in self._summed], tiling.parts)
        self._exchanged = set[str]().union(*reads)
        self._waits = [is_loop and bool(names) for names in reads]
        # A matrix without a row for each frame is overwritten by the next step, so all must have read it by then.
        self._waits[0] |= is_loop and any(operands[k].kind != "frames" for k in self._exchanged & operands.keys())
        self.meets = tiling.parts > 1 and any(self._waits)
        self._meetings = meetings(tiling.parts if self.meets else 1)

    def source(self) -> str:
        if self._is_loop:
            self._carry_states()
        fetch_at = [self._stage(k) for k in range(len(self._waits)) if self._only_stage in (None, k)]
        at = next(filter(None, fetch_at), 0)
        self._body[at:at] = self._fetching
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
            "frame = first.to(tl.int64) * streams",  # a number: Triton would move a tensor between threads at each use
            f"partials += block.to(tl.int64) * {self.shared_values}",
            *self._before,
        ]
        body = [*self._early, *self._body, *self._handing_on, "frame += way * streams", "done += 1"]
        loop = ["while done < count:", *(f"    {line}" for line in body)] if self._is_loop else body
        parameters = [*self.pointers.values(), *numbers, "partials", "counters", "first", "count", "way", "streams"]
        lines = [*opening, "done = count * 0", *self._meetings.opening, *loop, *self._meetings.closing, *self._after]
        return f"def kernel({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)

    def let(self, expression: str, before_loop: bool = False) -> str:
        """A new variable."""
        name, self._count = f"v{self._count}", self._count + 1
        (self._before if before_loop else self._body).append(f"{name} = {expression}")
        return name

    def write(self, *lines: str) -> None:
        self._body += lines

    def rows_of(self, name: str, frame: str = "frame") -> str:
        """The address of each of this program's rows of a matrix."""
        kind, stride, _ = self.operands[name]
        start = f"{self.pointers[name]} + {frame} * {stride}" if kind == "frames" else self.pointers[name]
        return f"{start} + rows * {stride * (kind != 'shared')}"

    def shared_place(self, slot: Slot, size: int) -> str:
        """The address of so many values that a block's parts exchange.

        Steps take turns with two places, since one part may write the next step's while another reads this one's.
        """
        if slot not in self._places:
            size = -(-size // 4) * 4
            self._places[slot] = f"partials + {self.shared_values} + done % 2 * {size}"
            self.shared_values += 2 * size
        return self._places[slot]

    def _carry_states(self) -> None:
        for name in (name for name in self.operands if self.traffic.source(name) not in (None, name)):
            for slot, store in self.traffic.pieces(name).items():
                self.held[slot] = self.let(self._loading(slot, store.value.width, self.rows_of(name)), before_loop=True)

    def _stage(self, number: int) -> int | None:
        """Returns the line from which the program has time to spare, if it is to wait for others next."""
        stores, following = self.traffic.stages[number], (number + 1) % len(self._waits)
        if self._waits[number]:
            self.write(*self._meetings.wait)
        for value in in_order(k.value.args[0] if k.value.op in REDUCTIONS else k.value for k in stores):
            self._value(value)
        later = []
        for store in stores:
            if store.value.op in REDUCTIONS:
                self._reduce(store)
            elif store.slot.buffer in self._exchanged:
                self._store(store)
            else:
                later.append(store)
            if not store.accumulate and store.value.op not in REDUCTIONS:
                self._hold(store)
        for product in self._summed.values():
            product.share_if_ready()
        if self._waits[following]:
            self.write(*self._meetings.signal)
        spare_from = len(self._body)
        for store in later:
            self._store(store)
        return spare_from if self._waits[following] else None

    def _hold(self, store: Store) -> None:
        name = self.held[store.slot] = self._names[store.value]
        for slot, carried in self.held.items():
            if slot != store.slot and slot._replace(buffer=self.traffic.source(slot.buffer) or "") == store.slot:
                new = self.let(f"tl.broadcast_to({name}, {self._shape(store.value.width)})")
                self._handing_on.append(f"{carried} = {new}")

    def _value(self, value: Value) -> None:
        if value not in self._names:
            self._names[value] = self._computed(value, [self._names[arg] for arg in value.args])

    def _computed(self, value: Value, args: list[str]) -> str:
        match value.op:
            case "load":
                return self.held.get(value.detail) or self._load(value.detail, value.width)
            case "constant" | "width":
                number = value.width if value.detail is None else value.detail
                return self.let(f'tl.full((1, 1), float("{number!r}"), tl.float32)', before_loop=True)
            case "column":
                return self.let(f"{self.tile(value.width)[0]}.to(tl.float32)", before_loop=True)
            case "hash":
                bits = self.let(f"{args[0]}.to(tl.uint32) * {HASH_SPREAD} + {args[1]}.to(tl.uint32)")
                for shift, factor in HASH_ROUNDS:
                    bits = self.let(f"({bits} ^ ({bits} >> {shift})) * {factor}")
                return self.let(f"({bits} >> 8).to(tl.float32)")
        return self.let(EXPRESSIONS[value.op].format(*args))

    def _load(self, slot: Slot, width: int) -> str:
        if slot.buffer in self._summed:
            return self._summed[slot.buffer].result(slot, width)
        if product := self.traffic.products.get(slot.buffer):
            slots = [slot._replace(block=k) for k in range(slot.blocks)] if self._is_a_gate(slot) else [slot]
            self.held |= zip(slots, GatheredProduct(self, product, slots[0].first(width), width, len(slots)).blocks())
            return self.held[slot]
        if slot.buffer == REDUCED:
            return self._reduced(slot)
        kind, rows = self.operands[slot.buffer].kind, self.rows_of(slot.buffer) if slot.buffer in self.pointers else ""
        if kind == "numbers":
            return self.let(f"zero + n{slot.block}", before_loop=True)
        if self.traffic.source(slot.buffer):  # another multiprocessor may have written it
            return self.let(self._loading(slot, width, rows, more=', cache_modifier=".cg"'))
        if kind == "shared":
            offsets, inside = self._columns(slot, width)
            return self.let(f"tl.load({self.pointers[slot.buffer]} + {offsets}, {inside}, 0.0)", before_loop=True)
        if kind == "streams" or not self._is_loop:
            return self.let(self._loading(slot, width, rows), before_loop=kind == "streams")
        if width == SCALAR:  # unless it is carried, each thread loads its own copy, and need not be sent one
            self._early.append(f"early{len(self._early)} = {self._loading(slot, width, rows)}")
            return f"early{len(self._early) - 1}"
        name = self.let(self._loading(slot, width, rows), before_loop=True)
        ahead = self.rows_of(slot.buffer, "(frame + way * streams)")
        self._fetching.append(f"{name}_next = {self._loading(slot, width, ahead, 'live & (done + 1 < count)')}")
        self._handing_on.append(f"{name} = {name}_next")
        return name

    def _loading(self, slot: Slot, width: int, rows: str, wanted: str = "live", more: str = "") -> str:
        offsets, inside = self._columns(slot, width)
        return f"tl.load({rows} + {offsets}, {wanted} & {inside}, 0.0{more})"

    def _shape(self, width: int) -> str:
        return f"({self.tiling.rows}, {self.tiling.columns(width)})"

    def _store(self, store: Store) -> None:
        slot, width, name = store.slot, store.value.width, self._names[store.value]
        offsets, inside = self._columns(slot, width)
        owned = f"{inside} & (part == 0)" if width == SCALAR else inside
        if not store.accumulate:
            self.write(f"tl.store({self.rows_of(slot.buffer)} + {offsets}, {name}, live & {owned})")
            return
        shape = self._shape(width)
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
            f"{fold}(tl.where({self.tile(operand.width)[1]}, {self._names[operand]}, {neutral}), 1)[:, None]"
        )
        if self.tiling.parts == 1 and self._only_stage is None:
            self.held[store.slot] = own
        else:
            columns = f"tl.arange(0, {self.tiling.columns(operand.width)})[None, :]"
            self.write(f"tl.store({self._partials(store.slot)} + part + {columns}, {own}, live & ({columns} == 0))")

    def _reduced(self, slot: Slot) -> str:
        """The parts' shares are stored and loaded in the shape of what was reduced, to stay with the same threads."""
        (fold, neutral), (operand,) = FOLDS[self._reductions[slot].op], self._reductions[slot].args
        size, shares = self.tiling.columns(operand.width), []
        for first in range(0, self.tiling.parts, size):
            parts = f"({first} + tl.arange(0, {size})[None, :])"
            wanted = f"live & ({parts} < {self.tiling.parts})"
            shares.append(
                self.let(f'tl.load({self._partials(slot)} + {parts}, {wanted}, {neutral}, cache_modifier=".cg")')
            )
        combined = reduce(("{} + {}" if fold == "tl.sum" else "tl.maximum({}, {})").format, shares)
        return self.let(f"{fold}({combined}, 1)[:, None]")

    def _partials(self, slot: Slot) -> str:
        rows, parts = self.tiling.rows, self.tiling.parts
        return f"{self.shared_place(slot, rows * parts)} + tl.arange(0, {rows})[:, None] * {parts}"

    def tile(self, width: int) -> tuple[str, str]:
        """This program's column numbers for values of a width, and which of them exist."""
        if width not in self._tiles:
            size = self.tiling.columns(width)
            columns = self.let(f"part * {size * bool(width)} + tl.arange(0, {size})[None, :]", before_loop=True)
            self._tiles[width] = columns, self.let(f"{columns} < {max(width, 1)}", before_loop=True)
        return self._tiles[width]

    def _columns(self, slot: Slot, width: int) -> tuple[str, str]:
        columns, inside = self.tile(width)
        return f"({slot.first(width)} + {columns}) * {self.operands[slot.buffer].column}", inside

    def _is_a_gate(self, slot: Slot) -> bool:
        """Or else the product is split unevenly, and each part is made by itself."""
        return slot.span == 1 and slot.blocks <= self.schedule.blocks[slot.buffer]
