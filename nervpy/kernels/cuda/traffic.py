"""What a step's values pass through, registers or memory, and so where a kernel's programs must wait for each other."""

from collections.abc import Sequence

from nervpy.kernels.schedule import REDUCED, Loop, Product, Schedule
from nervpy.kernels.stores import STATE_PREFIX, Store
from nervpy.program.values import Slot, in_order

OTHER_END = {"old": "new", "new": "old"}  # of a state: what one step writes, the next reads under the other name


class Traffic:
    """A program holds on to whatever it has stored, from stage to stage and from step to step."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.stages = [_stores(stage) for stage in schedule.stages]
        self.products = {phase.result: phase for phase in schedule.phases if isinstance(phase, Product)}
        self.results: dict[str, dict[Slot, int]] = {name: {} for name in self.products}  # with their widths
        for value in in_order(store.value for stage in self.stages for store in stage):
            if value.op == "load" and value.detail.buffer in self.results:
                self.results[value.detail.buffer][value.detail] = value.width

    def source(self, name: str) -> str | None:
        """The name under which the kernel writes this matrix, if it does."""
        stem, _, end = name.rpartition(".")
        names = [name, f"{stem}.{OTHER_END[end]}"] if name.startswith(STATE_PREFIX) else [name]
        return next((each for each in names if each in self._schedule.written), None)

    def pieces(self, name: str) -> dict[Slot, Store]:
        """The slots of a matrix that a program has in its registers, and the stores that put them there."""
        source, stores = self.source(name), (store for stage in self.stages for store in stage)
        return {k.slot._replace(buffer=name): k for k in stores if k.slot.buffer == source and not k.accumulate}

    def is_summed(self, product: Product, parts: int) -> bool:
        """Whether each part multiplies its own columns of the operand, and the parts' results are summed.

        Otherwise each part reads the whole operand. The narrower of the two is what goes through memory.
        """
        pieces, columns = self.pieces(product.operand).values(), self._schedule.columns
        widths = [store.value.width for store in pieces]
        if len(set(widths)) != 1 or sum(widths) != columns[product.operand]:
            return False
        is_of_this_step = product.operand in self._schedule.written
        return parts == 1 or (is_of_this_step and columns[product.operand] > columns[product.result])

    def reads(self, summed: Sequence[Product], parts: int) -> list[set[str]]:
        """For each stage, what it takes from memory that other threads have put there."""
        reads, seen = [], set[Slot]()
        for phases, stores in zip(self._schedule.stages, self.stages):
            slots = {value.detail for value in in_order(k.value for k in stores) if value.op == "load"} - seen
            seen |= slots
            products = [phase for phase in phases if isinstance(phase, Product)]
            names = [slot.buffer for slot in slots if slot not in self.pieces(slot.buffer)]
            names += [product.operand for product in products if product not in summed]
            reads.append({source for name in names if (source := self.source(name))})
            if parts > 1:
                reads[-1] |= {REDUCED}.intersection(names) | {k.result for k in products if k in summed}
        return reads


def _stores(stage: Sequence[Product | Loop]) -> list[Store]:
    return [store for phase in stage if isinstance(phase, Loop) for store in phase.stores]
