"""The GPU's kernels in Triton's interpreter, and cuBLAS as its manual describes it, on the stand-in for CuPy.

The programs of a grid that waits for itself each get a thread. Other grids run shuffled, one program at a time.
"""

import ctypes
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache, partial

import fake_cupy
import numpy as np
import pytest

from nervpy.kernels.cuda import blas, launcher, probe

H100 = launcher.Chip(90, 132, 227 << 10)
_program = threading.local()


@cache
def interpreter():
    os.environ["TRITON_INTERPRET"] = "1"
    module = pytest.importorskip("triton.runtime.interpreter", reason="needs `uv run --group triton`")
    builder, atomic = module.InterpreterBuilder, module.InterpreterBuilder.create_atomic_rmw
    builder.grid_idx = property(lambda _: _program.index, lambda _, index: setattr(_program, "index", index))

    def yielding_atomic(*args):
        time.sleep(0)
        assert time.monotonic() < _program.deadline, "a program waits for ever"
        return atomic(*args)

    def typed_operation(*args, operate=builder.binary_op):
        """The interpreter gives a comparison the type of its operands, and then refuses it as a mask."""
        result = operate(*args)
        return module.TensorHandle(result.data, module.tl.int1) if result.data.dtype == bool else result

    builder.create_atomic_rmw, builder.binary_op = yielding_atomic, typed_operation
    module._patch_lang(launcher.Kernel("def kernel():\n    pass\n", ()).function().fn)
    module._patch_lang(module.tl.sum.fn)
    module._patch_lang = lambda _: None  # every call of a library function would patch again, which threads cannot
    for function in (module.tl.sum, module.tl.max, module.tl.zeros):
        function.rewrite()
    return module


@cache
def _function(kernel):
    return kernel.function().rewrite()


class Interpreted:
    """In place of `launcher.Loaded`."""

    fits, gpu = True, None

    def __init__(self, kernel):
        self.kernel = kernel

    def launch(self, grid, arguments, together=False):
        assert self.kernel.types == tuple(map(launcher.type_of, arguments))
        assert ("acquire" in self.kernel.source) == together and grid[0] * grid[
            1
        ] * together <= self.gpu.chip.processors
        self.gpu.kernels.add(self.kernel)
        self.gpu.launches.append((grid, together))
        action = partial(self._run, grid, list(arguments), together) if not fake_cupy.is_dry else lambda: None
        action.resident = grid[0] * grid[1] * together
        fake_cupy.enqueue(action)

    def _run(self, grid, arguments, together):
        module, tl = interpreter(), interpreter().tl
        values = []
        for argument, name in zip(arguments, self.kernel.types):
            kind, is_number = tl.str_to_ty(name.rstrip("+"), None), isinstance(argument, np.generic)
            values.append(
                tl.tensor(
                    module.TensorHandle(np.array([argument if is_number else np.uint64(argument.data.ptr)]), kind), kind
                )
            )

        function = _function(self.kernel)

        def run(index):
            _program.index, _program.deadline = (*index, 0), time.monotonic() + 40
            with np.errstate(all="ignore"):
                function(*values)

        module.interpreter_builder.set_grid_dim(*grid, 1)
        programs = list(itertools.product(*map(range, grid)))
        fake_cupy.shuffler.shuffle(programs)
        with ThreadPoolExecutor(len(programs) if together else 1) as pool:
            for done in as_completed([pool.submit(run, index) for index in programs]):
                done.result()


class CuBLAS:
    """Its matrices go by columns."""

    def __getattr__(self, name):
        return lambda *_: 0

    def cublasGemmEx(self, handle, is_a_turned, is_b_turned, m, n, k, alpha, *rest):
        a, _, lda, b, _, ldb, beta, c, _, ldc, compute, _ = rest

        def matrix(address, rows, columns, step, is_turned):
            rows, columns = (columns, rows) if is_turned else (rows, columns)
            assert step >= rows
            memory = np.ctypeslib.as_array(
                ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), ((columns - 1) * step + rows,)
            )
            view = np.lib.stride_tricks.as_strided(memory, (rows, columns), (4, 4 * step))
            return view.T if is_turned else view

        def multiply():
            with np.errstate(all="ignore"):
                x, y = (side.astype("f2" if compute == 74 else "f4").astype("f4") for side in sides)
                out[...] = alpha[0] * x @ y + (beta[0] * out if beta[0] else 0)

        sides, out = (matrix(a, m, k, lda, is_a_turned), matrix(b, k, n, ldb, is_b_turned)), matrix(c, m, n, ldc, 0)
        fake_cupy.enqueue(multiply)
        return 0


class SimulatedGPU:
    def __init__(self, monkeypatch):
        interpreter()
        self.chip, self.kernels, self.launches = H100, set(), []
        monkeypatch.setattr(launcher, "chip", lambda: self.chip)
        monkeypatch.setattr(launcher, "loaded", Interpreted)
        monkeypatch.setattr(Interpreted, "gpu", self)
        monkeypatch.setattr(blas, "library", CuBLAS)
        monkeypatch.setattr(probe, "_verdicts", [None])
