"""A task's result as a part of the frame program, for an export that runs with no Python."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nervpy.cumat import Value, columns_of, equal, row_max, where

NO_CLASS = -1


class Setting(NamedTuple):
    name: str
    state: Value  # that carries itself, and so keeps whatever the user's program puts there
    meaning: str


class Answer(NamedTuple):
    """A single number at each frame. In C it is read by the call NAME_`name`, and `$` in `meaning` stands for NAME."""

    name: str
    value: Value
    meaning: str
    is_class: bool = True  # a whole number
    is_event: bool = False  # it goes back to its start at a step that gives no frame
    settings: Sequence[Setting] = ()

    @property
    def start(self) -> float:
        return NO_CLASS if self.is_class else 0


def first_column(is_chosen: Value, like: Value) -> Value:
    """Of those where a comparison holds, or else NO_CLASS."""
    negated = row_max(where(is_chosen, -columns_of(like), -math.inf))
    return where(negated > -math.inf, -negated, NO_CLASS)


def largest_column(x: Value) -> Value:
    return first_column(equal(x, row_max(x)), x)
