"""Where matrices live: NumPy on the CPU, CuPy on a GPU."""

import importlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nervpy.cumat import threads
from nervpy.errors import NervpyError, unknown

# CuPy's arrays have NumPy's interface, so one annotation serves both.
Matrix = NDArray[Any]

CACHE_LINE = 64
FLOAT32 = np.dtype(np.float32)

kernels_allowed = ContextVar("kernels_allowed", default=True)


class Device(NamedTuple):
    """Makes matrices. float32 on the CPU takes the fused kernels; float64 is the plain reference."""

    name: str = "cpu"
    dtype: str = "float32"

    @staticmethod
    def choose(name: str, number: int = 0) -> "Device":
        """The device for a `--device` value, checked to be usable."""
        if name not in ("auto", "cpu", "cuda"):
            raise unknown("device", name, ("auto", "cpu", "cuda"))
        if name != "cuda":
            return Device()  # only the CPU has fused kernels, so `auto` takes it
        try:
            Device("cuda").zeros(1, 1)
        except ImportError:
            raise NervpyError("device cuda needs CuPy: in nervpy's folder, run pip install '.[cuda]'") from None
        except RuntimeError as error:
            raise NervpyError(f"device cuda: no usable GPU ({error}); use --device cpu") from None
        return Device("cuda")

    @property
    def xp(self) -> ModuleType:
        return np if self.name == "cpu" else importlib.import_module("cupy")

    def zeros(self, rows: int, columns: int) -> Matrix:
        if self.name != "cpu":
            matrix: Matrix = self.xp.zeros((rows, columns), self.dtype)
            return matrix
        # A vector load that straddles two cache lines costs twice as much.
        size = rows * columns * np.dtype(self.dtype).itemsize
        memory = np.zeros(size + CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        return memory[start : start + size].view(self.dtype).reshape(rows, columns)

    def from_host(self, values: ArrayLike) -> Matrix:
        """`values` as a matrix of this device; on the CPU it may be the same memory."""
        matrix: Matrix = self.xp.asarray(np.ascontiguousarray(values, self.dtype))
        return matrix

    def indices(self, values: ArrayLike) -> Matrix:
        vector: Matrix = self.xp.asarray(np.asarray(values, np.intp))
        return vector

    def holds(self, matrix: Matrix) -> bool:
        return isinstance(matrix, self.xp.ndarray) and matrix.dtype == self.dtype


class Workspace:
    """Named matrices whose memory grows as needed and is then reused, so the steady state allocates nothing."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._memory: dict[Hashable, Matrix] = {}

    def matrix(self, name: Hashable, rows: int, columns: int) -> Matrix:
        memory = self._memory.get((name, columns))
        if memory is None or len(memory) < rows:
            headroom = 0 if memory is None else rows // 4
            memory = self._memory[name, columns] = self.device.zeros(rows + headroom, columns)
        return memory[:rows]

    def zeros(self, name: Hashable, rows: int, columns: int) -> Matrix:
        matrix = self.matrix(name, rows, columns)
        matrix.fill(0)
        return matrix


def array_module(matrix: Matrix) -> Any:
    """`numpy` or `cupy`, whichever made the matrix."""
    return np if isinstance(matrix, np.ndarray) else importlib.import_module("cupy")


def to_host(matrix: Matrix) -> Matrix:
    """The matrix as a NumPy array. On a GPU this waits for it."""
    return matrix if isinstance(matrix, np.ndarray) else array_module(matrix).asnumpy(matrix)


def takes_kernels(*matrices: Matrix, any_strides: bool = False) -> bool:
    for matrix in matrices:
        if not isinstance(matrix, np.ndarray) or matrix.dtype != FLOAT32:
            return False
        if not any_strides and matrix.strides[1] != FLOAT32.itemsize and matrix.shape[1] > 1:
            return False
    return kernels_allowed.get()


@contextmanager
def without_kernels() -> Iterator[None]:
    """For a job so small that the plain path ends it before Numba would have loaded."""
    token = kernels_allowed.set(False)
    try:
        with threads.limited_to(1):
            yield
    finally:
        kernels_allowed.reset(token)
