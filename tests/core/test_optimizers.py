import numpy as np
import pytest
from helpers import close

from nervpy import GConf, Param
from nervpy.core.gradients import GradientSet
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
