"""Cuts a program into phases: loops over the columns of a row, with products and reductions between them."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from nervpy.kernels.stores import SHARED_PREFIX, Store, Stores
from nervpy.program.values import REDUCTIONS, SCALAR, Slot, Value, in_order, load, substitute

REDUCED = "reduced"  # the scratch matrix with a column for each reduction


class Product(NamedTuple):
    """result = operand @ weights, each a named matrix."""

    operand: str
    weights: str
    result: str


class Loop(NamedTuple):
    """Stores of one width, and the slot that shows that width. A stored value may be a reduction."""

    extent: Slot
    stores: tuple[Store, ...]
    is_shared: bool  # the first stream does it for all


class Schedule:
    """The phases of a program. The operand of each product must be a matrix that the program loads or stores."""

    def __init__(self, program: Stores, rounded: Collection[str] = ()) -> None:
        """What is stored in a `rounded` matrix is never read back in its place."""
        self._program, self.rounded = program, rounded
        values = in_order(store.value for store in program)
        self._spills: dict[Value, Slot] = {}  # terms of sums over the streams that a later stage needs too
        self._homes: dict[Value, Slot] = {}  # where the results of products and reductions are kept
        self._stage: dict[Value, int] = {}
        self.scratch: dict[str, int] = {}  # the columns of each matrix that has a row for each stream
        self.totals: list[str] = []  # those of them that have one row, which sums the streams from 0 at each step
        products = self._place(values)
        reductions = [Store(slot, value) for value, slot in self._homes.items() if value.op in REDUCTIONS]
        slots = {value.detail: value.width for value in values if value.op == "load"}
        slots |= {slot: value.width for value, slot in self._homes.items()}
        slots |= {slot: value.width for value, slot in self._spills.items()}
        slots |= {store.slot: store.value.width for store in program}
        self.columns = {slot.buffer: slot.columns(width) for slot, width in slots.items()}
        for value in (value for value in values if value.op == "load"):
            if value.detail.columns(value.width) != self.columns[value.detail.buffer]:
                raise ValueError(f"{value.detail.buffer} is used at two different widths")
        self.written = {store.slot.buffer for store in program}
        self._extents = {width: slot for slot, width in slots.items()}

        stages = {store: self._stage[store.value] for store in program}
        stages |= {store: self._stage[store.value] - 1 for store in reductions}
        for value, home in self._homes.items():
            if value.op in ("stream_sum", "shared"):
                stages[Store(home, value.args[0], accumulate=value.op == "stream_sum")] = self._stage[value] - 1
        stages |= {Store(slot, value): self._stage[value] for value, slot in self._spills.items()}
        self.blocks = Counter(slot.buffer for slot in self._homes.values())  # how many parts of each are used
        self.stages: list[list[Product | Loop]] = [
            [*(product for product, at in products.items() if at == stage), *self._loops(stage, stages)]
            for stage in range(max(stages.values()) + 1)
        ]
        self.phases = [phase for stage in self.stages for phase in stage]

    def _place(self, values: list[Value]) -> dict[Product, int]:
        """Find the first stage at which each value is known."""
        products: dict[Product, int] = {}
        results: dict[tuple[str, str], str] = {}
        reductions = [value for value in values if value.op in REDUCTIONS]
        uses = Counter(arg for value in values for arg in value.args)
        for value in values:
            stage = max((self._stage[arg] for arg in value.args), default=0)
            if value.op == "product":
                pair = self._operand_of(value), value.detail.buffer
                result = results.setdefault(pair, f"product{len(results)}")
                stage += any(store.slot.buffer == pair[0] for store in self._program)
                products[Product(*pair, result)] = stage
                self._homes[value] = value.detail._replace(buffer=result)
                self.scratch[result] = value.detail.columns(value.width)
            elif value.op in REDUCTIONS:
                stage += 1
                self._homes[value] = Slot(REDUCED, reductions.index(value), len(reductions))
                self.scratch[REDUCED] = len(reductions)
            elif value.op == "stream_sum":
                stage += 1
                self.totals.append(name := f"total{len(self.totals)}")
                self._homes[value] = self._new_scratch(name, value)
                if (term := value.args[0]).args and uses[term] > 1:
                    self._spills[term] = self._new_scratch(f"{name}.term", term)
            elif value.op == "shared":
                stage += 1
                self._homes[value] = self._new_scratch(f"{SHARED_PREFIX}{len(self.scratch)}", value)
            self._stage[value] = stage
        return products

    def _new_scratch(self, name: str, value: Value) -> Slot:
        self.scratch[name] = max(value.width, 1)
        return Slot(name)

    def _operand_of(self, product: Value) -> str:
        first, *others = product.args
        if first.op == "load" and first.detail.blocks == 1 and not others:
            return str(first.detail.buffer)
        stored: dict[str, list[Value]] = {}
        for slot, value, accumulate in self._program:
            if not accumulate:
                stored.setdefault(slot.buffer, []).append(value)
        return next(name for name, pieces in stored.items() if pieces == list(product.args))

    def _rewritten(self, store: Store, stage: int, stages: dict[Store, int]) -> Store:
        """The store, loading whatever earlier stages left in memory rather than computing it again."""
        earlier = (other for other, at in stages.items() if at < stage and not other.accumulate)
        known = {value: slot for slot, value, _ in earlier if slot.buffer not in self.rounded}
        known |= {value: slot for value, slot in self._homes.items() if self._stage[value] <= stage}
        loads = {value: load(slot, value.width) for value, slot in known.items() if value.args}
        return store._replace(value=substitute([store.value], loads)[0])

    def _loops(self, stage: int, stages: dict[Store, int]) -> list[Loop]:
        groups: dict[tuple[int, bool], list[Store]] = {}
        for store in (self._rewritten(store, stage, stages) for store, at in stages.items() if at == stage):
            looped = store.value.args[0] if store.value.op in REDUCTIONS else store.value
            groups.setdefault((looped.width, store.slot.buffer.startswith(SHARED_PREFIX)), []).append(store)
        # Scalars go last, because a loop of any width may read them.
        keys = sorted(groups, key=lambda key: key[0] == SCALAR)
        return [Loop(self._extent(width), tuple(groups[width, is_shared]), is_shared) for width, is_shared in keys]

    def _extent(self, width: int) -> Slot:
        name, columns = next(iter(self.columns.items()))
        return self._extents.get(width) or Slot(name, 0, columns, width)

    def listing(self) -> str:
        """All that compiled code depends on. Widths are not a part of it."""
        lines = [repr([(name, name in self.rounded) for name in self.columns])]
        for phase in self.phases:
            if isinstance(phase, Product):
                lines.append(repr(phase))
                continue
            numbers = {value: k for k, value in enumerate(in_order(store.value for store in phase.stores))}
            lines += [repr((v.op, [numbers[arg] for arg in v.args], v.width == SCALAR, v.detail)) for v in numbers]
            lines += [repr((phase.extent, slot, numbers[value], adds)) for slot, value, adds in phase.stores]
        return "\n".join(lines)
