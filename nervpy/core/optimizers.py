"""Update rules. Each is a formula from a weight, its mean gradient and its state to the new weight and state."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nervpy import cumat
from nervpy.core.gconf import GConf
from nervpy.core.gradients import GradientSet
from nervpy.cumat import Device, Matrix, Value, sqrt, to_host, where
from nervpy.cumat.functions import is_finite
from nervpy.errors import unknown


class Numbers(NamedTuple):
    """The settings of one step of one parameter. They reach the kernel as data, so changing them compiles nothing."""

    lrate: Value
    wcost: Value
    momentum: Value
    square_decay: Value
    square_gain: Value  # 1 - square_decay, which float32 would round badly
    epsilon: Value
    mean_correction: Value
    square_correction: Value


def momentum(n: Numbers, w: Value, g: Value, correction: Value) -> tuple[Value, ...]:
    """Nerv's rule. The factor 1 - momentum keeps the size of a steady step independent of the momentum."""
    correction = n.momentum * correction + g
    return (w - n.lrate * (1 - n.momentum) * correction) * (1 - n.lrate * n.wcost), correction


def sgd(n: Numbers, w: Value, g: Value) -> tuple[Value, ...]:
    return (w - n.lrate * (g + n.wcost * w),)


def adamw(n: Numbers, w: Value, g: Value, mean: Value, square: Value) -> tuple[Value, ...]:
    mean = n.momentum * mean + (1 - n.momentum) * g
    square = n.square_decay * square + n.square_gain * g * g
    step = n.lrate * n.mean_correction * mean / (sqrt(square * n.square_correction) + n.epsilon)
    return w * (1 - n.lrate * n.wcost) - step, mean, square


def rmsprop(n: Numbers, w: Value, g: Value, square: Value) -> tuple[Value, ...]:
    square = n.square_decay * square + n.square_gain * g * g
    return w * (1 - n.lrate * n.wcost) - n.lrate * g / sqrt(square + n.epsilon), square


def darknet(n: Numbers, w: Value, g: Value, velocity: Value) -> tuple[Value, ...]:
    """Darknet's rule: no factor 1 - momentum, and the decay passes through the momentum."""
    velocity = n.momentum * velocity - g - n.wcost * w
    return w + n.lrate * velocity, velocity


Rule = Callable[..., tuple[Value, ...]]
RULES: dict[str, tuple[Rule, tuple[str, ...]]] = {
    "momentum": (momentum, ("correction",)),
    "sgd": (sgd, ()),
    "adamw": (adamw, ("mean", "square")),
    "rmsprop": (rmsprop, ("square",)),
    "darknet": (darknet, ("velocity",)),
}


class Guard:
    """Counts the steps that are skipped because their gradient is not finite. The counts stay on the device."""

    def __init__(self, device: Device) -> None:
        self._device, self._counts = device, (device.zeros(1, 1), device.zeros(1, 1))

    def note(self, norm: Matrix) -> None:
        _count_skips(norm, *self._counts, out=self._counts)

    def skipped(self) -> tuple[int, int]:
        """In all, and in a row up to now."""
        total, run = (int(to_host(count)[0, 0]) for count in self._counts)
        return total, run

    def state(self) -> list[float]:
        return list(self.skipped())

    def restore(self, state: Sequence[float]) -> None:
        for count, value in zip(self._counts, state):
            count.fill(value)


@cumat.rowwise
def _count_skips(norm: Value, total: Value, run: Value) -> tuple[Value, Value]:
    return where(is_finite(norm), total, total + 1), where(is_finite(norm), 0, run + 1)


def take_step(gradients: GradientSet, gconf: GConf, scale: float = 1.0, guard: Guard | None = None) -> None:
    """One step for each parameter. `scale` turns the gradients into means; they are then clipped by norm and value.

    With a `guard`, a gradient that is not finite changes nothing.
    """
    if gconf.optimizer not in RULES:
        raise unknown("optimizer", gconf.optimizer, RULES)
    rule, state_names = RULES[gconf.optimizer]
    norm = gradients.norm() if guard or gconf.clip_norm else 0.0
    if guard and not isinstance(norm, float):
        guard.note(norm)
    for param, gradient in gradients.of.items():
        if param.state.keys() != set(state_names):
            param.state, param.steps = {name: gconf.device.zeros(*gradient.shape) for name in state_names}, 0
        param.steps += 1
        numbers = (
            gconf.lrate,
            gconf.wcost if param.decays else 0.0,
            gconf.momentum,
            gconf.square_decay,
            1 - gconf.square_decay,
            gconf.epsilon,
            1 / (1 - gconf.momentum**param.steps),
            1 / (1 - gconf.square_decay**param.steps),
        )
        changed = (param.trans, *map(param.state.__getitem__, state_names))
        _apply(
            gradient,
            scale,
            norm,
            gconf.clip_norm or math.inf,
            gconf.clip_value or math.inf,
            *numbers,
            *changed,
            out=changed,
            rule=rule,
        )
    gconf.step += 1


def step_as_nerv(gradients: GradientSet, gconf: GConf) -> None:
    """The step of `update` outside the trainer, where gradients are sums over `gconf.batch_size` rows."""
    take_step(gradients, gconf, 1 / gconf.batch_size)


@cumat.rowwise
def _apply(
    gradient: Value, scale: Value, norm: Value, longest: Value, limit: Value, *rest: Value, rule: Rule
) -> tuple[Value, ...]:
    numbers, (weight, *state) = Numbers(*rest[: len(Numbers._fields)]), rest[len(Numbers._fields) :]
    factor = where(norm * scale > longest, longest / norm, scale)
    new = rule(numbers, weight, cumat.clamp(gradient * factor, limit), *state)
    return tuple(where(is_finite(norm), after, before) for after, before in zip(new, (weight, *state)))
