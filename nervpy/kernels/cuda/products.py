"""The Triton source of a product inside a time loop.

Products are transposed, since Triton keeps only the left side of a `dot` in registers from step to step.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Literal, NamedTuple, Protocol

from nervpy.kernels.cuda.tiling import Tiling, power_of_two
from nervpy.kernels.cuda.traffic import Traffic
from nervpy.kernels.schedule import Product, Schedule
from nervpy.program.values import Slot

WARPS = 8
WARP_COLUMNS = 16  # of a result. With too few for every warp, each takes an eighth of the depth instead
SHORTEST_RUN, LONGEST_RUN = 16, 512  # of the depth, in one instruction


class Operand(NamedTuple):
    """A named matrix with a row for each frame, for each stream or for all, or numbers passed by value."""

    kind: Literal["frames", "streams", "shared", "numbers"]
    row: int = 0  # strides, in values
    column: int = 1


class Source(Protocol):
    """The kernel that a product is written into."""

    schedule: Schedule
    operands: Mapping[str, Operand]
    pointers: dict[str, str]
    tiling: Tiling
    precision: str
    traffic: Traffic
    held: dict[Slot, str]

    def tile(self, width: int) -> tuple[str, str]: ...

    def shared_place(self, slot: Slot, size: int) -> str: ...

    def let(self, expression: str, before_loop: bool = False) -> str: ...

    def write(self, *lines: str) -> None: ...

    def rows_of(self, name: str) -> str: ...


class GatheredProduct:
    """This program's columns of every block of the result, interleaved so that one `dot` serves them all."""

    def __init__(self, kernel: Source, product: Product, first: int, width: int, blocks: int) -> None:
        self._kernel, self._product, self._blocks, self._padded = kernel, product, blocks, power_of_two(blocks)
        self._depth = kernel.schedule.columns[product.operand]
        self._first, self._width = first, width
        self._tile = kernel.tiling.columns(self._width)
        is_narrow = self._tile * self._padded < WARPS * WARP_COLUMNS
        self._is_split = is_narrow and self._depth >= WARPS * SHORTEST_RUN and kernel.precision != "float32"
        self._splits = WARPS if self._is_split else 1

    def blocks(self) -> list[str]:
        """A variable for each."""
        kernel, size = self._kernel, self._tile * self._padded
        places = kernel.let(f"tl.arange(0, {size})[None, :]", before_loop=True)
        block, column = f"({places} % {self._padded})", f"(part * {self._tile} + {places} // {self._padded})"
        self._offsets = kernel.let(
            f"({self._first} + {block} * {self._width} + {column}) * {kernel.operands[self._product.weights].column}",
            True,
        )
        self._inside = kernel.let(f"({block} < {self._blocks}) & ({column} < {self._width})", before_loop=True)
        total = kernel.let(f"tl.zeros(({f'{WARPS}, ' * self._is_split}{size}, {kernel.tiling.rows}), tl.float32)")
        (self._with_held_weights if kernel.tiling.holds_weights else self._with_fetched_weights)(total)
        total = kernel.let(f"tl.trans(tl.sum({total}, 0))" if self._is_split else f"tl.trans({total})")
        return self._apart(total, self._padded)[: self._blocks]

    def _with_held_weights(self, total: str) -> None:
        for first, run in _runs(self._depth, SHORTEST_RUN * self._splits):
            weights = self._kernel.let(self._weights(str(first), run), before_loop=True)
            self._kernel.write(self._dot(total, str(first), run, weights))

    def _with_fetched_weights(self, total: str) -> None:
        run = 2 * SHORTEST_RUN * self._splits
        step = self._dot(total, "start", run, self._weights("start", run))
        self._kernel.write(f"for start in range(0, {self._depth}, {run}):", f"    {step}")

    def _weights(self, first: str, run: int) -> str:
        name, rows = self._product.weights, self._depths(first, run, ":, None")
        offsets, inside = (each + "[None, :, :]" * self._is_split for each in (self._offsets, self._inside))
        address = f"{self._kernel.pointers[name]} + {rows} * {self._kernel.operands[name].row} + {offsets}"
        return _operand(self._kernel, f"tl.load({address}, ({rows} < {self._depth}) & {inside}, 0.0)", self._is_split)

    def _dot(self, total: str, first: str, run: int, weights: str) -> str:
        name = self._product.operand
        columns = self._depths(first, run, "None, :")
        spread = "[None, :, :]" * self._is_split
        address = f"({self._kernel.rows_of(name)}){spread} + {columns} * {self._kernel.operands[name].column}"
        operand = f'tl.load({address}, live{spread} & ({columns} < {self._depth}), 0.0, cache_modifier=".cg")'
        return _dot(self._kernel, total, _operand(self._kernel, operand, self._is_split), weights)

    def _depths(self, first: str, run: int, axes: str) -> str:
        if not self._is_split:
            return f"({first} + tl.arange(0, {run})[{axes}])"
        each = run // self._splits
        return f"({first} + tl.arange(0, {self._splits})[:, None, None] * {each} + tl.arange(0, {each})[None, {axes}])"

    def _apart(self, values: str, blocks: int) -> list[str]:
        if blocks == 1:
            return [values]
        kernel = self._kernel
        pair = kernel.let(f"tl.split(tl.reshape({values}, ({kernel.tiling.rows}, {self._tile * blocks // 2}, 2)))")
        evens, odds = (self._apart(kernel.let(f"{pair}[{k}]"), blocks // 2) for k in (0, 1))
        return [name for both in zip(evens, odds) for name in both]


class SummedProduct:
    """This program's columns of the operand, from its registers, times their rows of the weights.

    With several parts, each sends every other one that one's columns of its result, and sums those that it is sent.
    """

    @staticmethod
    def suits(kernel: Source, product: Product) -> bool:
        tiling, traffic = kernel.tiling, kernel.traffic
        if not (tiling.holds_weights and traffic.is_summed(product, tiling.parts)):
            return False
        return all(tiling.columns(k.value.width) >= SHORTEST_RUN for k in traffic.pieces(product.operand).values())

    def __init__(self, kernel: Source, product: Product) -> None:
        self._kernel, self._product = kernel, product
        self._pieces = sorted(pieces := kernel.traffic.pieces(product.operand), key=lambda k: k.block / k.blocks)
        self._width = pieces[self._pieces[0]].value.width
        self._operands: list[tuple[str, str, str]] = []  # each with its rows of the weights, and which of them exist

    def share_if_ready(self) -> None:
        kernel, tiling = self._kernel, self._kernel.tiling
        if tiling.parts == 1 or self._operands or not all(slot in kernel.held for slot in self._pieces):
            return
        for slot, width in kernel.traffic.results[self._product.result].items():
            tile, rows = tiling.columns(width), f"tl.arange(0, {tiling.rows})[:, None]"
            for first, run in _runs(width, SHORTEST_RUN):
                columns = f"({first} + tl.arange(0, {run})[None, :])"
                share = f"({columns} // {tile} * {tiling.parts} + part) * {tiling.rows * tile}"
                place = f"{self._place(slot, width)} + {share} + {rows} * {tile} + {columns} % {tile}"
                kernel.write(f"tl.store({place}, {self._multiplied(slot, width, first, run)}, {columns} < {width})")

    def result(self, slot: Slot, width: int) -> str:
        kernel, tiling = self._kernel, self._kernel.tiling
        tile, inside = tiling.columns(width), kernel.tile(width)[1]
        if tiling.parts == 1:
            return self._multiplied(slot, width, 0, tile)
        size, within = tiling.rows * tile, f"tl.arange(0, {tiling.rows})[:, None] * {tile} + tl.arange(0, {tile})"
        first = kernel.let(f"{self._place(slot, width)} + part * {tiling.parts * size} + {within}[None, :]")
        loads = (f'tl.load({first} + {k * size}, {inside}, 0.0, cache_modifier=".cg")' for k in range(tiling.parts))
        terms = [kernel.let(load) for load in loads]  # all are under way before the first is needed
        return reduce(lambda total, term: kernel.let(f"{total} + {term}"), terms)

    def _place(self, slot: Slot, width: int) -> str:
        tiling = self._kernel.tiling
        return self._kernel.shared_place(slot, tiling.parts**2 * tiling.rows * tiling.columns(width))

    def _multiplied(self, slot: Slot, width: int, first: int, run: int) -> str:
        kernel, name = self._kernel, self._product.weights
        columns = f"({first} + tl.arange(0, {run})[None, :])"
        total = kernel.let(f"tl.zeros(({run}, {kernel.tiling.rows}), tl.float32)")
        offsets = f"({slot.first(width)} + {columns}) * {kernel.operands[name].column}"
        self._operands = self._operands or list(self._joined())
        for operand, rows, exist in self._operands:
            address = f"{kernel.pointers[name]} + {rows} * {kernel.operands[name].row} + {offsets}"
            weights = _operand(kernel, f"tl.load({address}, {exist} & ({columns} < {width}), 0.0)")
            kernel.write(_dot(kernel, total, operand, kernel.let(weights, before_loop=True)))
        return kernel.let(f"tl.trans({total})")

    def _joined(self) -> Iterator[tuple[str, str, str]]:
        """The pieces, interleaved in groups of a power of two, so that one `dot` serves each group."""
        kernel, width = self._kernel, self._width
        tile, inside = kernel.tiling.columns(width), kernel.tile(width)[1]
        for first, count in _runs(len(self._pieces), 1):
            names = [f"tl.where(live & {inside}, {kernel.held[k]}, 0.0)" for k in self._pieces[first : first + count]]
            places = f"tl.arange(0, {tile * count})[:, None]"
            column = f"(part * {tile} + {places} // {count})"
            joined = f"tl.reshape({_interleaved(names)}, ({kernel.tiling.rows}, {tile * count}))"
            rows = f"(({first} + {places} % {count}) * {width} + {column})"
            yield kernel.let(_operand(kernel, joined)), rows, f"({column} < {width})"


def _interleaved(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"tl.join({_interleaved(names[::2])}, {_interleaved(names[1::2])})"


def _runs(length: int, shortest: int) -> Iterator[tuple[int, int]]:
    """The start and size of each power of two that it takes to cover a length."""
    first = 0
    while (left := length - first) > 0:
        yield first, (run := min(max(1 << (left.bit_length() - 1), shortest), LONGEST_RUN))
        first += run


def _operand(kernel: Source, values: str, is_split: bool = False) -> str:
    rounded = f"{values}.to(tl.float16)" if kernel.precision == "float16" else values
    return f"tl.trans({rounded}, 0, 2, 1)" if is_split else f"tl.trans({rounded})"


def _dot(kernel: Source, total: str, operand: str, weights: str) -> str:
    precision = "ieee" if kernel.precision == "float32" else "tf32"
    return f'{total} = tl.dot({weights}, {operand}, {total}, input_precision="{precision}")'
