"""Threads that stay in native code and share one job at a time, so that work is handed out in under a microsecond.

They meet at a board of words. The thread that posts a job takes back any part that its member has not begun, so a
member that is asleep, or that the system has put aside, delays nothing. A result is the same whoever makes it.
"""

import ctypes
import os
import threading
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from nervpy.devices.device import CACHE_LINE
from nervpy.kernels.cpu.compiler import compile_callback, compile_kernel, helper
from nervpy.kernels.cpu.simd import INT32, INT64, call, call_at, pause
from nervpy.kernels.cpu.tiles import instruction
from nervpy.parallel import threads

WORD = 8
# Places on the board, in bytes. Words that different threads write are in different cache lines.
ROUTINE, ARGUMENT, PARTS, ACQUIRE, RELEASE = range(0, 5 * WORD, WORD)
IS_BUSY, NEXT_PART, FINISHED, MEMBERS = range(CACHE_LINE, 5 * CACHE_LINE, CACHE_LINE)
IS_CALLED, IS_ASLEEP, LOCK = range(0, 3 * WORD, WORD)  # in each member's line
LARGEST_TEAM = 256
BUSY_SPINS, YIELDING_SPINS = 256, 768  # the latter, about a tenth of a millisecond, is also when a member sleeps
NAP_MICROSECONDS = 20


class Team:
    def __init__(self) -> None:
        # A member may outlive every Python object, so the board is never freed.
        size = MEMBERS + LARGEST_TEAM * CACHE_LINE
        memory = _python("PyMem_RawCalloc", ctypes.c_size_t, ctypes.c_size_t)(size + CACHE_LINE, 1)
        self.board: int = memory + -memory % CACHE_LINE
        self._words = np.ctypeslib.as_array((ctypes.c_int64 * (size // WORD)).from_address(self.board))
        for place, name in ((ACQUIRE, "PyThread_acquire_lock"), (RELEASE, "PyThread_release_lock")):
            self._words[place // WORD] = ctypes.cast(_python(name), ctypes.c_void_p).value
        self._size, self._growing = 1, threading.Lock()
        self.share: int = _share_callback().address

    def grown_to(self, wanted: int) -> int:
        """How many threads can share a job, with the one that posts it."""
        wanted = min(wanted, threads.CORES, LARGEST_TEAM)
        with self._growing:
            while self._size < wanted:
                self._words[(MEMBERS + self._size * CACHE_LINE + LOCK) // WORD] = _python("PyThread_allocate_lock")()
                threading.Thread(None, _serve_kernel(), "nervpy-team", (self.board, self._size), daemon=True).start()
                self._size += 1
        return wanted


the_team = cache(Team)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=the_team.cache_clear)


def _python(name: str, *arguments: Any) -> Any:
    """A function of Python's C interface. Its locks work on every system, and without the interpreter's."""
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))


def _word(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, INT64.as_pointer())


@intrinsic
def load(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_word(builder, args[0]), "acquire", WORD)

    return types.int64(types.int64), generate


@instruction
def store(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, _word(builder, address), "release", WORD)


@instruction
def call_with(builder: Any, routine: Any, *arguments: Any) -> None:
    call_at(builder, routine, *arguments)


def _atomic(operation: str) -> Any:
    """It changes a word, and returns what that held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(operation, _word(builder, args[0]), args[1], "acq_rel")

    return intrinsic(lambda context, address, value: (types.int64(types.int64, types.int64), generate))


_exchange, _add = _atomic("xchg"), _atomic("add")


@instruction
def _pause(builder: Any, spins: Any) -> None:
    """After many, the core goes to any other thread that wants it, which may be the one that is waited for.

    The system moves a thread over from another core only if this one is idle, so in the end it naps.
    """
    pause(builder)
    if os.name == "posix":
        is_long, is_longer = (builder.icmp_signed(">", spins, INT64(k)) for k in (BUSY_SPINS, YIELDING_SPINS))
        with builder.if_then(is_long), builder.if_else(is_longer) as (napping, yielding):
            with napping:
                call(builder, "usleep", INT32, INT32(NAP_MICROSECONDS))
            with yielding:
                call(builder, "sched_yield", INT32)


@helper
def _work(board: int, part: int) -> None:
    """Each thread begins with the part of its own number, whose data it may still have in its cache."""
    while part < load(board + PARTS):
        call_with((load(board + ROUTINE), load(board + ARGUMENT), part))
        part = _add(board + NEXT_PART, 1)


def _share(board: int, size: int, routine: int, argument: int, parts: int) -> None:
    """`routine(argument, part)` for each part, on `size` threads, or on this one if the team has another job."""
    if size == 1 or _exchange(board + IS_BUSY, 1):
        for part in range(parts):
            call_with((routine, argument, part))
        return
    for place, value in ((ROUTINE, routine), (ARGUMENT, argument), (PARTS, parts), (NEXT_PART, size), (FINISHED, 0)):
        store((board + place, value))
    for number in range(1, size):
        member = board + MEMBERS + number * CACHE_LINE
        store((member + IS_CALLED, 1))
        if load(member + IS_ASLEEP) and _exchange(member + IS_ASLEEP, 0):
            call_with((load(board + RELEASE), load(member + LOCK)))
    _work(board, 0)
    begun = spins = 0
    for number in range(1, size):
        if _exchange(board + MEMBERS + number * CACHE_LINE + IS_CALLED, 0):
            _work(board, number)
        else:
            begun += 1
    while load(board + FINISHED) < begun:
        spins += 1
        _pause((spins,))
    store((board + IS_BUSY, 0))


def _serve(board: int, number: int) -> None:
    member, spins = board + MEMBERS + number * CACHE_LINE, 0
    call_with((load(board + ACQUIRE), load(member + LOCK), 1))  # so that to acquire it again is to sleep
    while load(member + LOCK):
        spins += 1
        if load(member + IS_CALLED) and _exchange(member + IS_CALLED, 0):
            _work(board, number)
            _add(board + FINISHED, 1)
            spins = 0
        elif spins >= YIELDING_SPINS:
            store((member + IS_ASLEEP, 1))
            call_with((load(board + ACQUIRE), load(member + LOCK), 1))
            spins = 0
        else:
            _pause((spins,))


@cache
def _share_callback() -> Any:
    return compile_callback(_share, types.void(*[types.int64] * 5))


@cache
def _serve_kernel() -> Any:
    return compile_kernel(_serve, types.void(types.int64, types.int64))
