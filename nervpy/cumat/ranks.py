"""The processes that MPI has started, which share one run. Outside `joined` there is just this one."""

import ctypes
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from nervpy.cumat import matrix, threads
from nervpy.cumat.device import Device, Matrix, Workspace, array_module, to_host
from nervpy.errors import NervpyError, needs_extra
from nervpy.terminal import printable

Item = TypeVar("Item")
Result = TypeVar("Result")

SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
FIRST_RANKS_LEAD = 2.0  # seconds
CUDA_AWARE_VARIABLE = "NERVPY_CUDA_AWARE_MPI"


class _World:
    comm: Any = None
    rank, size = 0, 1
    local_rank = 0  # among those on this machine
    local_size = 1
    takes_device_buffers = is_leaving = False
    work: dict[Device, Workspace] = {}  # noqa: RUF012


def rank() -> int:
    return _World.rank


def size() -> int:
    return _World.size


def local_rank() -> int:
    return _World.local_rank


def local_size() -> int:
    return _World.local_size


def agree_to_leave() -> None:
    """Wait for all the ranks, which are about to raise the same exception, so none needs to stop the others."""
    gathered(None)
    _World.is_leaving = True


@contextmanager
def joined() -> Iterator[None]:
    """Work with the other ranks, if a launcher has started any. An error in one stops them all."""
    if (launched := max(int(os.environ.get(name, 1)) for name in SIZE_VARIABLES)) == 1:
        yield
        return
    with needs_extra("mpi", "training on several ranks"):
        from mpi4py import MPI
    comm, before = MPI.COMM_WORLD, dict(vars(_World))
    if comm.size != launched:
        raise NervpyError(
            f"{launched} processes were started, but MPI sees {comm.size}; launch with the MPI that mpi4py uses"
        )
    local = comm.Split_type(MPI.COMM_TYPE_SHARED)
    _World.comm, _World.rank, _World.size, _World.local_rank = comm, comm.rank, comm.size, local.rank
    _World.local_size, _World.is_leaving = local.size, False
    _World.takes_device_buffers = all(gathered(_is_cuda_aware()))
    sharing = local.allgather(threads.cores()).count(threads.cores())  # ranks that may run on these same cores
    try:
        with threads.limited_to(max(1, len(threads.cores()) // sharing)):
            yield
    except BaseException as error:
        if _World.is_leaving or isinstance(error, GeneratorExit):
            raise
        time.sleep(FIRST_RANKS_LEAD * bool(comm.rank))  # an error that every rank meets is then printed once
        is_mistake = isinstance(error, NervpyError)
        print(
            f"Error on rank {comm.rank}: {printable(error) if is_mistake else traceback.format_exc()}",
            file=sys.stderr,
            flush=True,
        )
        comm.Abort(2 if is_mistake else 1)
    finally:
        for name in ("comm", "rank", "size", "local_rank", "local_size"):
            setattr(_World, name, before[name])


def share(count: int) -> slice:
    """This rank's part of so many streams. The lower ranks get any that are over."""
    each, over = divmod(count, size())
    return slice(each * rank() + min(rank(), over), each * (rank() + 1) + min(rank() + 1, over))


def dealt(items: Sequence[Item]) -> Sequence[Item]:
    return items[rank() :: size()]


def gathered(value: Item) -> list[Item]:
    """Every rank's value, in order."""
    return _World.comm.allgather(value) if _World.comm else [value]


def from_first(make: Callable[[], Result]) -> Result:
    """What the first rank makes, alone."""
    return gathered(make() if rank() == 0 else None)[0]  # type: ignore[return-value]


def shared_map(function: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]) -> list[Result]:
    """A result for each item, on every rank. Each rank calls `function` on its share."""
    return [result for part in gathered(function(items[share(len(items))])) for result in part]


def summed(numbers: Sequence[float]) -> list[float]:
    """Each number's sum over the ranks."""
    if not _World.comm:
        return list(numbers)
    everyone = np.empty((size(), len(numbers)))
    _World.comm.Allgather(np.array(numbers, np.float64), everyone)
    return list(everyone.sum(0).tolist())


def add_up(total: Matrix) -> None:
    """Replace a contiguous matrix by its sum over the ranks, taken in their order as the threads' shards are.

    Each rank adds up one part of the rows, so the traffic does not grow with the number of ranks.
    """
    if not _World.comm:
        return
    xp, (rows, columns), comm = array_module(total), total.shape, _World.comm
    sent = total if _World.takes_device_buffers else to_host(total)
    device = Device("cpu" if isinstance(sent, np.ndarray) else "cuda", total.dtype.name)
    own, counts = share(rows), [columns * (rows // size() + (k < rows % size())) for k in range(size())]
    height = own.stop - own.start
    parts = _World.work.setdefault(device, Workspace(device)).matrix("parts", size() * height, columns)
    wait = xp.cuda.get_current_stream().synchronize if device.name == "cuda" else lambda: None  # MPI knows no streams
    wait()
    comm.Alltoallv([sent, counts], [parts, [height * columns] * size()])
    if height:
        matrix.add(sent[own], [parts[k * height : (k + 1) * height] for k in range(size())])
    wait()
    comm.Allgatherv(sys.modules["mpi4py.MPI"].IN_PLACE, [sent, counts])
    if sent is not total:
        total[...] = xp.asarray(sent)


def _is_cuda_aware() -> bool:
    """The variable decides, or else the library. Before version 5, Open MPI tells only how it was built."""
    if CUDA_AWARE_VARIABLE in os.environ:
        return os.environ[CUDA_AWARE_VARIABLE] == "1"
    mpi = sys.modules["mpi4py.MPI"]
    vendor, version = mpi.get_vendor()
    if vendor == "Open MPI" and version < (5,):
        return False
    query = getattr(ctypes.CDLL(mpi.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query())
