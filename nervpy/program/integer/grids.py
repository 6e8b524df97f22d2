"""Chooses each value's grid, from its range in calibration and from what uses it.

The operands of products are int8. Other vectors are int16, and single numbers and the terms of their sums are int32.
"""

import math
from collections.abc import Collection

import numpy as np

from nervpy.program.arithmetic import constant
from nervpy.program.grid import SMALLEST_RANGE, Grid
from nervpy.program.integer.lstm_scales import Ranges
from nervpy.program.program import Program
from nervpy.program.values import SCALAR, Value

HEADROOM = {16: 4, 32: 16}  # times the largest value seen; 32 bits hold products of two 16-bit values
EXACT = 64  # in place of a number of bits: class numbers, which stay as they come
# The grids on which the tables take their arguments: up to 16, and 8.
TABLE_GRIDS = {"sigmoid": Grid(2**-11, 0, 16), "exp": Grid(2**-11, 0, 16), "tanh": Grid(2**-12, 0, 16)}
MOVES = ("window", "slice", "concat", "reverse", "last", "max_pool")  # each result is one of the arguments' values


class Grids:
    def __init__(self, program: Program, ranges: Ranges, logits: Collection[Value]) -> None:
        self._program, self._ranges = program, dict(ranges)
        self.bits: dict[Value, int] = {}  # the most that any user of a value wants
        for value in reversed(program.values):
            users = program.users[value]
            self.bits[value] = 8 if value in logits else max(self._wanted(value, user) for user in users)
            if value in ranges and all(user is not None and self.is_clip(user) for user in users):
                lows, highs = zip(*(self._ranges[user] for user in users if user is not None))
                self._ranges[value] = min(lows), max(highs)  # what the clip would cut off needs no room

    def is_clip(self, value: Value) -> bool:
        return value.op in ("maximum", "minimum") and value.args[1] in self._program.constants

    def of(self, value: Value, bits: int) -> Grid:
        if value in self._program.constants:
            finite = np.nan_to_num(constant(value), posinf=0, neginf=0)
            low, high, headroom = float(finite.min()), float(finite.max()), 1.001
        else:
            (low, high), headroom = self._ranges[value], HEADROOM.get(bits, 1)
        if bits == 8:
            return Grid.covering(low, high)
        uses = {TABLE_GRIDS.get(user.op) if user is not None else None for user in self._program.users[value]}
        if bits == 16 and len(uses) == 1 and (for_table := uses.pop()):
            return for_table
        largest = 2.0 ** math.ceil(math.log2(headroom * max(-low, high, SMALLEST_RANGE)))
        return Grid(largest / -Grid(1, 0, bits).limits[0], 0, bits)

    def of_result(self, value: Value) -> Grid:
        """For arithmetic, which is never done in 8 bits."""
        return self.of(value, 32 if value.width == SCALAR or (value.op == "mul" and self.bits[value] == 32) else 16)

    def _wanted(self, value: Value, user: Value | None) -> int:
        if user is None:
            return 16
        if user.op in ("affine", "filter"):
            return 8
        if user.op == "lookup":
            return EXACT
        if user.op in MOVES or self.is_clip(user):
            return 16 if self.bits[user] == 32 else self.bits[user]
        is_scaling = user.op == "mul" and not self._program.constants.isdisjoint(user.args)
        is_summed = user.op == "row_sum" or (is_scaling and self.bits[user] == 32)
        # Between layers an integer may travel as a float32, which cannot hold 32 bits.
        return 32 if is_summed and self._program.origins[user] == self._program.origins[value] else 16
