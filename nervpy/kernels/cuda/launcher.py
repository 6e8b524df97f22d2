"""Compiles Triton kernels and launches them from CuPy, with no PyTorch. This leans on Triton's internals."""

import hashlib
import linecache
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nervpy.devices.device import Device
from nervpy.kernels.cuda.products import WARPS

TYPES = {"float32": "fp32", "float64": "fp64", "int32": "i32", "int64": "i64"}
ALIGNMENT = 16
SCRATCH = np.uint64(0), np.uint64(0)  # Triton adds two pointers, which these kernels do not use


class Chip(NamedTuple):
    capability: int
    processors: int
    shared_bytes: int  # for one program


class Kernel(NamedTuple):
    """All that a binary depends on, but the chip."""

    source: str  # of a function named `kernel`
    types: tuple[str, ...]  # as `type_of` gives them
    warps: int = WARPS

    def function(self) -> Any:
        import triton
        import triton.language

        name = f"<nervpy kernel {hashlib.sha256(self.source.encode()).hexdigest()[:16]}>"
        linecache.cache[name] = len(self.source), None, self.source.splitlines(True), name  # Triton reads the source
        scope = {"tl": triton.language, "__name__": __name__}
        exec(compile(self.source, name, "exec"), scope)
        return triton.jit(scope["kernel"])

    def binary(self, capability: int) -> Any:
        """It needs no GPU. Triton keeps it in its own cache on disk."""
        import triton
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource

        function = self.function()
        aligned = {(k,): [["tt.divisibility", ALIGNMENT]] for k, kind in enumerate(self.types) if kind.endswith("+")}
        source = ASTSource(
            function, {name: kind.rstrip("+") for name, kind in zip(function.arg_names, self.types)}, {}, aligned
        )
        options = {"num_warps": self.warps, "num_stages": 1, "enable_fp_fusion": True}
        return triton.compile(source, GPUTarget("cuda", capability, 32), options)


def type_of(argument: Any) -> str:
    """Triton's name for it, with a + for an address that is aligned."""
    name = TYPES[argument.dtype.name]
    return name if isinstance(argument, np.generic) else f"*{name}" + "+" * (argument.data.ptr % ALIGNMENT == 0)


@cache
def chip() -> Chip:
    gpu = Device("cuda").xp.cuda.Device()
    return Chip(
        int(gpu.compute_capability), *map(gpu.attributes.get, ("MultiProcessorCount", "MaxSharedMemoryPerBlockOptin"))
    )


class Loaded:
    def __init__(self, kernel: Kernel) -> None:
        cuda, binary = Device("cuda").xp.cuda, kernel.binary(chip().capability)
        self._threads, self._shared = 32 * kernel.warps, binary.metadata.shared
        self.fits = self._shared <= chip().shared_bytes
        if self.fits:
            self._module = cuda.function.Module()
            self._module.load(binary.asm["cubin"])
            self._function = self._module.get_function(binary.metadata.name)
            cuda.driver.funcSetAttribute(
                self._function.ptr, cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, self._shared
            )
            self.fits = (
                cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(self._function.ptr, self._threads, self._shared)
                > 0
            )

    def launch(self, grid: tuple[int, int], arguments: Sequence[Any], together: bool = False) -> None:
        """On the current stream. With `together`, the driver starts the programs only when all can be resident."""
        values = (each if isinstance(each, np.generic) else np.uint64(each.data.ptr) for each in arguments)
        self._function(
            (*grid, 1), (self._threads, 1, 1), (*values, *SCRATCH), self._shared, enable_cooperative_groups=together
        )


@cache
def loaded(kernel: Kernel) -> Loaded:
    return Loaded(kernel)
