import tracemalloc

import numpy as np
import pytest
from helpers import close, weights

import nervpy
from nervpy import GConf, cumat
from nervpy.cumat import Device
from nervpy.kernels.cell import CellStep, TracedCell
from nervpy.kernels.cpu import simd
from nervpy.parallel import threads
from nervpy.program.values import Weights
from nervpy.training import capacity
from nervpy.training.workloads import Workload, prepare

needs_bfloat16 = pytest.mark.skipif(not simd.HAS_BFLOAT16, reason="this processor has no bfloat16")


def gradient(workload, precision, thread_count=1, saves_memory=False):
    learner, batch = prepare(workload, Device(), precision, saves_memory)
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


@pytest.mark.parametrize(
    "body",
    [
        "lstm(37) >> gru(16)",
        pytest.param("lstm(19, layer_norm=true, projection=7, direction='both')", marks=pytest.mark.slow),
        pytest.param("bn_lstm(9) >> rnn(20)", marks=pytest.mark.slow),
    ],
)
def test_saving_memory_rounds_only_the_backward_pass(body):
    workload = Workload(body, 13, 5, 90, 7, [90, 1, 40, 90, 2, 80, 3])
    exact, rounded = (gradient(workload, "float32", 2, saves_memory) for saves_memory in (False, True))
    assert 1e-5 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 1e-2
    close(gradient(workload, "float32", 1, True), rounded, 1e-6)

    def loss_and_peak(saves_memory):
        learner, batch = prepare(workload._replace(steps=900, lengths=None), Device(), "float32", saves_memory)
        tracemalloc.start()
        learner.step(batch)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return learner.network.scores()["loss"], peak

    (loss, peak), (same_loss, lower_peak) = map(loss_and_peak, (False, True))
    assert same_loss == pytest.approx(loss, 1e-6) and lower_peak < peak


def test_values_that_are_compared_for_equality_are_kept_exactly():
    def step(x, state):
        z, gate = x @ Weights("w", 3, 3), cumat.sigmoid(x @ Weights("v", 3, 3))
        return CellStep(h := gate * cumat.row_max(z + state[0]), [h], [], {})

    cell = TracedCell(step, 3, {"h": 3})
    assert [store.value.op for store in cell.forward if store.slot.buffer in cell.roundable] == ["sigmoid"]


@needs_bfloat16
def test_scoring_stays_float32(trained):
    narrow, exact = (nervpy.eval(trained / "run", set={"gconf.precision": k}) for k in ("bfloat16", "float32"))
    assert narrow["loss"] == exact["loss"]


@needs_bfloat16
@pytest.mark.parametrize("large_batch", [0, capacity.LARGE_BATCH])
def test_a_run_in_bfloat16_resumes_exactly(tones, large_batch, monkeypatch):
    monkeypatch.setattr(capacity, "LARGE_BATCH", large_batch)
    changes = {"gconf.precision": "bfloat16", "gconf.schedule": "constant", "gconf.epochs": 3}
    nervpy.train(tones, out="whole", set=changes)
    nervpy.train(tones, out="broken", set=changes | {"gconf.epochs": 1})
    nervpy.train(tones, out="broken", set=changes, resume=True)
    nervpy.train(tones, out="exact", set=changes | {"gconf.precision": "float32"})
    whole, broken, exact = (weights(f"{run}/latest.safetensors") for run in ("whole", "broken", "exact"))
    assert np.array_equal(whole, broken) and not np.array_equal(whole, exact)


@needs_bfloat16
@pytest.mark.parametrize("precision", ["bfloat16", "float32"])
def test_only_large_batches_in_bfloat16_save_memory(tones, precision, monkeypatch):
    changes = {"gconf.precision": precision, "gconf.epochs": 1}
    nervpy.train(tones, out="small", set=changes)
    monkeypatch.setattr(capacity, "LARGE_BATCH", 0)
    nervpy.train(tones, out="large", set=changes)
    assert np.array_equal(*(weights(f"{run}/latest.safetensors") for run in ("small", "large"))) == (
        precision == "float32"
    )


@pytest.mark.parametrize(
    ("has", "gains", "wanted"),
    [(True, True, ["bfloat16", "bfloat16"]), (True, False, ["float32", "bfloat16"]), (False, False, ["float32"] * 2)],
)
def test_bfloat16_is_the_default_only_where_it_is_faster(monkeypatch, has, gains, wanted):
    monkeypatch.setattr(simd, "HAS_BFLOAT16", has)
    monkeypatch.setattr(simd, "GAINS_BY_BFLOAT16", gains)
    assert [GConf().working_precision, GConf(precision="bfloat16").working_precision] == wanted
    assert {GConf(precision=k).working_precision for k in ("float32", "tf32", "float16")} == {"float32"}
