"""All that a step depends on beyond its arguments.

Nerv's five methods have no parameter for it, so a step is given its context by `using`, and so are the threads that
share the step's work.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

Precision = Literal["auto", "float32", "bfloat16", "tf32", "float16"]
type Feed = Callable[[], NDArray[Any]]


class Ranks(NamedTuple):
    """The processes that share a run."""

    comm: Any = None  # MPI's communicator
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among those on this machine
    local_size: int = 1
    takes_device_buffers: bool = False


class StepContext(NamedTuple):
    uses_kernels: bool = True
    precision: Precision = "float32"  # of the operands of products
    saves_memory: bool = False  # by keeping cells' activations for the backward pass in bfloat16
    loops_at_once: int = 1  # that a GPU should have room for
    collector: Any = None  # the GradientSet that takes the parameters' gradients
    ranks: Ranks = Ranks()
    # While a step may be recorded for replay: where its values from the host go, and its CudaStreams or CPU's Tape.
    feeder: Callable[[Feed, Hashable], NDArray[Any]] | None = None
    cuda_streams: Any = None
    tape: Any = None


_current = ContextVar("step", default=StepContext())  # noqa: B039
current = _current.get


@contextmanager
def using(context: StepContext) -> Iterator[None]:
    token = _current.set(context)
    try:
        yield
    finally:
        _current.reset(token)


def changed(**changes: Any) -> AbstractContextManager[None]:
    return using(current()._replace(**changes))


def is_feeding() -> bool:
    """Whether this step may be recorded, so that nothing can be read back within it."""
    return current().feeder is not None
