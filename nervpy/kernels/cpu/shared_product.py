"""Shares each step's products among the team, for a wide layer with too few streams to give each thread its own."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_callback
from nervpy.kernels.cpu.simd import call_at, denormals_flushed
from nervpy.kernels.cpu.team import WORD, call_with, load, store, the_team
from nervpy.kernels.cpu.tiles import PANEL, PANEL_BYTES, instruction
from nervpy.parallel import threads

WEIGHTS_A_THREAD = 1 << 17  # with fewer, a step's product takes less time than a meeting
# Places in a stand-in, in bytes. The last is the first of the seven that describe the current product.
SHARE, BOARD, SIZE, PART_ROUTINE, ROUTINE, PACKED, OPERANDS = range(0, 7 * WORD, WORD)


def size_for(weights: int) -> int:
    """How many threads should share a step's products with so many weights."""
    return min(threads.available(), threads.CORES, weights // WEIGHTS_A_THREAD)


def stand_ins(size: int, routine: int, packed: Iterable[Matrix]) -> tuple[int, list[Matrix]]:
    """What a time loop takes in place of its product's `routine` and `packed` weights, for `size` threads to serve."""
    team, (shared, part) = the_team(), _callbacks()
    common = team.share, team.board, team.grown_to(size), part.address, routine
    return shared.address, [np.array([[*common, k.ctypes.data, *[0] * 7]], np.int64).view(np.float32) for k in packed]


@instruction
def _multiply(builder: Any, routine: Any, *arguments: Any) -> None:
    with denormals_flushed(builder):  # as the time loop has them
        call_at(builder, routine, *arguments)


def _shared(a: int, a_row: int, stand_in: int, c: int, c_row: int, rows: int, columns: int, depth: int) -> None:
    for k, argument in enumerate((a, a_row, c, c_row, rows, columns, depth)):
        store((stand_in + OPERANDS + k * WORD, argument))
    size = load(stand_in + SIZE)
    call_with((load(stand_in + SHARE), load(stand_in + BOARD), size, load(stand_in + PART_ROUTINE), stand_in, size))


def _part(stand_in: int, part: int) -> None:
    job = stand_in + OPERANDS
    a, a_row, c, c_row = load(job), load(job + WORD), load(job + 2 * WORD), load(job + 3 * WORD)
    rows, columns, depth = load(job + 4 * WORD), load(job + 5 * WORD), load(job + 6 * WORD)
    panels, parts = (columns + PANEL - 1) // PANEL, load(stand_in + SIZE)
    first, end = panels * part // parts, panels * (part + 1) // parts
    weights, result = load(stand_in + PACKED) + first * depth * PANEL_BYTES, c + first * PANEL_BYTES
    width = min(columns, end * PANEL) - first * PANEL
    _multiply((load(stand_in + ROUTINE), a, a_row, weights, result, c_row, rows, width, depth))


@cache
def _callbacks() -> tuple[Any, Any]:
    shared = compile_callback(_shared, types.void(*[types.int64] * 8))
    return shared, compile_callback(_part, types.void(types.int64, types.int64))
