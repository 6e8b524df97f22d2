"""Keeps threads from falling asleep on the interpreter lock between kernels.

A thread that finds the lock taken sleeps, and waking it takes longer than the few lines of Python that it waited
for: two shards of a small model would be no faster than one. So before a kernel returns, it spins until no other
thread is running Python. The flag is only a hint. The spin is bounded, and results never depend on it.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nervpy.kernels.cpu.compiler import compile_kernel
from nervpy.kernels.cpu.simd import INT32, pause
from nervpy.parallel import threads

SPINS = 10_000  # a few tenths of a millisecond


@intrinsic
def leave_python(context: Any, flag: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(INT32(0), builder.inttoptr(args[0], INT32.as_pointer()), "monotonic", 4)

    return types.void(types.int64), generate


@intrinsic
def await_python(context: Any, flag: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], INT32.as_pointer())
        with cgutils.for_range(builder, INT32(SPINS)) as loop:
            with builder.if_then(builder.icmp_signed("==", builder.load_atomic(pointer, "monotonic", 4), INT32(0))):
                was_free = builder.icmp_signed(
                    "==", builder.atomic_rmw("xchg", pointer, INT32(1), "monotonic"), INT32(0)
                )
                with builder.if_then(was_free):
                    loop.do_break()
            pause(builder)

    return types.void(types.int64), generate


def _await_handoff(flag: int) -> None:
    await_python(flag)


threads.await_handoff = compile_kernel(_await_handoff, types.void(types.int64))
