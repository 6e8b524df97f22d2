"""Compiling with Numba, through a disk cache that knows everything a kernel depends on."""

import hashlib
import types
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

OPTIONS = {"nogil": True, "error_model": "numpy"}

# A helper that kernels call. It is cached as a part of them, and cannot allocate: without Numba's runtime, it is
# spared an atomic reference count for every array that it touches.
helper = numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
# One that must vanish into its caller, for a loop to be vectorised or to save copying large arguments.
inlined = numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


def compile_kernel(function: Callable[..., Any], signature: Any, variant: str = "", **constants: Any) -> Any:
    """`function`, compiled with `constants` among its globals. `variant` must tell those constants apart."""
    return numba.njit(signature, cache=True, no_cfunc_wrapper=True, **OPTIONS)(_keyed(function, variant, constants))


def compile_callback(function: Callable[..., Any], signature: Any, variant: str = "", **constants: Any) -> Any:
    """`function` as native code, which other kernels can call by its `.address` without compiling it again."""
    return numba.cfunc(signature, cache=True, error_model="numpy")(_keyed(function, variant, constants))


def _keyed(function: Callable[..., Any], variant: str, constants: dict[str, Any]) -> Callable[..., Any]:
    # Numba keys its cache by name and processor, watches only the function's own file, and never finds a closure.
    copy = types.FunctionType(function.__code__, {**function.__globals__, **constants})
    copy.__qualname__ += "_" + hashlib.sha256(_sources() + variant.encode()).hexdigest()[:20]
    return copy


@cache
def _sources() -> bytes:
    here = Path(__file__).parent
    files = [*sorted(here.glob("*.py")), here.parent / "program.py"]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
