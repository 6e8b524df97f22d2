"""The Triton source by which the programs of a block of streams wait for each other's stores."""

from collections.abc import Sequence
from typing import NamedTuple

COUNTER_SPACING = 32  # each block of streams counts its meetings in a cache line of its own
BARRIER = "tl.debug_barrier()"


class Meetings(NamedTuple):
    """Signals and waits take turns, and a program can do other work between the two."""

    signal: Sequence[str]
    wait: Sequence[str]
    opening: Sequence[str] = ()
    closing: Sequence[str] = ()


def meetings(parts: int) -> Meetings:
    if parts == 1:
        return Meetings([BARRIER], [])
    return Meetings(
        signal=[BARRIER, 'tl.atomic_add(counters, 1, sem="release")', f"met += {parts}"],
        wait=['while tl.atomic_add(counters, 0, sem="acquire") < met:', "    pass"],
        opening=[f"counters += {COUNTER_SPACING} * block", "met = count * 0"],
        closing=[  # the last to leave clears the counter for the next launch
            f'if tl.atomic_add(counters, 1, sem="relaxed") == met + {parts - 1}:',
            "    tl.store(counters, 0)",
        ],
    )
