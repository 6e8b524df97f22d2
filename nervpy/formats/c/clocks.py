"""When each value has a new frame.

A call is a tick, at which each clock beats once or not at all. A window that waits for frames ahead, or that takes
strides, makes a new clock. Values go from one clock to another through a queue.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from nervpy.formats.c.memory import Memory


@dataclass(frozen=True, eq=False)
class Clock:
    name: str  # of its `beat` in C
    delay: float = 0  # ticks
    period: float = 1
    before: frozenset[Clock] = frozenset()  # all that it follows

    @property
    def lineage(self) -> frozenset[Clock]:
        return self.before | {self}


class Clocks:
    """Each new one adds its statements to `lines`."""

    def __init__(self, memory: Memory, lines: list[str]) -> None:
        self._memory, self._lines, self._known = memory, lines, dict[Hashable, Clock]()
        self.input = self._new("{in != NULL, 0, in == NULL}", 0, 1, [])

    def waiting(self, source: Clock, frames: int, stride: int, padding: int) -> Clock:
        """It lets some frames pass, and then takes every `stride`-th. After the last, it adds so many of `padding`."""
        if (frames, stride, padding) == (0, 1, 0):
            return source
        if (key := (source, frames, stride, padding)) not in self._known:
            wait, pads = self._memory.counter("wait", frames), self._memory.counter("padding")
            code = f"waiting_beat({source.name}, &{wait}, {stride}, &{pads}, {padding})"
            self._known[key] = self._new(code, source.delay + frames * source.period, source.period * stride, [source])
        return self._known[key]

    def common(self, clocks: Sequence[Clock], takes_latest: bool) -> Clock:
        """It beats when all have the next frame or, for the results of pooling, when any has a new one."""
        sources = list(dict.fromkeys(clocks))
        for clock in sources:
            if len(sources) == 1 or (not takes_latest and clock.lineage.issuperset(sources)):
                return clock
        if (key := (frozenset(sources), takes_latest)) not in self._known:
            counts = [self._memory.counter("frames") for _ in sources]
            change = "|=" if takes_latest else "+="
            self._lines += [f"{count} {change} {clock.name}.is_due;" for count, clock in zip(counts, sources)]
            conditions = [f"{count} > 0" for count in counts]
            if takes_latest:
                conditions.append(f"({' || '.join(f'{clock.name}.is_due' for clock in sources)})")
            code = f"{{{' && '.join(conditions)}, 0, {' && '.join(f'{clock.name}.is_over' for clock in sources)}}}"
            joint = self._known[key] = self._new(code, max(k.delay for k in sources), sources[0].period, sources)
            self._lines += [] if takes_latest else [f"{count} -= {joint.name}.is_due;" for count in counts]
        return self._known[key]

    def _new(self, code: str, delay: float, period: float, sources: Sequence[Clock]) -> Clock:
        clock = Clock(self._memory.name("clock"), delay, period, frozenset().union(*(k.lineage for k in sources)))
        self._lines.append(f"const beat {clock.name} = {code};")
        return clock


def queue_length(source: Clock, target: Clock, others: Sequence[Clock]) -> int:
    """The most frames that can wait. At the end, a source gives all it has while another may still be padding."""
    shared = frozenset.intersection(*(clock.lineage for clock in (source, *others)))
    return math.ceil((target.delay - max(clock.delay for clock in shared)) / target.period) + 1
