"""One call of a blocked program as LiteRT's operators. Every tensor is [1, width].

int8 and int16 values keep their grids. LiteRT has no such arithmetic in 32 bits, nor a few operations in 16, and the
file does those in float32.
"""

from collections.abc import Callable
from itertools import batched

import numpy as np

from nervpy.errors import NervpyError, located
from nervpy.formats.litert import lstm
from nervpy.formats.litert.flatbuffer import FlatModel, record
from nervpy.program.arithmetic import constant
from nervpy.program.blocks import COUNT
from nervpy.program.grid import Grid
from nervpy.program.program import Program
from nervpy.program.values import COMPARISONS, Value

JOINED_AT_ONCE = 10  # TFLite Micro's limit
FARTHEST_SCALES = 2**13  # beyond this ratio between its tensors, an integer operator aborts or overflows


def file_grid(value: Value) -> Grid | None:
    """None for a tensor of floats."""
    return value.grid if value.grid and value.grid.bits <= 16 else None


class Writer:
    def __init__(self, program: Program) -> None:
        self.file, self._program = FlatModel(), program
        self.micro_obstacle: str | None = None
        self._cells: dict[Value, int] = {}
        self._converted: dict[tuple[Value, Grid | None], int] = {}
        given = (*program.inputs, *(value for value in program.values if value.op == "state"))
        self.tensors = {value: self._new(value, file_grid(value)) for value in given}
        for value in program.values:
            if value not in self.tensors and value not in program.constants:
                with located(f"layer {program.origins[value]}"):
                    self.tensors[value] = self._write(value)

    def copy(self, value: Value) -> int:
        """A tensor of its own, as an output needs."""
        shape = self.file.numbers(1, max(value.width, 1))
        return self.file.operator(
            "RESHAPE", [self._on(value, file_grid(value)), shape], self._new(value, file_grid(value))
        )

    def _write(self, value: Value) -> int:
        if value.op not in EMITTERS:
            raise NervpyError(f"its operation {value.op} has no LiteRT form; quantize the float model again")
        if value.op in KNOW_THEIR_TYPES:
            return EMITTERS[value.op](self, value, file_grid(value))
        grid = file_grid(value) if _has_integer_operator(value) else None
        y = EMITTERS[value.op](self, value, grid)
        return y if value.op in COMPARISONS else self._changed(y, value, grid, file_grid(value))

    def _new(self, value: Value, grid: Grid | None) -> int:
        return self.file.tensor(grid.dtype if grid else "float32", [1, max(value.width, 1)], grid)

    def _on(self, value: Value, grid: Grid | None) -> int:
        if (value, grid) not in self._converted:
            if value in self._program.constants:
                numbers = constant(value)[None]
                if numbers.dtype != bool and value.grid:
                    numbers = numbers.astype(grid.dtype) if grid else value.grid.values(numbers)
                self._converted[value, grid] = self.file.constant(numbers, None if numbers.dtype == bool else grid)
            elif value.op in COMPARISONS:
                return self.tensors[value]
            else:
                self._converted[value, grid] = self._changed(self.tensors[value], value, file_grid(value), grid)
        return self._converted[value, grid]

    def _changed(self, tensor: int, like: Value, old: Grid | None, new: Grid | None) -> int:
        if old == new:
            return tensor
        if old and new and not 1 / FARTHEST_SCALES**2 < old.scale / new.scale < FARTHEST_SCALES:
            tensor = self._changed(tensor, like, old, None)
        return self.file.operator("QUANTIZE" if new else "DEQUANTIZE", [tensor], self._new(like, new))

    def _arguments(self, value: Value, grid: Grid | None) -> list[int]:
        return [self._on(arg, grid and file_grid(arg)) for arg in value.args]

    def _not_in_micro(self, value: Value, reason: str | None) -> None:
        if reason and not self.micro_obstacle:
            self.micro_obstacle = f"layer {self._program.origins[value]}: {reason}"

    def _compare(self, value: Value, grid: Grid | None) -> int:
        y = self.file.tensor("bool", [1, max(value.width, 1)])
        return self.file.operator(value.op.upper(), self._arguments(value, grid), y)

    def _reduce(self, value: Value, grid: Grid | None) -> int:
        name, options = {"row_sum": "SUM", "row_max": "REDUCE_MAX"}[value.op], record("ReducerOptions", keepDims=True)
        return self.file.operator(
            name, [*self._arguments(value, grid), self.file.numbers(1)], self._new(value, grid), options
        )

    def _slice(self, value: Value, grid: Grid | None) -> int:
        place = self.file.numbers(0, value.detail), self.file.numbers(1, value.width)
        return self.file.operator("SLICE", [*self._arguments(value, grid), *place], self._new(value, grid))

    def _spread(self, value: Value, grid: Grid | None) -> int:
        shape = self.file.numbers(1, value.width)
        return self.file.operator("BROADCAST_TO", [*self._arguments(value, grid), shape], self._new(value, grid))

    def _concat(self, value: Value, grid: Grid | None) -> int:
        parts = list(zip(self._arguments(value, grid), (arg.width for arg in value.args)))
        while len(parts) > 1:
            groups, parts = batched(parts, JOINED_AT_ONCE), []
            for tensors, widths in (zip(*group) for group in groups):
                y = self.file.tensor(grid.dtype if grid else "float32", [1, sum(widths)], grid)
                self.file.operator("CONCATENATION", tensors, y, record("ConcatenationOptions", axis=1))
                parts.append((y, sum(widths)))
        return int(parts[0][0])

    def _product(self, value: Value, grid: Grid | None) -> int:
        """An int16 result needs an int16 input, which here has the same steps as the int8 one."""
        (weights, bias, scales), (x,), file = value.detail, value.args, self.file
        x_grid = Grid(x.grid.scale, 0, 16) if x.grid and grid and grid.bits == 16 else x.grid
        each_scale = scales.values.reshape(-1) if scales else None
        sums = bias.values.reshape(-1) if bias else np.zeros(value.width, np.float32)
        if x_grid and each_scale is not None:
            sums = file.constant(sums.astype(f"int{4 * x_grid.bits}"), scales=each_scale * x_grid.scale)
        else:
            sums = file.constant(sums)
        if value.op == "affine":
            inputs = self._on(x, x_grid), file.constant(weights.values.T, scales=each_scale), sums
            return file.operator("FULLY_CONNECTED", inputs, self._new(value, grid), record("FullyConnectedOptions"))
        shape, dtype = (1, *weights.values.shape[:1], 1, value.width), grid.dtype if grid else "float32"
        frames = file.operator(
            "RESHAPE", [self._on(x, x_grid), file.numbers(*shape)], file.tensor(dtype, shape, x_grid)
        )
        inputs = frames, file.constant(weights.values.reshape(shape), scales=each_scale, axis=3), sums
        options = record("DepthwiseConv2DOptions", padding=VALID, strideW=1, strideH=1, depthMultiplier=1)
        y = file.operator("DEPTHWISE_CONV_2D", inputs, file.tensor(dtype, (1, 1, 1, value.width), grid), options)
        return file.operator("RESHAPE", [y, file.numbers(1, value.width)], self._new(value, grid))

    def _lookup(self, value: Value, grid: Grid | None) -> int:
        file = self.file
        number = file.operator("CAST", [self._on(value.args[0], None)], file.tensor("int32", [1, 1]))
        place = file.operator("RESHAPE", [number, file.numbers(1)], file.tensor("int32", [1]))
        table = file.constant(value.detail.values, grid)
        return file.operator("GATHER", [table, place], self._new(value, grid), record("GatherOptions"))

    def _lstm(self, value: Value, grid: Grid | None) -> int:
        self._not_in_micro(value, lstm.micro_obstacle(value.detail))
        h, self._cells[value] = lstm.lstm_step(self.file, value.detail, *self._arguments(value, grid))
        return h


VALID = 1  # of the schema's paddings


def _has_integer_operator(value: Value) -> bool:
    args = [arg for arg in value.args if arg.op not in COMPARISONS]
    grids = [grid for each in (value, *args) if (grid := file_grid(each))]
    if len(grids) <= len(args) or value.op in ("div", "sqrt", "log", "exp", "row_sum", "row_max"):
        return False
    result, *given = (grid.scale for grid in grids)
    if value.op in COMPARISONS:
        return grids[0] == COUNT
    if value.op == "mul":
        return given[0] * given[1] < result
    return value.op not in ("add", "sub") or max(*given, result) / min(*given, result) < FARTHEST_SCALES


def _operator(name: str, options: str = "", **fields: object) -> Callable[[Writer, Value, Grid | None], int]:
    return lambda self, value, grid: self.file.operator(
        name, self._arguments(value, grid), self._new(value, grid), record(options, **fields) if options else None
    )


KNOW_THEIR_TYPES = ("convert", "affine", "filter", "lookup", "lstm", "lstm_cell")
EMITTERS: dict[str, Callable[[Writer, Value, Grid | None], int]] = {
    **{name: _operator(name.upper()) for name in ("maximum", "minimum", "tanh", "exp", "log", "sqrt")},
    "add": _operator("ADD", "AddOptions", potScaleInt16=False),
    "sub": _operator("SUB", "SubOptions", potScaleInt16=False),
    "mul": _operator("MUL", "MulOptions"),
    "div": _operator("DIV", "DivOptions"),
    "sigmoid": _operator("LOGISTIC"),
    "where": _operator("SELECT_V2"),
    "less": Writer._compare,
    "equal": Writer._compare,
    "row_sum": Writer._reduce,
    "row_max": Writer._reduce,
    "slice": Writer._slice,
    "spread": Writer._spread,
    "concat": Writer._concat,
    "convert": lambda self, value, grid: self._on(value.args[0], grid),
    "affine": Writer._product,
    "filter": Writer._product,
    "lookup": Writer._lookup,
    "lstm": Writer._lstm,
    "lstm_cell": lambda self, value, grid: self._cells[value.args[0]],
}
