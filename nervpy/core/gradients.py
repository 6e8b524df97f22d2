"""Collects what layers hand to their parameters, so that each parameter then takes a single step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from nervpy import cumat
from nervpy.cumat import Device, Matrix, Workspace
from nervpy.cumat.matrix import norm
from nervpy.devices import context
from nervpy.kernels.choice import takes_gpu_kernels

ROW = 256  # values in a row of the flat matrix; each gradient starts a new row


class Trainable(Protocol):
    """What the collector and the optimisers need of a Param."""

    id: str
    trans: Matrix
    frozen: bool
    state: dict[str, Matrix]
    steps: int

    @property
    def decays(self) -> bool: ...


def active_collector() -> GradientSet | None:
    collector: GradientSet | None = context.current().collector
    return collector


class GradientSet:
    """A gradient for each parameter that is not frozen, all in one flat matrix for summing and measuring.

    If it `lends` its matrices, layers may make their next gradients in them. So it must be the only one for its layers,
    and be used up after each backward pass.
    """

    def __init__(self, params: Iterable[Trainable], device: Device, lends: bool = False) -> None:
        self._lends = lends
        heights = {param: -(-param.trans.size // ROW) for param in params if not param.frozen}
        self.flat = device.zeros(sum(heights.values()), ROW)
        self.of: dict[Trainable, Matrix] = {}
        self.factor = device.zeros(1, 1)  # what the optimiser multiplies them by
        self._squares, self._norm = device.zeros(len(self.flat), 1), device.zeros(1, 1)
        self._received: set[Trainable] = set()
        self._work = {param: Workspace(device) for param in heights}
        first = 0
        for param, height in heights.items():
            self.of[param] = (
                self.flat[first : first + height].reshape(-1)[: param.trans.size].reshape(param.trans.shape)
            )
            first += height

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Replace the gradients by those that this thread's layers hand over meanwhile."""
        self._received.clear()
        with context.changed(collector=self):
            yield
        for param in self.of.keys() - self._received:
            cumat.assign(self.of[param], 0)

    def add(self, param: Trainable, gradient: Matrix, times: Matrix | None) -> Matrix | None:
        """Returns the parameter's own matrix here if that is lent, and this is the first gradient for it."""
        if param not in self.of:
            raise ValueError(f"{param.id} got a gradient, but no layer's get_params() lists it")
        total, started = self.of[param], param in self._received
        if times is not None:
            cumat.mul(total, gradient, times, plus=total if started else None)
        elif started:
            _add_to(total, gradient.reshape(total.shape))
        elif gradient is not total:
            cumat.assign(total, gradient.reshape(total.shape))
        self._received.add(param)
        return total if self._lends and not started else None

    def work_for(self, param: Trainable) -> Workspace:
        """For the optimiser. Each has its own, since a GPU updates several at once."""
        return self._work[param]

    def absorb(self, others: Sequence[GradientSet]) -> None:
        """Add other shards' gradients, always in the same order."""
        if others:
            cumat.add(self.flat, [self.flat, *(other.flat for other in others)])

    def norm(self) -> Matrix:
        """The length of all the gradients together, as a 1 x 1 matrix that stays on the device."""
        norm(self._norm, self.flat, self._squares)
        return self._norm


def _add_to(total: Matrix, gradient: Matrix) -> None:
    """A layer of one's own may give any type and strides, but is never on a tape."""
    if context.current().tape or takes_gpu_kernels(total, gradient):
        cumat.add(total, [total, gradient])
    else:
        total += gradient
