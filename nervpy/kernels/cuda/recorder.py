"""Records work as CUDA graphs, and replays it with new values from the host."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nervpy.devices import context, cuda_streams
from nervpy.devices.context import Feed
from nervpy.devices.device import Device, Matrix, Workspace
from nervpy.errors import NervpyError
from nervpy.kernels.cuda import launcher

SLOT_BYTES = 256  # each feed starts at a multiple
MAX_GRAPHS, MAX_REHEARSALS = 64, 4096


class Recording(NamedTuple):
    graph: Any
    feeds: list[tuple[Feed, list[Matrix]]]  # each with its place in both of the host's buffers
    size: int


class Recorder:
    """Work of a new shape runs as it is. The second time it is recorded, and from then on it is replayed.

    All that the work takes from the host goes through `Device.from_step`, into one buffer. That is copied on a
    stream of its own, while the graph before it still runs.
    """

    def __init__(self) -> None:
        self._xp = xp = Device("cuda").xp
        self._stream, self._copying = xp.cuda.Stream(non_blocking=True), xp.cuda.Stream(non_blocking=True)
        # For the graphs' temporaries. With an allocator of its own, it would free them when memory runs short.
        self._pool = xp.cuda.MemoryPool(xp.get_default_memory_pool().malloc)
        self._side_streams = cuda_streams.CudaStreams(xp, self._stream, launcher.chip().processors)
        self._sizes: dict[Hashable, int] = {}  # of the feeds, for each shape that has been run
        self._recordings: dict[Hashable, Recording] = {}
        self._capacity, self._turn, self._moves = 0, 0, Workspace.moves
        self._consumed: list[Any] = [None, None]
        self.failure: str | None = None  # why it has given up recording
        self.replays = 0

    def run(self, shape: Hashable, work: Callable[[], None]) -> None:
        if self._moves != Workspace.moves or self._sizes.get(shape, 0) > self._capacity:
            self._forget(self._sizes.get(shape, 0))
        if (
            shape in self._sizes
            and shape not in self._recordings
            and len(self._recordings) < MAX_GRAPHS
            and not self.failure
        ):
            self._record(shape, work)
        if shape in self._recordings:
            self._replay(self._recordings[shape])
        else:
            self._rehearse(shape, work)

    def _forget(self, needed: int) -> None:
        """The graphs hold addresses, so they go when any buffer has moved."""
        self._xp.cuda.Device().synchronize()
        self._recordings, self._moves = {}, Workspace.moves
        self._xp.get_default_memory_pool().free_all_blocks()
        if needed > self._capacity:
            self._capacity = size = needed + needed // 2
            self._host = [np.frombuffer(self._xp.cuda.alloc_pinned_memory(size), np.uint8, size) for _ in range(2)]
            self._live, *self._staged = (self._xp.empty(size, "uint8") for _ in range(3))

    def _rehearse(self, shape: Hashable, work: Callable[[], None]) -> None:
        sizes = []

        def measure(feed: Feed, _: Hashable) -> Matrix:
            sizes.append(_padded((values := feed()).nbytes))
            return self._xp.asarray(values)  # type: ignore[no-any-return]

        with context.changed(feeder=measure):
            work()
        if len(self._sizes) < MAX_REHEARSALS:
            self._sizes[shape] = sum(sizes)

    def _record(self, shape: Hashable, work: Callable[[], None]) -> None:
        feeds, size = list[tuple[Feed, list[Matrix]]](), 0

        def place(feed: Feed, _: Hashable) -> Matrix:
            nonlocal size
            values, start = feed(), size
            size += _padded(values.nbytes)
            live, *hosts = (
                k[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
                for k in (self._live, *self._host)
            )
            feeds.append((feed, hosts))
            return live

        try:
            with self._stream, self._xp.cuda.using_allocator(self._pool.malloc), context.changed(feeder=place):
                self._stream.begin_capture()
                try:
                    with self._side_streams.open():
                        work()
                except BaseException:
                    with suppress(Exception):  # it would only say that the capture is spoilt, and hide the cause
                        self._stream.end_capture()
                    raise
                graph = self._stream.end_capture()
        except (NervpyError, MemoryError):
            raise
        except Exception as error:  # nothing has run, so the work can still be done as it is
            self.failure = f"{type(error).__name__}: {error}"
            return
        self._recordings[shape] = Recording(graph, feeds, size)

    def _replay(self, recording: Recording) -> None:
        turn, size, stream = self._turn, recording.size, self._xp.cuda.get_current_stream()
        if self._consumed[turn]:
            self._consumed[turn].synchronize()  # so the host stays at most two steps ahead
        for feed, hosts in recording.feeds:
            hosts[turn][...] = feed()
        self._staged[turn][:size].set(self._host[turn][:size], self._copying)
        stream.wait_event(self._copying.record())
        self._live[:size] = self._staged[turn][:size]
        self._consumed[turn], self._turn, self.replays = stream.record(), 1 - turn, self.replays + 1
        recording.graph.launch(stream)


def _padded(size: int) -> int:
    return -(-size // SLOT_BYTES) * SLOT_BYTES
