"""How a program's work is divided among a GPU's multiprocessors."""

from collections.abc import Iterator
from typing import NamedTuple

from nervpy.kernels.schedule import Loop, Product, Schedule
from nervpy.program.values import REDUCTIONS

WEIGHT_BYTES = 128 << 10  # that a program can keep on the chip: half of a multiprocessor's registers
TILE_VALUES, WIDEST_TILE, NARROWEST_TILE = 4096, 8192, 8
SMALL_TILE_VALUES = 1024  # where there is too little work for every multiprocessor
# Columns and streams for each program of a time loop, the most widely spread first.
SHAPES = ((16, 8), (16, 16), (32, 8), (32, 16), (16, 32), (32, 32), (16, 64), (32, 64), (64, 64))


class Tiling(NamedTuple):
    """The grid is blocks of `rows` streams, by `parts` of the columns. A block's parts meet between stages."""

    rows: int
    parts: int
    holds_weights: bool = False  # for the whole loop, or else they are fetched at each step
    by_stage: bool = False  # one launch for each stage of each step, so that no program ever waits for another

    def blocks(self, streams: int) -> int:
        return -(-streams // self.rows)

    def columns(self, width: int) -> int:
        """Of each part's tile, for values of this width."""
        return max(NARROWEST_TILE, power_of_two(-(-width // self.parts))) if width else 1


def power_of_two(at_least: int) -> int:
    return 1 << max(0, at_least - 1).bit_length()


def tilings(
    schedule: Schedule, steps: int, streams: int, precision: str, processors: int, beside: int
) -> Iterator[Tiling]:
    """The best first; each later one needs less of the chip. `beside` time loops should be able to run at once."""
    stores = [store for phase in schedule.phases if isinstance(phase, Loop) for store in phase.stores]
    products = [phase for phase in schedule.phases if isinstance(phase, Product)]
    widest = max(1, *(k.value.args[0].width if k.value.op in REDUCTIONS else k.value.width for k in stores))
    if not products and steps == 1:
        has_reductions = any(store.value.op in REDUCTIONS for store in stores)
        columns = min(power_of_two(widest), WIDEST_TILE if has_reductions else 128)
        parts, rows = -(-widest // columns), min(max(1, TILE_VALUES // columns), 256)
        while rows > 1 and rows * columns > SMALL_TILE_VALUES and -(-streams // rows) * parts < processors:
            rows //= 2
        yield Tiling(rows, parts, by_stage=has_reductions and parts > 1)
        return
    size = 2 if precision == "float16" else 4

    def holding(rows: int, parts: int) -> Tiling:
        tiling, columns = Tiling(rows, parts), schedule.columns
        tiles = (
            tiling.columns(columns[k.result] // schedule.blocks[k.result]) * power_of_two(schedule.blocks[k.result])
            for k in products
        )
        weights = sum(columns[product.operand] * tile for product, tile in zip(products, tiles))
        return tiling._replace(holds_weights=precision != "float32" and size * weights <= WEIGHT_BYTES)

    whole = holding(min(16, power_of_two(-(-streams * beside // processors))), 1)
    shared = [holding(min(rows, power_of_two(streams)), -(-widest // columns)) for columns, rows in SHAPES]
    yield from [whole] * whole.holds_weights
    for must_hold, room in ((True, processors // beside), (True, processors), (False, processors)):
        fitting = (k for k in shared if k.blocks(streams) * k.parts <= room and k.holds_weights >= must_hold)
        if first := next(fitting, None):
            yield first._replace(holds_weights=must_hold)
    yield Tiling(min(16, power_of_two(streams)), -(-widest // 16), by_stage=True)
