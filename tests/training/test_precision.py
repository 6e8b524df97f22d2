import numpy as np
import pytest
from helpers import close, weights

import nervpy
from nervpy import GConf
from nervpy.cumat import Device
from nervpy.kernels.cpu import simd
from nervpy.parallel import threads
from nervpy.training.workloads import Workload, prepare

needs_bfloat16 = pytest.mark.skipif(not simd.HAS_BFLOAT16, reason="this processor has no bfloat16")


def gradient(workload, precision, thread_count=1):
    learner, batch = prepare(workload, Device(), precision)
    with threads.limited_to(thread_count):
        learner.step(batch)
    return learner.gradients[learner.network.shards[0]].flat


@needs_bfloat16
@pytest.mark.parametrize(
    "workload",
    [
        Workload("lstm(37) >> gru(65)", 13, 5, 9, 7, [9, 1, 4, 9, 2, 8, 3]),
        Workload("conv1d(33) >> tanh() >> affine(601)", 1, 3, 5, 3),
        Workload("lstm(531)", 3, 2, 3, 2),  # so wide that threads share each step's product
    ],
)
def test_bfloat16_gradients_are_near_and_do_not_depend_on_threads(workload):
    exact, narrow = gradient(workload, "float32"), gradient(workload, "bfloat16")
    assert 1e-4 < np.linalg.norm(narrow - exact) / np.linalg.norm(exact) < 1e-2
    close(gradient(workload, "bfloat16", 2), narrow, 1e-6)


@needs_bfloat16
def test_scoring_stays_float32(trained):
    narrow, exact = (nervpy.eval(trained / "run", set={"gconf.precision": k}) for k in ("bfloat16", "float32"))
    assert narrow["loss"] == exact["loss"]


@needs_bfloat16
def test_a_run_in_bfloat16_resumes_exactly(tones):
    changes = {"gconf.precision": "bfloat16", "gconf.schedule": "constant", "gconf.epochs": 3}
    nervpy.train(tones, out="whole", set=changes)
    nervpy.train(tones, out="broken", set=changes | {"gconf.epochs": 1})
    nervpy.train(tones, out="broken", set=changes, resume=True)
    nervpy.train(tones, out="exact", set=changes | {"gconf.precision": "float32"})
    whole, broken, exact = (weights(f"{run}/latest.safetensors") for run in ("whole", "broken", "exact"))
    assert np.array_equal(whole, broken) and not np.array_equal(whole, exact)


@pytest.mark.parametrize(
    ("has", "gains", "wanted"),
    [(True, True, ["bfloat16", "bfloat16"]), (True, False, ["float32", "bfloat16"]), (False, False, ["float32"] * 2)],
)
def test_bfloat16_is_the_default_only_where_it_is_faster(monkeypatch, has, gains, wanted):
    monkeypatch.setattr(simd, "HAS_BFLOAT16", has)
    monkeypatch.setattr(simd, "GAINS_BY_BFLOAT16", gains)
    assert [GConf().working_precision, GConf(precision="bfloat16").working_precision] == wanted
    assert {GConf(precision=k).working_precision for k in ("float32", "tf32", "float16")} == {"float32"}
