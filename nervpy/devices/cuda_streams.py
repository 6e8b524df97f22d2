"""Lets independent kernels of a recorded step run side by side on a GPU. Anywhere else it does nothing.

Work inside `with on(key)` goes to that key's stream. Each kernel declares what it reads and writes with `task`, and
waits for just those kernels of other streams that it conflicts with. So they may hold nothing but nervpy's own kernels:
CuPy's operations declare nothing, and need `join` before them.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import pairwise
from typing import Any, NamedTuple

from nervpy.devices import context
from nervpy.devices.device import Matrix

_NOTHING = nullcontext()


def on(key: Hashable | None) -> AbstractContextManager[Any]:
    """With None, the work follows all the streams' instead."""
    if (streams := context.current().cuda_streams) is None:
        return _NOTHING
    if key is None:
        streams.join()
        return streams.main  # type: ignore[no-any-return]
    return streams.stream(key)  # type: ignore[no-any-return]


def join() -> None:
    if streams := context.current().cuda_streams:
        streams.join()


def task(reads: Sequence[Matrix], writes: Sequence[Matrix], resident: int = 0) -> AbstractContextManager[Any]:
    """Around a launch. `resident` counts its programs, if they wait for each other."""
    return _NOTHING if (streams := context.current().cuda_streams) is None else streams.task(reads, writes, resident)


def as_written(matrices: Sequence[Matrix], rows: int) -> list[slice]:
    """The rows, in the pieces in which streams are writing one of the matrices, so that work can follow each piece."""
    if streams := context.current().cuda_streams:
        for matrix in (matrix for matrix in matrices if len(matrix) == rows):
            if len(pieces := streams.pieces(matrix)) > 1 and sum(k.stop - k.start for k in pieces) == rows:
                return list(pieces)
    return [slice(0, rows)]


class Region(NamedTuple):
    """Lines of `width` bytes, `stride` apart."""

    start: int
    end: int
    width: int
    stride: int

    @staticmethod
    def of(matrix: Any) -> "Region":
        spans = [(size - 1) * stride for size, stride in zip(matrix.shape, matrix.strides)]
        start, size = matrix.data.ptr, matrix.dtype.itemsize
        return Region(start, start + sum(spans) + size, spans[1] + size, matrix.strides[0])

    def overlaps(self, other: "Region") -> bool:
        if self.start >= other.end or other.start >= self.end:
            return False
        if self.stride != other.stride or self.stride < self.width + other.width:
            return True
        offset = (other.start - self.start) % self.stride  # they may be different columns of the same rows
        return offset < self.width or offset + other.width > self.stride


class Access(NamedTuple):
    region: Region
    writes: bool
    stream: Any
    done: Any  # an event


class CudaStreams:
    def __init__(self, xp: Any, main: Any, processors: int) -> None:
        self._xp, self.main, self._processors = xp, main, processors
        self._spare: list[Any] = []
        self._streams: dict[Hashable, Any] = {}
        self._accesses: dict[int, list[Access]] = {}  # by allocation
        self._residents: dict[int, tuple[int, Any]] = {}  # for each stream: its most programs, and its last such event

    @contextmanager
    def open(self) -> Iterator[None]:
        try:
            with context.changed(cuda_streams=self):
                yield
        finally:
            with suppress(Exception):  # a spoilt capture refuses this too, which would hide the cause
                self.join()

    def stream(self, key: Hashable) -> Any:
        if key not in self._streams:
            self._streams[key] = self._spare.pop() if self._spare else self._xp.cuda.Stream(non_blocking=True)
            self._streams[key].wait_event(self._event(self.main))
        return self._streams[key]

    def join(self) -> None:
        for stream in reversed(self._streams.values()):
            self.main.wait_event(self._event(stream))
            self._spare.append(stream)
        self._streams, self._accesses, self._residents = {}, {}, {}

    @contextmanager
    def task(self, reads: Sequence[Any], writes: Sequence[Any], resident: int) -> Iterator[None]:
        if (stream := self._xp.cuda.get_current_stream()).ptr == self.main.ptr:
            self.join()
            yield
            return
        uses = [
            (self._accesses.setdefault(m.data.mem.ptr, []), Region.of(m), k >= len(reads))
            for k, m in enumerate([*reads, *writes])
        ]
        conflicts = (
            k
            for earlier, region, is_write in uses
            for k in earlier
            if (is_write or k.writes) and region.overlaps(k.region)
        )
        events = {id(access.done): access.done for access in conflicts if access.stream.ptr != stream.ptr}
        for event in [*events.values(), *(self._make_room(stream, resident) if resident else ())]:
            stream.wait_event(event)
        yield
        done = self._event(stream)
        for earlier, region, is_write in uses:
            earlier.append(Access(region, is_write, stream, done))
        if resident:
            self._residents[stream.ptr] = max(resident, self._residents.pop(stream.ptr, (0,))[0]), done

    def pieces(self, matrix: Any) -> list[slice]:
        whole, rows = Region.of(matrix), dict[tuple[int, int], None]()
        for region, writes, _, _ in self._accesses.get(matrix.data.mem.ptr, ()):
            if writes and region.stride == whole.stride and whole.start <= region.start and region.end <= whole.end:
                rows[(region.start - whole.start) // whole.stride, -((whole.start - region.end) // whole.stride)] = None
        edges = sorted(rows)
        return [slice(*k) for k in rows] if all(a[1] == b[0] for a, b in pairwise(edges)) else []

    def _make_room(self, stream: Any, programs: int) -> Iterator[Any]:
        """The events to wait for, so that all the grids that may run at once have a multiprocessor for each program."""
        for other, (theirs, done) in reversed(self._residents.items()):
            if other != stream.ptr and (programs := programs + theirs) > self._processors:
                yield done

    def _event(self, stream: Any) -> Any:
        return stream.record(self._xp.cuda.Event(disable_timing=True))
