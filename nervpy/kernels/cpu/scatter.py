"""Adding to rows by index, at which NumPy is very slow."""

from functools import cache
from typing import Any

from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel


def _add_to_rows(out: Matrix, a: Matrix, rows: Matrix) -> None:
    for i in range(len(rows)):
        source, target = a[i], out[rows[i]]
        for j in range(len(target)):
            target[j] += source[j]


@cache
def add_to_rows_kernel() -> Any:
    return compile_kernel(_add_to_rows, types.void(types.float32[:, ::1], types.float32[:, ::1], types.intp[::1]))
