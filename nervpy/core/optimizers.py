"""Update rules. Each is a formula from a weight, its mean gradient and its state to the new weight and state."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nervpy import cumat
from nervpy.core.gconf import GConf
from nervpy.core.gradients import GradientSet, Trainable
from nervpy.core.guard import Guard
from nervpy.core.orthogonal import orthogonalized
from nervpy.cumat import Matrix, Value, Workspace, sqrt, where
from nervpy.devices import cuda_streams
from nervpy.errors import unknown
from nervpy.program.functions import is_finite

CUDA_STREAMS = 8
MUON_LEAST_SIDE = 16  # a thinner matrix is an output layer or a filter, whose directions should not be equal
MUON_STEP = 0.2  # the RMS of a step over the rate, as is typical of AdamW, so that the same settings serve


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


type Rule = Callable[..., tuple[Value, ...]]
RULES: dict[str, tuple[Rule, tuple[str, ...]]] = {
    "momentum": (momentum, ("correction",)),
    "sgd": (sgd, ()),
    "adamw": (adamw, ("mean", "square")),
    "muon": (adamw, ("mean", "square")),  # for all but the wide matrices
    "rmsprop": (rmsprop, ("square",)),
    "darknet": (darknet, ("velocity",)),
}


def apply_gradients(gradients: GradientSet, gconf: GConf, scale: float = 1.0, guard: Guard | None = None) -> None:
    """One step for each parameter. `scale` turns the gradients into means; they are then clipped by norm and value.

    With a `guard`, they bear its loss scale, and if they are not finite nothing changes.
    """
    if gconf.optimizer not in RULES:
        raise unknown("optimizer", gconf.optimizer, RULES)
    (rule, state_names), device = RULES[gconf.optimizer], gconf.device
    norm = gradients.norm() if guard or gconf.clip_norm else device.zeros(1, 1)
    _factor(norm, scale, guard.loss_scale if guard else 1, gconf.clip_norm or math.inf, out=gradients.factor)
    if guard:
        guard.note(norm)
    lrate, corrections = device.number(lambda: gconf.lrate), dict[int, list[Matrix | float]]()
    for k, (param, gradient) in enumerate(gradients.of.items()):
        if param.state.keys() != set(state_names):
            param.state, param.steps = {name: device.zeros(*gradient.shape) for name in state_names}, 0
        if param.steps not in corrections:
            corrections[param.steps] = [
                device.number(partial(_correction, decay, param)) for decay in (gconf.momentum, gconf.square_decay)
            ]
        rates = lrate, gconf.wcost if param.decays else 0.0, gconf.momentum, gconf.square_decay, 1 - gconf.square_decay
        changed = (param.trans, *map(param.state.__getitem__, state_names))
        with cuda_streams.on(k % CUDA_STREAMS):
            numbers = *rates, gconf.epsilon, *corrections[param.steps]
            given = gradient, gradients.factor, gconf.clip_value or math.inf, *numbers
            if gconf.optimizer == "muon" and param.decays and min(gradient.shape) >= MUON_LEAST_SIDE:
                _step_as_muon(param, given, gradients.work_for(param))
            else:
                _apply(*given, *changed, out=changed, rule=rule)
    cuda_streams.join()


def _step_as_muon(param: Trainable, given: Sequence[Matrix | float], work: Workspace) -> None:
    """Along the momentum with all its singular values made equal, so that rare directions are learnt as fast as any."""
    direction, mean = work.matrix("direction", *param.trans.shape), param.state["mean"]
    _apply(*given, direction, mean, out=(direction, mean), rule=_nesterov)
    size = MUON_STEP * math.sqrt(max(direction.shape))
    _, factor, _, lrate, wcost, *_ = given
    _move(param.trans, orthogonalized(direction, work), size, factor, lrate, wcost, out=param.trans)


def _nesterov(n: Numbers, _: Value, g: Value, mean: Value) -> tuple[Value, ...]:
    mean = n.momentum * mean + (1 - n.momentum) * g
    return n.momentum * mean + (1 - n.momentum) * g, mean


@cumat.rowwise
def _move(w: Value, direction: Value, size: Value, factor: Value, lrate: Value, wcost: Value) -> Value:
    return where(is_finite(factor), w * (1 - lrate * wcost) - lrate * size * direction, w)


def count_step(gradients: GradientSet, gconf: GConf) -> None:
    """The host's part of a step, which a GPU cannot replay."""
    for param in gradients.of:
        param.steps += 1
    gconf.step += 1


def _correction(decay: float, param: Trainable) -> float:
    return 1 / (1 - decay ** (param.steps + 1))


def step_as_nerv(gradients: GradientSet, gconf: GConf) -> None:
    """The step of `update` outside the trainer, where gradients are sums over `gconf.batch_size` rows."""
    apply_gradients(gradients, gconf, 1 / gconf.batch_size)
    count_step(gradients, gconf)


@cumat.rowwise
def _factor(norm: Value, scale: Value, loss_scale: Value, longest: Value) -> Value:
    """What the gradients are multiplied by, or NaN to skip the step."""
    return where(
        is_finite(norm), where(norm * scale / loss_scale > longest, longest / norm, scale / loss_scale), math.nan
    )


@cumat.rowwise
def _apply(gradient: Value, factor: Value, limit: Value, *rest: Value, rule: Rule) -> tuple[Value, ...]:
    numbers, (weight, *state) = Numbers(*rest[: len(Numbers._fields)]), rest[len(Numbers._fields) :]
    new = rule(numbers, weight, cumat.clamp(gradient * factor, limit), *state)
    return tuple(where(is_finite(factor), after, before) for after, before in zip(new, (weight, *state)))
