"""The Triton source of a product inside a time loop."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

from nervpy.kernels.cuda.tiling import Tiling, power_of_two
from nervpy.kernels.schedule import Product, Schedule

WARPS = 8
NARROW, DEEP = 32, 256  # such a product would keep few warps busy, so each warp takes an eighth of its depth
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

    def let(self, expression: str, before_loop: bool = False) -> str: ...

    def write(self, *lines: str) -> None: ...

    def rows_of(self, name: str) -> str: ...


class ProductWriter:
    """This program's columns of every block of the result, interleaved so that one `dot` serves them all."""

    def __init__(self, kernel: Source, product: Product, first: int, width: int, blocks: int) -> None:
        self._kernel, self._product, self._blocks, self._padded = kernel, product, blocks, power_of_two(blocks)
        self._depth = kernel.schedule.columns[product.operand]
        self._first, self._width = first, width
        self._tile = kernel.tiling.columns(self._width)
        self._is_split = self._tile * self._padded <= NARROW and self._depth >= DEEP and kernel.precision != "float32"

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
        total = kernel.let(f"tl.zeros(({f'{WARPS}, ' * self._is_split}{kernel.tiling.rows}, {size}), tl.float32)")
        (self._with_held_weights if kernel.tiling.holds_weights else self._with_fetched_weights)(total)
        return self._apart(kernel.let(f"tl.sum({total}, 0)") if self._is_split else total, self._padded)[: self._blocks]

    def _with_held_weights(self, total: str) -> None:
        first, shortest = 0, SHORTEST_RUN * (WARPS if self._is_split else 1)
        while (left := self._depth - first) > 0:
            run = min(max(1 << (left.bit_length() - 1), shortest), LONGEST_RUN)
            weights = self._kernel.let(self._weights(str(first), run), before_loop=True)
            self._kernel.write(self._dot(total, str(first), run, weights))
            first += run

    def _with_fetched_weights(self, total: str) -> None:
        run = 2 * SHORTEST_RUN * (WARPS if self._is_split else 1)
        step = self._dot(total, "start", run, self._weights("start", run))
        self._kernel.write(f"for start in range(0, {self._depth}, {run}):", f"    {step}")

    def _weights(self, first: str, run: int) -> str:
        name, rows = self._product.weights, self._depths(first, run, ":, None")
        offsets, inside = (each + "[None, :, :]" * self._is_split for each in (self._offsets, self._inside))
        address = f"{self._kernel.pointers[name]} + {rows} * {self._kernel.operands[name].row} + {offsets}"
        return self._rounded(f"tl.load({address}, ({rows} < {self._depth}) & {inside}, 0.0)")

    def _dot(self, total: str, first: str, run: int, weights: str) -> str:
        name = self._product.operand
        columns = self._depths(first, run, "None, :")
        spread = "[None, :, :]" * self._is_split
        address = f"({self._kernel.rows_of(name)}){spread} + {columns} * {self._kernel.operands[name].column}"
        operand = self._rounded(
            f'tl.load({address}, live{spread} & ({columns} < {self._depth}), 0.0, cache_modifier=".cg")'
        )
        precision = "ieee" if self._kernel.precision == "float32" else "tf32"
        return f'{total} = tl.dot({operand}, {weights}, {total}, input_precision="{precision}")'

    def _depths(self, first: str, run: int, axes: str) -> str:
        if not self._is_split:
            return f"({first} + tl.arange(0, {run})[{axes}])"
        each = run // WARPS
        return f"({first} + tl.arange(0, {WARPS})[:, None, None] * {each} + tl.arange(0, {each})[None, {axes}])"

    def _rounded(self, values: str) -> str:
        return values + ".to(tl.float16)" * (self._kernel.precision == "float16")

    def _apart(self, values: str, blocks: int) -> list[str]:
        if blocks == 1:
            return [values]
        kernel = self._kernel
        pair = kernel.let(f"tl.split(tl.reshape({values}, ({kernel.tiling.rows}, {self._tile * blocks // 2}, 2)))")
        evens, odds = (self._apart(kernel.let(f"{pair}[{k}]"), blocks // 2) for k in (0, 1))
        return [name for both in zip(evens, odds) for name in both]
