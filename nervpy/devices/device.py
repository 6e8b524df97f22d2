"""Where matrices live: NumPy on the CPU, CuPy on a GPU."""

import importlib
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nervpy.devices import context, selection

# CuPy's arrays have NumPy's interface, so one annotation serves both.
Matrix = NDArray[Any]

CACHE_LINE = 64
FLOAT32 = np.dtype(np.float32)


class Device(NamedTuple):
    """Makes matrices. float32 takes the fused kernels; float64 is the plain reference."""

    name: str = "cpu"
    dtype: str = "float32"

    def use(self) -> None:
        """Before a thread computes. CuPy starts every thread on GPU 0, whichever holds the matrices."""
        if self.name != "cpu":
            selection.select()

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

    def from_step(self, make: Callable[[], ArrayLike], as_indices: bool = False, name: Hashable = None) -> Matrix:
        """Host values that change from step to step, but keep their shape.

        A replayed step calls `make` anew, and just once for all the shards that give the same `name`.
        """
        if feeder := context.current().feeder:
            return feeder(lambda: np.asarray(make(), np.intp if as_indices else self.dtype), name)
        return self.indices(make()) if as_indices else self.from_host(make())

    def number(self, make: Callable[[], float], name: Hashable = None) -> Matrix | float:
        """Likewise one number, for a `rowwise` function."""
        return self.from_step(lambda: [[make()]], name=name) if context.is_feeding() else make()

    def holds(self, matrix: Matrix) -> bool:
        return isinstance(matrix, self.xp.ndarray) and matrix.dtype == self.dtype


class Workspace:
    """Named matrices whose memory grows as needed and is then reused, so the steady state allocates nothing."""

    moves: ClassVar[int] = 0  # how often any has given up memory for more

    def __init__(self, device: Device) -> None:
        self.device = device
        self._memory: dict[Hashable, Matrix] = {}

    def matrix(self, name: Hashable, rows: int, columns: int) -> Matrix:
        memory = self._memory.get((name, columns))
        if memory is None or len(memory) < rows:
            headroom = 0 if memory is None else rows // 2 if context.current().tape else rows // 4
            Workspace.moves += memory is not None and self.device.name != "cpu"
            if tape := context.current().tape:
                tape.has_moved_buffers |= memory is not None
            memory = self._memory[name, columns] = self.device.zeros(rows + headroom, columns)
        return memory[:rows]

    def zeros(self, name: Hashable, rows: int, columns: int) -> Matrix:
        matrix = self.matrix(name, rows, columns)
        if tape := context.current().tape:
            tape.assign(matrix, 0)
        else:
            matrix.fill(0)
        return matrix


def array_module(matrix: Matrix) -> Any:
    """`numpy` or `cupy`, whichever made the matrix."""
    return np if isinstance(matrix, np.ndarray) else importlib.import_module("cupy")


def to_host(matrix: Matrix) -> Matrix:
    """The matrix as a NumPy array. On a GPU this waits for it."""
    return matrix if isinstance(matrix, np.ndarray) else array_module(matrix).asnumpy(matrix)
