"""One pool of threads, shared by shards, large products and feature extraction."""

import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, partial
from typing import Any

from nervpy.devices import context
from nervpy.parallel import cores

CORES = cores.count()
# The values that a kernel must work on to pay for each thread that it is shared with.
VALUES_A_THREAD, VALUES_A_TAPED_THREAD = 1 << 17, 1 << 13

# Set while a thread runs Python between two kernels; see cpu/handoff.py.
IN_PYTHON = ctypes.c_int32()
IN_PYTHON_ADDRESS = ctypes.addressof(IN_PYTHON)
await_handoff: Callable[[int], None] | None = None  # a kernel that waits for the flag, once kernels are loaded


class _Allowance(threading.local):
    threads = CORES


_allowance = _Allowance()


def available() -> int:
    """How many threads the caller may use: 1 inside work that is already parallel."""
    return _allowance.threads


def worth(values: int) -> int:
    """How many threads a kernel's work on so many values should be shared among."""
    return max(1, min(available(), values // (VALUES_A_TAPED_THREAD if context.current().tape else VALUES_A_THREAD)))


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    before, _allowance.threads = _allowance.threads, threads or _allowance.threads
    try:
        yield
    finally:
        _allowance.threads = before


@contextmanager
def own_the_cores(threads: int | None) -> Iterator[None]:
    """Use up to `threads` threads, but no more than there are cores. BLAS gets one, since its idle threads spin."""
    from threadpoolctl import threadpool_limits

    with limited_to(threads and min(threads, CORES)), threadpool_limits(1, "blas"):
        yield


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order. The calling thread takes a share, and the others have its context."""
    if tape := context.current().tape:
        return list(tape.side_by_side(function, items))
    threads = min(available(), len(items))
    if threads <= 1:
        return [function(item) for item in items]

    def share(first: int) -> list[Result]:
        if first and await_handoff:
            await_handoff(IN_PYTHON_ADDRESS)
        with limited_to(1):
            results = [function(item) for item in items[first::threads]]
        IN_PYTHON.value = 0
        return results

    IN_PYTHON.value = 1
    others = [_pool().submit(copy_context().run, share, first) for first in range(1, threads)]
    try:
        shares = [share(0), *(other.result() for other in others)]
    except BaseException:
        wait(others)  # they write to buffers that the caller may reuse
        raise
    return [shares[k % threads][k // threads] for k in range(len(items))]


def read_ahead[Item](items: Iterator[Item], depth: int = 4) -> Iterator[Item]:
    """The same items, made on another thread while the caller works on earlier ones."""
    end: Any = object()
    fetch = partial(copy_context().run, next, items, end)
    with ThreadPoolExecutor(1, "nervpy-reader", setattr, (_allowance, "threads", max(1, available() // 2))) as reader:
        pending = deque(reader.submit(fetch) for _ in range(depth))
        try:
            while (item := pending.popleft().result()) is not end:
                pending.append(reader.submit(fetch))
                yield item
        finally:
            reader.shutdown(cancel_futures=True)


def cut(size: int, parts: int, multiple: int = 1) -> list[slice]:
    """At most `parts` slices of nearly equal size that cover `size`, each starting at a `multiple`."""
    units = -(-size // multiple)
    parts = max(1, min(parts, units))
    edges = [min(size, units * k // parts * multiple) for k in range(parts + 1)]
    return [slice(edges[k], edges[k + 1]) for k in range(parts)]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(CORES, 64), thread_name_prefix="nervpy")  # it starts threads only as needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
