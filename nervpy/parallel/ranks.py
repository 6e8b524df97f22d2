"""The processes that MPI has started, which share one run. Outside `joined` there is just this one."""

import ctypes
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from nervpy.devices import context
from nervpy.devices.context import Ranks
from nervpy.devices.device import Device, Matrix, Workspace, array_module, to_host
from nervpy.errors import NervpyError, needs_extra
from nervpy.parallel import cores, threads
from nervpy.terminal import printable

SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
FIRST_RANKS_LEAD = 2.0  # seconds
CUDA_AWARE_VARIABLE = "NERVPY_CUDA_AWARE_MPI"


_leaving = threading.Event()
_work: dict[Device, Workspace] = {}


def _ranks() -> Ranks:
    return context.current().ranks


def rank() -> int:
    return _ranks().rank


def size() -> int:
    return _ranks().size


def local_rank() -> int:
    return _ranks().local_rank


def local_size() -> int:
    return _ranks().local_size


def agree_to_leave() -> None:
    """Wait for all the ranks, which are about to raise the same exception, so none needs to stop the others."""
    gathered(None)
    _leaving.set()


@contextmanager
def joined() -> Iterator[None]:
    """Work with the other ranks, if a launcher has started any. An error in one stops them all."""
    if (launched := max(int(os.environ.get(name, 1)) for name in SIZE_VARIABLES)) == 1:
        yield
        return
    with needs_extra("mpi", "training on several ranks"):
        from mpi4py import MPI
    comm = MPI.COMM_WORLD
    if comm.size != launched:
        raise NervpyError(
            f"{launched} processes were started, but MPI sees {comm.size}; launch with the MPI that mpi4py uses"
        )
    local = comm.Split_type(MPI.COMM_TYPE_SHARED)
    ranks = Ranks(comm, comm.rank, comm.size, local.rank, local.size, all(comm.allgather(_is_cuda_aware())))
    _leaving.clear()
    sharing = local.allgather(cores.allowed()).count(cores.allowed())  # ranks that may run on these same cores
    try:
        with context.changed(ranks=ranks), threads.limited_to(max(1, threads.CORES // sharing)):
            yield
    except BaseException as error:
        if _leaving.is_set() or isinstance(error, GeneratorExit):
            raise
        time.sleep(FIRST_RANKS_LEAD * bool(comm.rank))  # an error that every rank meets is then printed once
        is_mistake = isinstance(error, NervpyError)
        print(
            f"Error on rank {comm.rank}: {printable(error) if is_mistake else traceback.format_exc()}",
            file=sys.stderr,
            flush=True,
        )
        comm.Abort(2 if is_mistake else 1)


def share(count: int) -> slice:
    """This rank's part of so many streams. The lower ranks get any that are over."""
    each, over = divmod(count, size())
    return slice(each * rank() + min(rank(), over), each * (rank() + 1) + min(rank() + 1, over))


def dealt[Item](items: Sequence[Item]) -> Sequence[Item]:
    return items[rank() :: size()]


def gathered[Item](value: Item) -> list[Item]:
    """Every rank's value, in order."""
    return _ranks().comm.allgather(value) if _ranks().comm else [value]


def from_first[Result](make: Callable[[], Result]) -> Result:
    """What the first rank makes, alone."""
    return gathered(make() if rank() == 0 else None)[0]  # type: ignore[return-value]


def shared_map[Item, Result](
    function: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> list[Result]:
    """A result for each item, on every rank. Each rank calls `function` on its share."""
    return [result for part in gathered(function(items[share(len(items))])) for result in part]


def summed(numbers: Sequence[float]) -> list[float]:
    """Each number's sum over the ranks."""
    if not _ranks().comm:
        return list(numbers)
    everyone = np.empty((size(), len(numbers)))
    _ranks().comm.Allgather(np.array(numbers, np.float64), everyone)
    return list(everyone.sum(0).tolist())


def add_up(total: Matrix) -> None:
    """Replace a contiguous matrix by its sum over the ranks, taken in their order as the threads' shards are.

    Each rank adds up one part of the rows, so the traffic does not grow with the number of ranks.
    """
    if not _ranks().comm:
        return
    xp, (rows, columns), comm = array_module(total), total.shape, _ranks().comm
    sent = total if _ranks().takes_device_buffers else to_host(total)
    device = Device("cpu" if isinstance(sent, np.ndarray) else "cuda", total.dtype.name)
    own, counts = share(rows), [columns * (rows // size() + (k < rows % size())) for k in range(size())]
    height = own.stop - own.start
    parts = _work.setdefault(device, Workspace(device)).matrix("parts", size() * height, columns)
    wait = xp.cuda.get_current_stream().synchronize if device.name == "cuda" else lambda: None  # MPI knows no streams
    wait()
    comm.Alltoallv([sent, counts], [parts, [height * columns] * size()])
    if height:
        first, *others = (parts[k * height : (k + 1) * height] for k in range(size()))
        for other in others:
            first += other
        sent[own] = first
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
