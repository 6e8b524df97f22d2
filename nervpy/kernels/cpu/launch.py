"""Training's kernels. A call runs at once or, while a step is recorded, goes on its tape."""

import threading
from array import array
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from numba import types

from nervpy.devices import context
from nervpy.devices.device import Device, Workspace
from nervpy.kernels.cpu.compiler import compile_callback, compile_kernel
from nervpy.kernels.cpu.handoff import await_python, leave_python
from nervpy.kernels.cpu.routine import call_routine, reader, words_of
from nervpy.parallel.threads import IN_PYTHON_ADDRESS

# The kinds of argument. Nothing checks them, so a kernel's caller must.
MATRIX, BY_STEP = (types.Array(types.float32, axes, "A") for axes in (2, 3))
INDICES = types.Array(types.intp, 1, "A")
WHOLE, REAL = types.int64, types.float64


class Kernel:
    """`function(address)`, in which `ARGUMENTS(address)` gives values of these kinds. It is compiled at first use."""

    def __init__(self, function: Callable[[int], None], *kinds: Any, variant: str = "", **constants: Any) -> None:
        self._function, self._kind, self._variant, self._constants = function, types.Tuple(kinds), variant, constants

    def __call__(self, *values: Any) -> None:
        words = words_of(values)
        if tape := context.current().tape:
            tape.add(self._callback.address, words, values)
        else:
            run(self._callback.address, words)

    @cached_property
    def _callback(self) -> Any:
        with _compiling:
            arguments, variant = reader(self._kind), f"{self._variant} {self._kind}"
            return compile_callback(self._function, types.void(WHOLE), variant, ARGUMENTS=arguments, **self._constants)


def kernel(*kinds: Any) -> Callable[[Callable[[int], None]], Kernel]:
    return lambda function: Kernel(function, *kinds)


def run(routine: int, words: "array[int]") -> None:
    _run_kernel()(routine, words.buffer_info()[0], IN_PYTHON_ADDRESS)


def scratch() -> Workspace:
    """For matrices that last one call. No call that may run at the same time has the same."""
    tape = context.current().tape
    return tape.scratch if tape else _scratch.work


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.work = Workspace(Device())


_scratch, _compiling = _Scratch(), threading.Lock()


def _run(routine: int, arguments: int, handoff: int) -> None:
    leave_python(handoff)
    call_routine(routine, arguments)
    await_python(handoff)


@cache
def _run_kernel() -> Any:
    return compile_kernel(_run, types.void(WHOLE, WHOLE, WHOLE))
