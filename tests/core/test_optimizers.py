import numpy as np
import pytest
from helpers import close

from nervpy import GConf, Param
from nervpy.core.gradients import GradientSet
from nervpy.core.guard import Guard
from nervpy.core.optimizers import apply_gradients
from nervpy.core.param import BIAS, LINEAR


def stepped(gradients, kind=LINEAR, **settings):
    param = Param("w", np.float32([[1, -2]]), kind)
    param.gconf = GConf(**{"lrate": 0.1, "batch_size": 1} | settings)
    for gradient in gradients:
        param.update(np.float32([gradient]))
    return param.trans[0]


@pytest.mark.parametrize(
    ("optimizer", "wanted"),
    [
        ("sgd", 0.95 * (0.95 - 0.2) + 0.1),
        ("momentum", ((1 - 0.02) * 0.95 - 0.01 * 0.8) * 0.95),
        ("darknet", 0.75 + 0.1 * (0.9 * -2.5 + 1 - 0.375)),
        ("adamw", 0.85 * 0.95 - 0.1 * (0.08 / 0.19) / np.sqrt(0.004996 / 0.001999)),
        ("rmsprop", (0.95 - 0.2 / np.sqrt(0.004)) * 0.95 + 0.1 / np.sqrt(0.004996)),
    ],
)
def test_two_steps_of_each_rule(optimizer, wanted):
    close(stepped([[2, 0], [-1, 0]], optimizer=optimizer, wcost=0.5)[0], wanted)


def test_biases_do_not_decay():
    close(stepped([[0, 0]], BIAS, optimizer="adamw", wcost=0.5), [1, -2])


def test_clipping_by_value():
    close(stepped([[30, -0.5]], optimizer="sgd", clip_value=1.0), [0.9, -1.95])


@pytest.mark.parametrize(("limit", "factor"), [(1.0, 0.2), (100.0, 1.0)])
def test_clipping_by_norm_spans_all_parameters(limit, factor):
    a, b = (Param(id, np.zeros((1, 1), np.float32)) for id in "ab")
    gconf = GConf(optimizer="sgd", lrate=1.0, clip_norm=limit)
    gradients = GradientSet([a, b], gconf.device)
    with gradients.collecting():
        a.update(np.float32([[6]]))
        b.update(np.float32([[8]]))
    apply_gradients(gradients, gconf, scale=0.5)
    close([a.trans.item(), b.trans.item()], [-3 * factor, -4 * factor])


@pytest.mark.parametrize("shape", [(20, 48), (48, 20), (17, 17)])
def test_muon_steps_about_equally_far_in_every_direction_of_the_gradient(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).standard_normal(shape), full_matrices=False)
    param = Param("w", np.ones(shape, np.float32), LINEAR)
    param.gconf = GConf(optimizer="muon", lrate=0.1, wcost=0.5, batch_size=1)
    param.update(np.float32(left * np.geomspace(1, 30, min(shape)) @ right))
    lengths = left.T @ (0.95 - param.trans) @ right.T / (0.1 * 0.2 * np.sqrt(max(shape)))
    assert np.diag(lengths).min() > 0.65 and np.diag(lengths).max() < 1.25
    close(lengths, np.diag(np.diag(lengths)), 1e-3)
    before, mean = param.trans.copy(), param.state["mean"].copy()
    gradients = GradientSet([param], param.gconf.device)
    with gradients.collecting():
        param.update(np.full(shape, np.nan, np.float32))
    apply_gradients(gradients, param.gconf, guard=Guard(param.gconf.device, scales_loss=False))
    assert np.array_equal(param.trans, before) and np.array_equal(param.state["mean"], mean)


def test_muon_leaves_thin_matrices_to_adamw():
    gradients = [[2, 0], [-1, 3]]
    assert np.array_equal(stepped(gradients, optimizer="muon"), stepped(gradients, optimizer="adamw"))
