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
        self.replays, self._has_run = 0, False

    def run(self, shape: Hashable, work: Callable[[], None]) -> None:
        if tape := self._tapes.pop(shape, None):
            self.replays += 1
        else:
            (tape := Tape(self._scratches)).record(work)
            if tape.has_moved_buffers:  # the others would keep the old ones alive
                self._tapes = {}
        if self._has_run:  # in the first step, layers learn where their gradients go
            self._tapes[shape] = tape
        self._has_run = True
        if len(self._tapes) > MAX_TAPES:
            del self._tapes[next(iter(self._tapes))]
        tape.play()
