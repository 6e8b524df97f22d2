"""Which device to use, and whether its kernels can take some matrices."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nervpy import terminal
from nervpy.advice import installing, option
from nervpy.devices import context, selection
from nervpy.devices.device import FLOAT32, Device, Matrix, to_host
from nervpy.errors import NervpyError, unknown
from nervpy.parallel import threads

DEVICES = ("auto", "cpu", "cuda")


def choose_device(name: str, number: int = 0) -> Device:
    """The device for a `--device` value, checked to be usable. `number` picks one of several GPUs, once."""
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)
    if name == "cpu":
        return Device()
    try:
        selection.select(number)
        _try_libraries()
    except Exception as error:  # CuPy has many kinds, for a missing driver, device or library
        has_cupy = not (isinstance(error, ModuleNotFoundError) and error.name == "cupy")
        if name == "cuda" and has_cupy:
            raise NervpyError(f"device cuda: no usable GPU ({error}); use {option('device', 'cpu')}") from None
        if name == "cuda":
            raise NervpyError(f"device cuda needs CuPy: {installing('cuda')}") from None
        if has_cupy:
            terminal.say(f"using the CPU, as CuPy has no usable GPU: {' '.join(str(error).split())}")
        return Device()
    if name == "auto" and (reason := gpu_obstacle()):  # plain CuPy takes hundreds of launches a step
        terminal.say(f"using the CPU, as the GPU's kernels cannot be used: {reason}")
        return Device()
    return Device("cuda")


def _try_libraries() -> None:
    """CuPy loads its compiler, NVRTC, and cuBLAS only when they are first needed. This raises if one is lacking."""
    x = Device("cuda").zeros(2, 2)
    to_host((x + 1) @ x)


def takes_kernels(*matrices: Matrix, any_strides: bool = False) -> bool:
    for matrix in matrices:
        is_float32 = isinstance(matrix, np.ndarray) and matrix.dtype == FLOAT32
        if not is_float32 or not (any_strides or matrix.strides[1] == FLOAT32.itemsize or matrix.shape[1] <= 1):
            if context.current().tape:  # the plain path would run now, on values that are yet to be made
                raise ValueError(
                    f"a step cannot be recorded on a matrix of {matrix.dtype} with strides {matrix.strides}"
                )
            return False
    return context.current().uses_kernels


def takes_gpu_kernels(*matrices: Matrix) -> bool:
    is_on_gpu = all(not isinstance(matrix, np.ndarray) and matrix.dtype == FLOAT32 for matrix in matrices)
    return is_on_gpu and context.current().uses_kernels and not gpu_obstacle()


def gpu_obstacle() -> str | None:
    """Why the GPU's kernels cannot be used, if they cannot."""
    from nervpy.kernels.cuda.probe import obstacle

    return obstacle()


def kernels_for(*matrices: Matrix) -> str | None:
    """The device whose kernels take these matrices, if any."""
    return "cpu" if takes_kernels(*matrices) else "cuda" if takes_gpu_kernels(*matrices) else None


@contextmanager
def without_kernels() -> Iterator[None]:
    """For a job so small that the plain path ends it before Numba would have loaded."""
    with context.changed(uses_kernels=False), threads.limited_to(1):
        yield
