"""Keeps count of the steps that are skipped because their gradient is not finite, and scales float16's loss."""

from collections.abc import Iterable, Sequence

from nervpy import cumat
from nervpy.cumat import Device, Matrix, Value, to_host, where
from nervpy.devices.device import Workspace
from nervpy.kernels.rowwise import assign
from nervpy.program.functions import is_finite

FIRST_SCALE, LARGEST_SCALE, STEPS_TO_GROW = 2.0**14, 2.0**24, 500


class Guard:
    """Its numbers stay on the device. A loss scale halves at each skipped step, and doubles after many good ones."""

    def __init__(self, device: Device, scales_loss: bool = False) -> None:
        self._scales_loss = scales_loss
        self._numbers = tuple(device.from_host([[start]]) for start in (0, 0, 0, FIRST_SCALE if scales_loss else 1))
        self.loss_scale = self._numbers[-1]
        self._work, self._protected = Workspace(device), list[tuple[Matrix, Matrix]]()

    def protect(self, matrices: Iterable[Matrix]) -> None:
        """These change before it is known whether the step is skipped. If it is, they go back to what they are now."""
        self._protected = [(m, self._work.matrix(k, *m.shape)) for k, m in enumerate(matrices)]
        for matrix, before in self._protected:
            assign(before, matrix)

    def note(self, norm: Matrix) -> None:
        for matrix, before in self._protected:
            _if_finite(norm, matrix, before, out=matrix)
        _noted(norm, *self._numbers, out=self._numbers, scales_loss=self._scales_loss)

    def skipped(self) -> tuple[int, int]:
        """In all, and in a row up to now. While the loss scale can still fall, they do not count as in a row."""
        total, run, *_ = self.state()
        return int(total), int(run)

    def state(self) -> list[float]:
        return [float(to_host(number)[0, 0]) for number in self._numbers]

    def restore(self, state: Sequence[float]) -> None:
        counts, scaling = self._numbers[:2], self._numbers[2:]
        for number, value in zip(counts + scaling if self._scales_loss else counts, state):
            number.fill(value)


@cumat.rowwise
def _noted(norm: Value, total: Value, run: Value, good: Value, scale: Value, *, scales_loss: bool) -> tuple[Value, ...]:
    is_good, can_fall = is_finite(norm), scale > 1
    grows = (good + 1 >= STEPS_TO_GROW) * (scale < (LARGEST_SCALE if scales_loss else 0))
    counts = total + (1 - is_good), where(is_good + can_fall, 0, run + 1), where(is_good * (1 - grows), good + 1, 0)
    return *counts, scale * where(is_good, 1 + grows, 1 - 0.5 * can_fall)


@cumat.rowwise
def _if_finite(norm: Value, now: Value, before: Value) -> Value:
    return where(is_finite(norm), now, before)
