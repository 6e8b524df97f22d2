"""Where matrices live: NumPy on the CPU, CuPy on a GPU."""

import importlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nervpy import terminal
from nervpy.cumat import threads
from nervpy.errors import NervpyError, unknown

# CuPy's arrays have NumPy's interface, so one annotation serves both.
Matrix = NDArray[Any]

CACHE_LINE = 64
FLOAT32 = np.dtype(np.float32)

Precision = Literal["float32", "tf32", "float16"]
Feed = Callable[[], Matrix]
Setting = TypeVar("Setting")


class Conditions(NamedTuple):
    """What a GPU's kernels need to know beyond their arguments."""

    precision: Precision = "float32"  # of the operands of products
    loops_at_once: int = 1


kernels_allowed = ContextVar("kernels_allowed", default=True)
conditions = ContextVar("conditions", default=Conditions())  # noqa: B039
_feeder = ContextVar[Callable[[Feed], Matrix] | None]("feeder", default=None)


class Device(NamedTuple):
    """Makes matrices. float32 takes the fused kernels; float64 is the plain reference."""

    name: str = "cpu"
    dtype: str = "float32"

    @staticmethod
    def choose(name: str, number: int = 0) -> "Device":
        """The device for a `--device` value, checked to be usable. `number` picks one of several GPUs, once."""
        from nervpy.cumat.cuda import selection

        if name not in ("auto", "cpu", "cuda"):
            raise unknown("device", name, ("auto", "cpu", "cuda"))
        if name == "cpu":
            return Device()
        try:
            selection.select(number)
            selection.try_libraries()
        except Exception as error:  # CuPy has many kinds, for a missing driver, device or library
            has_cupy = not (isinstance(error, ModuleNotFoundError) and error.name == "cupy")
            if name == "cuda" and has_cupy:
                raise NervpyError(f"device cuda: no usable GPU ({error}); use --device cpu") from None
            if name == "cuda":
                raise NervpyError("device cuda needs CuPy: in nervpy's folder, run pip install '.[cuda]'") from None
            if has_cupy:
                terminal.say(f"using the CPU, as CuPy has no usable GPU: {' '.join(str(error).split())}")
            return Device()
        if name == "auto" and (reason := gpu_obstacle()):  # plain CuPy takes hundreds of launches a step
            terminal.say(f"using the CPU, as the GPU's kernels cannot be used: {reason}")
            return Device()
        return Device("cuda")

    def use(self) -> None:
        """Before a thread computes. CuPy starts every thread on GPU 0, whichever holds the matrices."""
        if self.name != "cpu":
            from nervpy.cumat.cuda import selection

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

    def fed(self, make: Callable[[], ArrayLike], as_indices: bool = False) -> Matrix:
        """Host values that change from step to step, but keep their shape. A replayed step calls `make` anew."""
        if feeder := _feeder.get():
            return feeder(lambda: np.asarray(make(), np.intp if as_indices else self.dtype))
        return self.indices(make()) if as_indices else self.from_host(make())

    def number(self, make: Callable[[], float]) -> Matrix | float:
        """Likewise one number, for a `rowwise` function."""
        return self.fed(lambda: [[make()]]) if _feeder.get() else make()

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
            headroom = 0 if memory is None else rows // 4
            Workspace.moves += memory is not None and self.device.name != "cpu"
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


def takes_gpu_kernels(*matrices: Matrix) -> bool:
    is_on_gpu = all(not isinstance(matrix, np.ndarray) and matrix.dtype == FLOAT32 for matrix in matrices)
    return is_on_gpu and kernels_allowed.get() and not gpu_obstacle()


def gpu_obstacle() -> str | None:
    """Why the GPU's kernels cannot be used, if they cannot."""
    from nervpy.cumat.cuda.probe import obstacle

    return obstacle()


def kernels_for(*matrices: Matrix) -> str | None:
    """The device whose kernels take these matrices, if any."""
    return "cpu" if takes_kernels(*matrices) else "cuda" if takes_gpu_kernels(*matrices) else None


@contextmanager
def setting(variable: ContextVar[Setting], value: Setting) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def feeding(feeder: Callable[[Feed], Matrix]) -> AbstractContextManager[None]:
    return setting(_feeder, feeder)


def is_feeding() -> bool:
    """Whether this step may be recorded, so that nothing can be read back within it."""
    return _feeder.get() is not None


@contextmanager
def without_kernels() -> Iterator[None]:
    """For a job so small that the plain path ends it before Numba would have loaded."""
    with setting(kernels_allowed, False), threads.limited_to(1):
        yield
