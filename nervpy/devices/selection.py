"""The one GPU that a process uses. Loaded kernels, cuBLAS handles and buffers all belong to it."""

import importlib
import os

LOCAL_RANK_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_number: int | None = None


def select(number: int = 0) -> None:
    """Make the process's GPU this thread's current one. The first call decides which that is.

    A rank takes the GPU of its `number` on the machine. The first rank, or a process alone, keeps CuPy's current one.
    """
    global _number
    cuda = importlib.import_module("cupy").cuda
    if _number is None:
        number = number or _launchers_local_rank()
        _number = number % cuda.runtime.getDeviceCount() if number else cuda.runtime.getDevice()
    cuda.Device(_number).use()


def _launchers_local_rank() -> int:
    """For a model that a rank loads before it has joined the others."""
    return next((int(os.environ[name]) for name in LOCAL_RANK_VARIABLES if name in os.environ), 0)
