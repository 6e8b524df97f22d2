"""Update rules. Each is a formula from a weight, its mean gradient and its state to the new weight and state."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from nervpy import cumat
from nervpy.core.gconf import GConf
from nervpy.core.gradients import GradientSet
from nervpy.cumat import Matrix, Value, sqrt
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


def take_step(gradients: GradientSet, gconf: GConf, scale: float = 1.0) -> None:
    """One step for each parameter. `scale` turns the gradients into means; they are then clipped by norm and value."""
    if gconf.optimizer not in RULES:
        raise unknown("optimizer", gconf.optimizer, RULES)
    rule, state_names = RULES[gconf.optimizer]
    factor: Matrix | float = scale
    if gconf.clip_norm:
        factor = scale / (gradients.norm() * (scale / gconf.clip_norm)).clip(1, None)
    for param, gradient in gradients.of.items():
        if tuple(param.state) != state_names:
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
        changed = (param.trans, *param.state.values())
        _apply(gradient, factor, gconf.clip_value or float("inf"), *numbers, *changed, out=changed, rule=rule)
    gconf.step += 1


def step_as_nerv(gradients: GradientSet, gconf: GConf) -> None:
    """The step of `update` outside the trainer, where gradients are sums over `gconf.batch_size` rows."""
    take_step(gradients, gconf, 1 / gconf.batch_size)


@cumat.rowwise
def _apply(gradient: Value, factor: Value, limit: Value, *rest: Value, rule: Rule) -> tuple[Value, ...]:
    count = len(Numbers._fields)
    weight, *state = rest[count:]
    return rule(Numbers(*rest[:count]), weight, cumat.clamp(gradient * factor, limit), *state)
