"""The least and the most that each integer can be. They choose its C type, and show which clamps do nothing."""

import itertools
from collections.abc import Callable

import numpy as np

from nervpy.formats.c.text import whole_type
from nervpy.program.arithmetic import FUNCTIONS, constant
from nervpy.program.program import Program
from nervpy.program.values import COMPARISONS, Value, grid_of

type Range = tuple[int, int]
# Each is monotonic in each argument while the others stand still, so its extremes are at corners.
AT_CORNERS = ("add", "sub", "mul", "maximum", "minimum", "clamp", "high_multiply", "scale_down")
SHIFTS = ("shift_left", "shift_right", "round_right")
MOVES = ("slice", "spread", "concat", "last", "row_max")


class Bounds:
    def __init__(self, program: Program) -> None:
        self._constants, self._found = program.constants, dict[Value, Range]()

    def of(self, value: Value) -> Range:
        """Ask in the program's order, or a long chain would be too deep for Python."""
        if value not in self._found:
            bits = grid_of(value).bits
            top = 1 << (63 if bits == 64 else 31)  # the program's arithmetic never overflows
            low, high = self._worked_out(value) or (grid_of(value).limits if bits < 32 else (-top, top))
            self._found[value] = max(low, -top), min(high, top - 1)
        return self._found[value]

    def is_within(self, value: Value, low: int, high: int) -> bool:
        return low <= self.of(value)[0] and self.of(value)[1] <= high

    def type_of(self, value: Value) -> str:
        """In memory."""
        if not value.grid:
            return "float"
        least = value.grid.limits if value.grid.bits < 32 else (0, 0)
        return whole_type(*_hull([self.of(value), least]))

    def _worked_out(self, value: Value) -> Range | None:
        if value in self._constants:
            return _extremes(constant(value))
        if value.op in COMPARISONS:
            return 0, 1
        ranges = [self.of(arg) for arg in value.args if arg.grid]
        if value.op in AT_CORNERS or (value.op in SHIFTS and 0 <= ranges[1][0] <= ranges[1][1] < 64):
            return _at_corners(FUNCTIONS[value.op], ranges)
        match value.op:
            case op if op in MOVES:
                return _hull(ranges)
            case "where":
                return _hull(ranges[-2:])
            case "window":
                return _hull([*ranges, (grid_of(value).zero_point,) * 2])
            case "gather":
                return ranges[1]
            case "bit_and" if ranges[1][0] >= 0:
                return 0, ranges[1][1]
            case "row_sum":
                return ranges[0][0] * value.args[0].width, ranges[0][1] * value.args[0].width
            case "affine" | "filter":
                weights, bias, _ = value.detail
                reach = np.abs(weights.values.astype(np.int64)).sum(0) * max(map(abs, ranges[0]))
                return _extremes(bias.values + np.array([-reach, reach]))
        return None


def _extremes(numbers: np.ndarray) -> Range:
    return int(numbers.min()), int(numbers.max())


def _hull(ranges: list[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _at_corners(function: Callable[..., np.ndarray], ranges: list[Range]) -> Range:
    corners = np.array(list(itertools.product(*ranges)), object)  # Python's integers cannot overflow
    return _extremes(np.asarray(function(*corners.T)))
