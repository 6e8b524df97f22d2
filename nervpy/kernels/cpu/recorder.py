"""Records work as tapes, and replays it with new values from the host, as `cuda/recorder.py` does with graphs."""

from collections.abc import Callable, Hashable

from nervpy.devices.device import Workspace
from nervpy.kernels.cpu.tape import Tape

MAX_TAPES = 256


class Recorder:
    failure = None  # work is recorded only if it can be

    def __init__(self) -> None:
        self._tapes: dict[Hashable, Tape] = {}  # the one that has waited longest comes first
        self._scratches: list[Workspace] = []
        self.replays = 0

    def run(self, shape: Hashable, work: Callable[[], None]) -> None:
        if tape := self._tapes.pop(shape, None):
            self.replays += 1
        else:
            (tape := Tape(self._scratches)).record(work)
        if tape.has_allocated:  # the others would hold on to buffers that have moved
            self._tapes = {}
        else:
            self._tapes[shape] = tape
        if len(self._tapes) > MAX_TAPES:
            del self._tapes[next(iter(self._tapes))]
        tape.play()
