"""A step as a list of kernel calls, which native code runs with no Python between them.

The list is in phases. A phase has lanes, whose calls the team's threads run side by side.
"""

from array import array
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nervpy.devices import context
from nervpy.devices.context import Feed
from nervpy.devices.device import Device, Matrix, Workspace
from nervpy.kernels.cpu import rows
from nervpy.kernels.cpu.compiler import compile_callback
from nervpy.kernels.cpu.launch import INDICES, WHOLE, kernel
from nervpy.kernels.cpu.routine import ARGUMENTS, call_routine
from nervpy.kernels.cpu.team import WORD, call_with, load, the_team
from nervpy.parallel import threads

type Calls = list[int]  # a routine's address, then its arguments', for each
type Meeting = tuple[Callable[[Sequence[Matrix]], None], Matrix]


class Lane(NamedTuple):
    stretches: list[Calls]  # between its meetings with the other lanes
    meetings: list[Meeting]


class Loan:
    """Host values that a tape reads where they lie. `place` holds their address and size."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self.place = feed, np.zeros(2, np.intp)

    def renew(self) -> Matrix:
        """`place` is good for as long as the caller keeps the result."""
        values = np.ascontiguousarray(self._feed())
        self.place[0], self.place[1] = values.ctypes.data, values.nbytes
        return values


class Tape:
    """Nothing runs while it is recorded. `scratches` has a Workspace for each lane, and is shared with other tapes."""

    def __init__(self, scratches: list[Workspace]) -> None:
        self._scratches = scratches
        self._phases: list[list[Calls]] = [[[]]]
        self._lane: Lane | None = None
        self.lane_number, self.has_moved_buffers = 0, False
        self._owned: dict[int, Any] = {}  # all that the calls have the address of
        self._feeds: dict[Hashable, tuple[Feed, Matrix]] = {}
        self._loans: dict[Hashable, Loan] = {}
        self._threads = threads.available()

    @property
    def scratch(self) -> Workspace:
        while len(self._scratches) <= self.lane_number:
            self._scratches.append(Workspace(Device()))
        return self._scratches[self.lane_number]

    def add(self, routine: int, words: "array[int]", values: tuple[Any, ...]) -> None:
        calls = self._lane.stretches[-1] if self._lane else self._phases[-1][0]
        calls += routine, self._address_of(words)
        self._own(values)

    def assign(self, out: Matrix, values: Matrix | float) -> None:
        """`out[...] = values`, with two or three axes."""
        out = out if out.ndim == 3 else out[None]
        values = values if isinstance(values, np.ndarray) else np.float32(values)  # type: ignore[assignment]
        rows.assign(out, np.broadcast_to(values, out.shape))

    def side_by_side(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`parallel_map`, with a lane for each item."""
        if self._lane or len(items) < 2:
            return [function(item) for item in items]
        lanes, results = [Lane([[]], []) for _ in items], []
        with threads.limited_to(1):
            for self.lane_number, (self._lane, item) in enumerate(zip(lanes, items)):
                results.append(function(item))
        self._lane, self.lane_number = None, 0
        for k, stretches in enumerate(zip(*(lane.stretches for lane in lanes), strict=True)):
            self._phases += [list(stretches), [[]]]
            if k < len(lanes[0].meetings):
                lanes[0].meetings[k][0]([lane.meetings[k][1] for lane in lanes])
        return results

    def meet(self, combine: Callable[[Sequence[Matrix]], None], matrix: Matrix) -> None:
        """Every lane stops here, until `combine` has run once on all their matrices."""
        if self._lane:
            self._lane.meetings.append((combine, matrix))
            self._lane.stretches.append([])

    def fed(self, feed: Feed, name: Hashable = None) -> Matrix:
        """A matrix that each play fills from `feed`. Lanes that ask under one name share it."""
        if (name := feed if name is None else name) not in self._feeds:
            self._feeds[name] = feed, np.empty_like(feed())
        return self._feeds[name][1]

    def take_streams(self, out: Matrix, feed: Feed, name: Hashable, streams: Matrix, count: int) -> None:
        """`out` gets some of the `count` streams of time-major values, which each play asks `feed` for just once."""
        rows.take_streams(out, self._loans.setdefault(name, Loan(feed)).place, streams, count)

    def record(self, work: Callable[[], None]) -> None:
        with context.changed(tape=self, feeder=self.fed):
            work()
        team, plan = the_team(), list[int]()
        for lanes in self._phases:
            if starts := [self._address_of(array("q", [*calls, 0])) for calls in lanes if calls]:
                size = team.grown_to(min(len(starts), self._threads))
                plan += size, self._address_of(array("q", starts)), len(starts)
        self._arguments = np.array(plan, np.intp), team.share, team.board, _lane_callback().address
        self._phases = []

    def play(self) -> None:
        for feed, matrix in self._feeds.values():
            matrix[...] = feed()
        lent = [loan.renew() for loan in self._loans.values()]
        _play(*self._arguments)
        del lent  # held for just the play, or each of hundreds of tapes would keep its last batch

    def _address_of(self, words: "array[int]") -> int:
        self._owned[id(words)] = words
        return words.buffer_info()[0]

    def _own(self, values: tuple[Any, ...]) -> None:
        for value in values:
            if isinstance(value, tuple):
                self._own(value)
            elif isinstance(value, np.ndarray):
                memory = value if value.base is None else value.base
                self._owned[id(memory)] = memory


@kernel(INDICES, WHOLE, WHOLE, WHOLE)
def _play(address: int) -> None:
    plan, share, board, lane_routine = ARGUMENTS(address)
    for k in range(0, len(plan), 3):
        call_with((share, board, plan[k], lane_routine, plan[k + 1], plan[k + 2]))


def _run_lane(starts: int, lane: int) -> None:
    call = load(starts + lane * WORD)
    while load(call):
        call_routine(load(call), load(call + WORD))
        call += 2 * WORD


@cache
def _lane_callback() -> Any:
    return compile_callback(_run_lane, types.void(WHOLE, WHOLE))
