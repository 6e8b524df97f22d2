"""A layer that does not describe itself, which a stream calls back into Python for each frame."""

import ctypes
from collections.abc import Callable

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.routine import Arguments
from nervpy.program.values import Value


class Callback:
    """`x` has a window of each input. `counts` gives the frames that have been made, and those that have come."""

    def __init__(self, value: Value, x: Matrix, y: Matrix, counts: Callable[[], tuple[int, int]]) -> None:
        self._window, self._layer, self._y, self._counts = value.detail.window, value.detail.start(), y, counts
        taps = len(self._window.offsets)
        ends = np.cumsum([taps * arg.width for arg in value.args])
        self._inputs = [frames.reshape(taps, -1) for frames in np.split(x, ends[:-1])]
        self.error: BaseException | None = None
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._guarded)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0
        self.arguments = Arguments()

    def _guarded(self, _: int) -> None:
        try:
            self._make_frame()
        except BaseException as error:  # it cannot pass through native code, so the stream raises it afterwards
            self.error = self.error or error

    def _make_frame(self) -> None:
        (made, arrived), back, stride = self._counts(), self._window.back, self._window.stride
        time = made * stride
        first, end = max(0, back - time), arrived - time + back  # the layer treats the true edges itself
        self._y[:] = self._layer([frames[first:end].copy() for frames in self._inputs], not made)[
            (back - first) // stride
        ]
