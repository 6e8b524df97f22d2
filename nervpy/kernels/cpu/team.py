"""Shares each step's products among threads, for a wide layer with too few streams to give each thread its own.

Helpers spin on a board of numbers while the time loop runs. The loop's own thread takes any part that its helper has
not claimed, so a helper that the system has put aside delays nothing. A column's result is the same whoever makes it.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from nervpy.devices.device import CACHE_LINE, Device, Matrix
from nervpy.kernels.cpu.compiler import compile_callback, compile_kernel, helper
from nervpy.kernels.cpu.handoff import await_python, leave_python
from nervpy.kernels.cpu.simd import FLOAT_BYTES, INT32, INT64, call, call_at, denormals_flushed, pause
from nervpy.kernels.cpu.tiles import PANEL, PANEL_BYTES, instruction
from nervpy.parallel import threads

WEIGHTS_A_THREAD = 1 << 17  # with fewer, a step's product takes less time than a meeting
# Places on the board, in bytes. JOB has the product's eight arguments, and CLAIMS a cache line for each part.
WORD = 8
ROUND, PARTS, ROUTINE, JOB, DONE, CLAIMS = 0, WORD, 2 * WORD, CACHE_LINE, 2 * CACHE_LINE, 4 * CACHE_LINE
DISMISSED = -1
BUSY_SPINS = 256
PATIENCE = 1 << 17  # spins with no new round, after which a helper leaves, in case the loop never began


def size_for(weights: int) -> int:
    """How many threads should share a step's products with so many weights."""
    return min(threads.available(), threads.CORES, weights // WEIGHTS_A_THREAD)


def run(size: int, routine: int, packed: Sequence[Matrix], loop: Callable[[int, Sequence[Matrix]], None]) -> None:
    """Call `loop` with the address of a stand-in for `routine` that `size` threads serve, and those for `packed`."""
    board = Device().zeros(1, (CLAIMS + size * CACHE_LINE) // FLOAT_BYTES)[0].view(np.int64)
    board[PARTS // WORD], board[ROUTINE // WORD], address = size, routine, board.ctypes.data
    stand_ins = [np.array([[address, weights.ctypes.data]], np.int64).view(np.float32) for weights in packed]
    serve, product = _kernels()

    def work(part: int) -> None:
        if part:
            serve(address, part, threads.IN_PYTHON_ADDRESS)
            return
        try:
            loop(product.address, stand_ins)
        finally:
            board[ROUND // WORD] = DISMISSED

    threads.parallel_map(work, range(size))


def _word(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, INT64.as_pointer())


@intrinsic
def _load(context: Any, address: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.load_atomic(
        _word(builder, args[0]), "acquire", WORD
    )


@intrinsic
def _exchange(context: Any, address: Any, old: Any, new: Any) -> Any:
    """Whether the word held `old`, and so now holds `new`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_word(builder, args[0]), *args[1:], "acq_rel", "acquire"), 1)

    return types.boolean(types.int64, types.int64, types.int64), generate


@instruction
def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, _word(builder, address), "release", WORD)


@instruction
def _add(builder: Any, address: Any, value: Any) -> None:
    builder.atomic_rmw("add", _word(builder, address), value, "acq_rel")


@instruction
def _pause(builder: Any, spins: Any) -> None:
    """After many, the core goes to any other thread that wants it, which may be the one that is waited for."""
    pause(builder)
    if os.name == "posix":
        with builder.if_then(builder.icmp_signed(">", spins, INT64(BUSY_SPINS))):
            call(builder, "sched_yield", INT32)


@instruction
def _multiply(builder: Any, routine: Any, *arguments: Any) -> None:
    with denormals_flushed(builder):  # as the time loop has them
        call_at(builder, routine, *arguments)


@helper
def _take(board: int, part: int, round: int) -> None:
    """Make this part of this round's product, unless another thread has claimed it."""
    claim, job = board + CLAIMS + part * CACHE_LINE, board + JOB
    if _load(claim) != round - 1 or not _exchange(claim, round - 1, round):
        return
    a, a_row, packed, c = _load(job), _load(job + WORD), _load(job + 2 * WORD), _load(job + 3 * WORD)
    c_row = _load(job + 4 * WORD)
    rows = _load(job + 5 * WORD)
    columns = _load(job + 6 * WORD)
    depth = _load(job + 7 * WORD)
    panels, parts = (columns + PANEL - 1) // PANEL, _load(board + PARTS)
    first, end = panels * part // parts, panels * (part + 1) // parts
    own, result = packed + first * depth * PANEL_BYTES, c + first * PANEL_BYTES
    _multiply(
        (_load(board + ROUTINE), a, a_row, own, result, c_row, rows, min(columns, end * PANEL) - first * PANEL, depth)
    )
    _add((board + DONE, 1))


def _shared_product(a: int, a_row: int, stand_in: int, c: int, c_row: int, rows: int, columns: int, depth: int) -> None:
    board = _load(stand_in)
    for k, argument in enumerate((a, a_row, _load(stand_in + WORD), c, c_row, rows, columns, depth)):
        _store((board + JOB + k * WORD, argument))
    round, parts = _load(board + ROUND) + 1, _load(board + PARTS)
    _store((board + ROUND, round))
    for part in range(parts):
        _take(board, part, round)
    spins = 0
    while _load(board + DONE) < round * parts:
        spins += 1
        _pause((spins,))


def _serve(board: int, part: int, handoff: int) -> None:
    leave_python(handoff)
    idle = seen = 0
    while idle < PATIENCE and seen != DISMISSED:
        latest = _load(board + ROUND)
        idle, seen = idle + 1 if latest == seen else 0, latest
        _take(board, part, latest)
        _pause((idle,))
    await_python(handoff)


@cache
def _kernels() -> tuple[Any, Any]:
    serve = compile_kernel(_serve, types.void(*[types.int64] * 3))
    return serve, compile_callback(_shared_product, types.void(*[types.int64] * 8))
