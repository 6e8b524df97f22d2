"""Compiling with Numba, through a disk cache that knows everything a kernel depends on."""

import hashlib
import types
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

from nervpy import terminal
from nervpy.kernels.cpu.simd import EMULATES_BFLOAT16, HAS_SDOT

OPTIONS = {"nogil": True, "error_model": "numpy"}

# A helper that kernels call. It is cached as a part of them, and cannot allocate: without Numba's runtime, it is
# spared an atomic reference count for every array that it touches.
helper = numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
# One that must vanish into its caller, for a loop to be vectorised or to save copying large arguments.
inlined = numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


def compile_kernel(function: Callable[..., Any], signature: Any, variant: str = "", **constants: Any) -> Any:
    """`function`, compiled with `constants` among its globals. `variant` must tell those constants apart."""
    return _compiled(
        partial(numba.njit, signature, no_cfunc_wrapper=True, **OPTIONS), _keyed(function, variant, constants)
    )


def compile_callback(function: Callable[..., Any], signature: Any, variant: str = "", **constants: Any) -> Any:
    """`function` as native code, which other kernels can call by its `.address` without compiling it again."""
    return _compiled(partial(numba.cfunc, signature, error_model="numpy"), _keyed(function, variant, constants))


def _compiled(decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Through the cache if it can be used: the install and the home folder may be read-only, or the disk full."""
    try:
        return decorator(cache=True)(function)
    except (RuntimeError, OSError):  # any other cause of these comes again below
        kernel = decorator(cache=False)(function)
    _say_that_nothing_is_cached()
    return kernel


@cache
def _say_that_nothing_is_cached() -> None:
    terminal.say("compiled kernels cannot be kept, so starts are slow; set NUMBA_CACHE_DIR to a writable folder")


def _keyed(function: Callable[..., Any], variant: str, constants: dict[str, Any]) -> Callable[..., Any]:
    # Numba keys its cache by name and processor, watches only the function's own file, and never finds a closure.
    copy = types.FunctionType(function.__code__, {**function.__globals__, **constants})
    copy.__qualname__ += "_" + hashlib.sha256(_sources() + variant.encode()).hexdigest()[:20]
    return copy


@cache
def _sources() -> bytes:
    here = Path(__file__).parent
    files = [*sorted(here.glob("*.py")), here.parent / "stores.py"]
    traits = bytes([HAS_SDOT, EMULATES_BFLOAT16])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files) + traits).digest()
