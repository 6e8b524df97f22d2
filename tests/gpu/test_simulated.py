"""What can be checked of the GPU's code without one."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from helpers import close
from simulated_gpu import H100, Interpreted

import nervpy
from nervpy import GConf, ParamRepo, testing
from nervpy.core import layer_types, registry, time_loop
from nervpy.cumat import Device, to_host
from nervpy.data.sequences import Batch, Sequences
from nervpy.devices import context, cuda_streams
from nervpy.kernels.cuda import blas, probe, tiling
from nervpy.kernels.cuda.traffic import Traffic
from nervpy.recipe.wiring import Wiring
from nervpy.training import workloads
from nervpy.training.step import Learner

GPU = Device("cuda")
FLOAT_LAYERS = {name: kind for name, kind in layer_types().items() if kind.__module__.startswith("nervpy.")}
EXAMPLES = [
    pytest.param(name, *each, id=f"{name}-{k}")
    for name, kind in FLOAT_LAYERS.items()
    for k, each in enumerate(kind.examples)
]
RICH = {"size": 40, "layer_norm": True, "peephole": True, "projection": 21, "recurrent_dropout": 0.2}


def both_passes(name, widths, options, device):
    """With NaN as padding, and the float64 results beside them."""
    battery = testing._Battery(FLOAT_LAYERS[name], widths, options, device)
    battery.prepare()
    return [battery.both_passes(battery.copy(each), np.nan) for each in (device, testing.REFERENCE)]


@pytest.fixture
def short_sequences(monkeypatch):
    monkeypatch.setattr(testing, "LENGTHS", (2, 3, 1, 0, 3))
    monkeypatch.setattr(testing, "STEPS", 3)


@pytest.mark.parametrize(("name", "widths", "options"), EXAMPLES)
@pytest.mark.slow
def test_every_layer_gives_the_references_numbers(simulated_gpu, short_sequences, monkeypatch, name, widths, options):
    if name == "bn_lstm":  # over just two streams its gradient all but cancels, which leaves float32's rounding
        monkeypatch.setattr(testing, "LENGTHS", (*testing.LENGTHS, 3))
    testing._compare(name, *both_passes(name, widths, options, GPU), 2e-5)


def test_ctc_on_longer_sequences(simulated_gpu):
    testing._compare("ctc", *both_passes("ctc", [3, 1], {}, GPU), 2e-5)


@pytest.mark.parametrize(
    ("name", "options"), [("lstm", RICH), ("gru", {"size": 90}), ("gru", {"size": 20, "reset": "before"})]
)
@pytest.mark.parametrize(
    ("precision", "weight_bytes", "processors", "meets"),
    [
        ("tf32", 1 << 20, 132, False),
        ("tf32", 20_000, 132, None),
        ("float16", 10_000, 132, None),
        ("tf32", 0, 132, True),
        ("tf32", 0, 0, False),
    ],
)
@pytest.mark.slow
def test_every_tiling_and_precision(
    simulated_gpu, short_sequences, monkeypatch, name, options, precision, weight_bytes, processors, meets
):
    simulated_gpu.chip = H100._replace(processors=processors or 1)
    monkeypatch.setattr(tiling, "WEIGHT_BYTES", weight_bytes)
    monkeypatch.setattr(tiling, "SHAPES", tiling.SHAPES if processors else ((8, 1),))
    with context.changed(precision=precision):
        testing._compare(name, *both_passes(name, [3], options, GPU), 5e-3 if precision == "float16" else 2e-5)
    assert meets in (None, any(together for _, together in simulated_gpu.launches))


@pytest.mark.parametrize("kind", ["lstm(40)", "gru(40)"])
def test_a_step_takes_one_meeting_in_each_pass(simulated_gpu, cupy, monkeypatch, kind):
    monkeypatch.setattr(tiling, "WEIGHT_BYTES", 20_000)
    monkeypatch.setitem(workloads.WORKLOADS, "small", workloads.Workload(kind, 3, 4, 5, 3))
    recorded_workload(cupy, monkeypatch, "small")
    assert [count for kernel in simulated_gpu.kernels if (count := kernel.source.count("acquire"))] == [1, 1]


@pytest.mark.parametrize("traffic", ["as planned", "without meetings"])
@pytest.mark.slow
def test_parts_meet_wherever_they_must(simulated_gpu, short_sequences, monkeypatch, traffic):
    monkeypatch.setattr(tiling, "WEIGHT_BYTES", 20_000)
    if traffic == "without meetings":
        monkeypatch.setattr(Traffic, "reads", lambda self, *_: [set() for _ in self.stages])
    with context.changed(precision="tf32"), nullcontext() if traffic == "as planned" else pytest.raises(AssertionError):
        testing._compare("lstm", *both_passes("lstm", [3], {"size": 40}, GPU), 2e-5)


def test_a_kernel_that_does_not_fit_gives_way_to_a_smaller_one(simulated_gpu, short_sequences, monkeypatch):
    monkeypatch.setattr(Interpreted, "fits", property(lambda self: "acquire" not in self.kernel.source))
    monkeypatch.setattr(tiling, "WEIGHT_BYTES", 0)
    testing._compare("gru", *both_passes("gru", [3], {"size": 20}, GPU), 2e-5)


def test_rows_wider_than_a_tile(simulated_gpu, short_sequences, monkeypatch):
    monkeypatch.setattr(tiling, "WIDEST_TILE", 16)
    for name, widths in (("softmax_ce", [45, 1]), ("layer_norm", [46]), ("window", [300])):
        testing._compare(name, *both_passes(name, widths, {}, GPU), 2e-5)


def test_the_trial_passes_and_its_failure_leaves_the_plain_path(simulated_gpu, monkeypatch, tones, capsys):
    probe._verdicts.clear()
    assert probe.obstacle() is None and simulated_gpu.launches
    probe._verdicts.clear()
    monkeypatch.setattr(blas, "multiply", lambda *_: None)
    assert nervpy.train(tones, device="cuda")["test"]["accuracy"] == 1
    assert "plain CuPy operations, as the kernels cannot be used: a trial" in capsys.readouterr().err


def learners(text, precision="float32", **settings):
    graph = Wiring({}, {}, {"x": {}, "y": {}}).graph("train", text)
    settings = {"optimizer": "adamw", "clip_norm": 0.5, "precision": precision} | settings
    return [
        Learner(graph, {"x": 3, "y": 1}, ParamRepo(), GConf(device=device, **settings)) for device in (GPU, Device())
    ]


def random_batch(rng, kind, steps=5):
    lengths = rng.permutation([steps, 2, rng.integers(1, steps)])
    x = Sequences(rng.standard_normal((steps, 3, 3), np.float32), lengths)
    y = Sequences.pad([rng.integers(1, 4, ({"pooled": 1, "ctc": rng.integers(2)}.get(kind, n), 1)) for n in lengths])
    resets, scored = rng.permutation([True, False, rng.random() < 0.5]), np.stack([lengths // 2, lengths], 1)
    return Batch({"x": x, "y": y}, resets if kind == "carried" else None, 0, scored if kind == "context" else None)


def weights(learner):
    return np.concatenate([to_host(param.trans).ravel() for param in learner.network.dag.get_params()])


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("lstm(4, recurrent_dropout=0.3) >> dropout(0.3) >> gru(4) >> affine(4), y) >> softmax_ce()", "carried"),
        ("(_, rnn(3, direction='both')) >> concat() >> layer_norm() >> affine(4), y) >> softmax_ce()", "context"),
        (
            "conv1d(4, stride=2, bias=false) >> batch_norm() >> "
            "(mean_pool(), max_pool(), gru(4, output='last')) >> add(), y) >> softmax_ce()",
            "pooled",
        ),
        ("splice(1) >> affine(4), y) >> ctc()", "ctc"),
    ],
)
@pytest.mark.slow
def test_replayed_steps_follow_lengths_masks_and_rates_and_never_wait(simulated_gpu, cupy, monkeypatch, text, kind):
    monkeypatch.setattr(time_loop, "GPU_RANGE_STEPS", 2)
    pair, rng, before = learners(f"(x >> {text}"), np.random.default_rng(0), cupy.transfers
    for step in range(6):
        batch = random_batch(rng, kind)
        for learner in pair:
            learner.gconf.lrate = 0.02 * (1 + step)
            learner.step(batch)
    assert not pair[0].slowness
    assert cupy.transfers == before and pair[0].recorder.replays >= 4
    close(*map(weights, pair), 1e-4)
    assert pair[0].network.scores() == pytest.approx(pair[1].network.scores(), abs=1e-4)


@pytest.mark.slow
def test_muon_is_replayed_too(simulated_gpu):
    text = "(x >> affine(20) >> tanh() >> affine(16) >> affine(4), y) >> softmax_ce()"
    pair, rng = learners(text, optimizer="muon"), np.random.default_rng(0)
    for batch in [random_batch(rng, "frames") for _ in range(4)]:
        for learner in pair:
            learner.step(batch)
    assert pair[0].recorder.replays and not pair[0].slowness
    close(*map(weights, pair), 1e-3)


def test_the_replay_can_tell_a_missing_dependency(simulated_gpu, monkeypatch):
    monkeypatch.setattr(cuda_streams.Region, "overlaps", lambda *_: False)
    pair, rng = learners("(x >> 2 * rnn(4), y) >> softmax_ce()"), np.random.default_rng(0)
    for batch in [random_batch(rng, "frames") for _ in range(3)]:
        for learner in pair:
            learner.step(batch)
    assert not np.allclose(*map(weights, pair), atol=1e-4)


def test_lengths_share_graphs_and_buffers_that_move_drop_them(simulated_gpu):
    pair, rng = learners("(x >> affine(4), y) >> softmax_ce()"), np.random.default_rng(0)
    for batch in [random_batch(rng, "frames", steps) for steps in (33, 34, 36, 90, 35, 89, 34)]:
        for learner in pair:
            learner.step(batch)
    assert pair[0].recorder.replays == 5
    close(*map(weights, pair))


def test_float16_finds_its_loss_scale_and_keeps_float32_weights(simulated_gpu, monkeypatch):
    monkeypatch.setattr("nervpy.core.guard.STEPS_TO_GROW", 3)
    text = "(x >> affine(4, init_scale=1e-4) >> affine(4, init_scale=1e-3), y) >> softmax_ce(weight=400)"
    rng = np.random.default_rng(0)
    half, full = learners(text, "float16", optimizer="sgd", lrate=1e-3, clip_norm=None)
    batch = random_batch(rng, "frames")
    scales = []
    for _ in range(12):
        half.step(batch)
        scales.append(half.guard.state()[-1])
    skipped, in_a_row = half.guard.skipped()
    for _ in range(12 - skipped):
        full.step(batch)
    assert skipped >= 3 and not in_a_row and scales[0] == 2**13 and (np.diff(scales) > 0).any()
    close(weights(half), weights(full), 1e-3)


def test_a_layer_of_ones_own_is_replayed_only_if_it_says_so(simulated_gpu, cupy, monkeypatch):
    class Peeking(nervpy.layers.ConcatLayer):
        def propagate(self, input, output):
            output[0][...] = input[0] * float(input[0][0, 0] > -99)

    monkeypatch.setitem(registry._types, "peeking", Peeking)
    text = "(x >> affine(4) >> peeking(), y) >> softmax_ce()"
    assert "peeking0 does not declare" in learners(text)[0].slowness
    monkeypatch.setattr(Peeking, "replayable", True)
    pair, batch = learners(text), random_batch(np.random.default_rng(0), "frames")
    for learner in pair * 3:
        learner.step(batch)
    assert "recording one failed" in pair[0].slowness
    close(*map(weights, pair))


def test_a_spoilt_capture_reports_its_cause_and_leaves_no_lane_open(simulated_gpu, cupy, monkeypatch):
    def refuse(*_):
        raise RuntimeError("the capture is invalid")

    def launch(self, *args, launch=Interpreted.launch):
        if cupy._capturing and cupy.cuda.get_current_stream() is not pair[0].recorder._stream:
            monkeypatch.setattr(cupy.Stream, "record", refuse)
            monkeypatch.setattr(cupy.Stream, "end_capture", lambda _: refuse(cupy._capturing.pop()))
            raise RuntimeError("the cause")
        launch(self, *args)

    monkeypatch.setattr(Interpreted, "launch", launch)
    pair, batch = learners("(x >> rnn(4), y) >> softmax_ce()"), random_batch(np.random.default_rng(0), "frames")
    for learner in pair * 3:
        learner.step(batch)
    assert "the cause" in pair[0].slowness
    close(*map(weights, pair))


def recorded_workload(cupy, monkeypatch, name, precision="tf32"):
    """The graph of a step, with no arithmetic done. Each of its works has `resident` programs."""
    monkeypatch.setattr(cupy, "is_dry", True)
    monkeypatch.setattr(probe, "trial", lambda *_: None)  # it needs the arithmetic
    graphs, launch = [], type(blas.library()).cublasGemmEx
    monkeypatch.setattr(type(blas.library()), "cublasGemmEx", lambda *args: launch(*args) if cupy._capturing else 0)
    monkeypatch.setattr(cupy.Graph, "launch", lambda graph, _: graphs.append(graph))
    learner, batch = workloads.prepare(workloads.WORKLOADS[name], GPU, precision)
    for _ in range(2):
        learner.step(batch)
    return graphs[0]


@pytest.mark.parametrize(("name", "processors", "at_once"), [("am", 132, 3), ("blstm", 132, 2), ("am", 40, 1)])
def test_time_loops_overlap_but_only_as_far_as_they_are_sure_to_be_resident(
    simulated_gpu, cupy, monkeypatch, name, processors, at_once
):
    simulated_gpu.chip = H100._replace(processors=processors)
    works, before = recorded_workload(cupy, monkeypatch, name).works, {}
    for work in works:
        before[work] = set().union(work.after, *(before[earlier] for earlier in work.after))
    groups = [[]]
    for work in (work for work in works if getattr(work.action, "resident", 0)):
        groups += [[*group, work] for group in groups if before[work].isdisjoint(group)]
    assert max(map(len, groups)) == at_once
    assert max(sum(work.action.resident for work in group) for group in groups) <= processors


COMPILER = """
import json, multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
from nervpy.kernels.cuda.launcher import Kernel

def shared_bytes(job):
    (source, types, warps), capability = job
    return Kernel(source, tuple(types), warps).binary(capability).metadata.shared

jobs = [(kernel, capability) for kernel in json.load(sys.stdin) for capability in (80, 90)]
with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
    print(max(pool.map(shared_bytes, jobs)))
"""


@pytest.mark.compiles
def test_every_kernel_compiles_for_sm_80_and_sm_90(simulated_gpu, cupy, monkeypatch):
    for name in workloads.WORKLOADS:
        for precision in ("tf32", "float16"):
            with monkeypatch.context() as patch:
                recorded_workload(cupy, patch, name, precision)
    for name, widths, options in (example.values for example in EXAMPLES):
        monkeypatch.setattr(cupy, "is_dry", name != "embedding")  # it would refuse the junk that unrun kernels leave
        both_passes(name, widths, options, GPU)
    monkeypatch.setattr(cupy, "is_dry", True)
    simulated_gpu.chip = H100._replace(processors=1)
    both_passes("lstm", [3], RICH | {"size": 100}, GPU)
    for optimizer in nervpy.core.optimizers.RULES:
        learners("(x >> affine(4), y) >> softmax_ce()", optimizer=optimizer)[0].step(
            random_batch(np.random.default_rng(0), "frames")
        )
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(
        [sys.executable, "-c", COMPILER],
        input=json.dumps(list(simulated_gpu.kernels)),
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert int(done.stdout) <= H100.shared_bytes
