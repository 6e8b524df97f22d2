"""The pass that puts a float program on grids."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from nervpy.errors import NervpyError, located
from nervpy.program import interpreter
from nervpy.program.arithmetic import constant
from nervpy.program.description import Description
from nervpy.program.grid import Array, Grid, weights_and_bias
from nervpy.program.integer.grids import EXACT, MOVES, TABLE_GRIDS, Grids
from nervpy.program.integer.lstm import describe_lstm
from nervpy.program.integer.lstm_scales import Ranges, integer_tensors
from nervpy.program.integer.lstm_validation import validate
from nervpy.program.interpreter import Frames
from nervpy.program.program import Linear, Program, Tensor, converted, row_value
from nervpy.program.simplifying import folded_into_products, with_extremes
from nervpy.program.stages import stages
from nervpy.program.stock import StockCell, stock_cell
from nervpy.program.values import Value, as_value, grid_of, node, with_args

UNIT = Grid(2**-15, 0, 16)  # of a sigmoid or a tanh


def quantized(
    program: Program, batches: Iterable[Sequence[Frames]], last_step: str | None, with_litert_lstm: bool
) -> Program:
    """The layer `last_step`, which makes probabilities, stays float, as do layers with no description."""
    program = with_extremes(folded_into_products(program))
    return _Quantizer(program, _ranges(program, batches), last_step, with_litert_lstm).result()


def _ranges(program: Program, batches: Iterable[Sequence[Frames]]) -> Ranges:
    found: dict[Value, tuple[float, float]] = {}

    def watch(value: Value, rows: Array) -> None:
        low, high = float(rows.min(initial=0)), float(rows.max(initial=0))
        if not np.isfinite(high - low):  # the start of a maximum, or the side that a `where` does not take
            return watch(value, rows[np.isfinite(rows)])
        before = found.get(value, (0, 0))
        found[value] = min(low, before[0]), max(high, before[1])

    for batch in batches:
        interpreter.run_batch(program, batch, watch)
    return found


class _Quantizer:
    def __init__(self, program: Program, ranges: Ranges, last_step: str | None, with_litert_lstm: bool) -> None:
        self._program, self._ranges, self._d = program, ranges, Description()
        last = {value for value in program.values if program.origins[value] == last_step}
        logits = {arg for value in last for arg in value.args if last.issuperset(program.users[arg])} - last
        self._grids = Grids(program, ranges, logits)
        self._stays_float = last | {
            value for value in program.values if value.op in ("input", "foreign") or self._grids.bits[value] == EXACT
        }
        self._lstms: dict[Value, StockCell] = {}
        self._left_out = set(program.constants)
        for stage in stages(program) if with_litert_lstm else ():
            if (cell := stock_cell(program, stage)) and cell.kind == "lstm":
                self._lstms[stage.outputs[0]] = cell
                self._left_out.update(set(stage.values) - set(stage.outputs))
        self._new: dict[Value, Value] = {value: value for value in program.inputs}

    def result(self) -> Program:
        program, d = self._program, self._d
        for value in (value for value in program.values if value not in self._left_out):
            with located(f"layer {program.origins[value]}"):
                self._new[value] = self._replacement(value)
        for old, update in program.updates.items():
            if old in self._new:
                d.carry(self._new[old], self._on(update, self._new[old].grid))
        d.layers = {name: tuple(self._new[k] for k in outputs) for name, outputs in program.layers.items()}
        return d.program(program.inputs, [self._new[value] for value in program.outputs])

    def _replacement(self, value: Value) -> Value:
        if value in self._stays_float:
            return with_args(value, (self._on(arg, None) for arg in value.args))
        if cell := self._lstms.get(value):
            x = self._in_bits(cell.x, 8)
            tensors = integer_tensors(cell, grid_of(x), value, self._ranges)
            validate(tensors.named)
            return describe_lstm(self._d, tensors, x)
        rule = _Quantizer._moved if value.op in MOVES else RULES.get(value.op)
        if not rule:
            raise NervpyError(f"its operation {value.op} has no integer form")
        return rule(self, value)

    def _on(self, value: Value, grid: Grid | None) -> Value:
        if value not in self._program.constants:
            return converted(self._integer(value) if grid else self._new[value], grid)
        if not grid:
            return value
        integers = grid.integers(constant(value))
        return row_value(integers, grid) if value.width else as_value(int(integers[0]), grid)

    def _integer(self, value: Value) -> Value:
        """A float, such as a feature, is rounded once, to the finest grid that any of its users wants."""
        new = self._new[value]
        return new if new.grid else converted(new, self._grids.of(value, min(self._grids.bits[value], 16)))

    def _natural(self, value: Value, constant_bits: int = 16) -> Grid:
        is_constant = value in self._program.constants
        return self._grids.of(value, constant_bits) if is_constant else grid_of(self._integer(value))

    def _in_bits(self, value: Value, bits: int) -> Value:
        natural = self._natural(value, bits)
        return self._on(value, natural if natural.bits == bits else self._grids.of(value, bits))

    def _operand(self, value: Value, result: Grid) -> Value:
        return self._in_bits(value, max(self._natural(value, result.bits).bits, 16))

    def _all_on(self, value: Value, grid: Grid) -> Value:
        return node(value.op, tuple(self._on(arg, grid) for arg in value.args), value.width, value.detail, grid)

    def _moved(self, value: Value) -> Value:
        """It keeps its argument's grid, unless a coarser one will do."""
        first, *others = {self._natural(arg) for arg in value.args}
        bits = min(self._grids.bits[value], 16, max(grid.bits for grid in (first, *others)))
        is_kept = not others and (first.bits == bits or value.op == "slice")
        return self._all_on(value, first if is_kept else self._grids.of(value if others else value.args[0], bits))

    def _product(self, value: Value) -> Value:
        (weights, bias, _), x = value.detail, self._in_bits(value.args[0], 8)
        floats = weights.values, bias.values if bias else np.zeros((1, value.width))
        linear = Linear(*map(Tensor, weights_and_bias(*floats, grid_of(x).scale, axis=0)))
        return node(value.op, (x,), value.width, linear, self._grids.of(value, min(self._grids.bits[value], 16)))

    def _lookup(self, value: Value) -> Value:
        table = value.detail.values  # calibration may not have met every class
        grid = Grid.covering(float(table.min()), float(table.max()))
        return node("lookup", (self._on(value.args[0], None),), value.width, Tensor(grid.integers(table)), grid)

    def _arithmetic(self, value: Value) -> Value:
        grid = self._grids.of_result(value)
        return node(value.op, tuple(self._operand(arg, grid) for arg in value.args), value.width, None, grid)

    def _tabled(self, value: Value) -> Value:
        grid = self._grids.of(value, 16) if value.op == "exp" else UNIT
        return node(value.op, (self._on(value.args[0], TABLE_GRIDS[value.op]),), value.width, None, grid)

    def _compared(self, value: Value) -> Value:
        """On the grid that reaches furthest."""
        grids = [grid_of(self._operand(arg, UNIT)) for arg in value.args if arg not in self._program.constants]
        return self._all_on(value, max(grids, key=lambda grid: grid.scale * grid.limits[1]))

    def _chosen(self, value: Value) -> Value:
        condition, *choices = value.args
        grid = self._grids.of_result(value)
        args = self._new.get(condition, condition), *(self._on(arg, grid) for arg in choices)
        return node("where", args, value.width, None, grid)

    def _extreme(self, value: Value) -> Value:
        is_clip = self._grids.is_clip(value) and value.args[0].width == value.width
        return self._all_on(value, self._natural(value.args[0]) if is_clip else self._grids.of_result(value))

    def _state(self, value: Value) -> Value:
        grid = self._grids.of_result(value)
        return self._d.state(value.width, int(grid.integers(np.array(value.detail.start))), grid)


RULES: dict[str, Callable[[_Quantizer, Value], Value]] = {
    **dict.fromkeys(("affine", "filter"), _Quantizer._product),
    **dict.fromkeys(("add", "sub", "mul", "div", "sqrt", "log", "row_sum"), _Quantizer._arithmetic),
    **dict.fromkeys(TABLE_GRIDS, _Quantizer._tabled),
    **dict.fromkeys(("less", "equal", "row_max"), _Quantizer._compared),
    **dict.fromkeys(("maximum", "minimum"), _Quantizer._extreme),
    **dict.fromkeys(
        ("spread", "mean_pool"), lambda self, value: self._all_on(value, self._grids.of(value.args[0], 16))
    ),
    "where": _Quantizer._chosen,
    "lookup": _Quantizer._lookup,
    "state": _Quantizer._state,
}
