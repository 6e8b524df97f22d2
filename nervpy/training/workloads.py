"""The training workloads of `nervpy bench`."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nervpy.core import GConf, ParamRepo
from nervpy.cumat import Device, to_host
from nervpy.data.sequences import Batch, Sequences
from nervpy.devices.context import Precision
from nervpy.parallel import ranks, threads
from nervpy.recipe.wiring import Wiring
from nervpy.training.step import Learner

MIN_STEPS, MIN_SECONDS = 5, 1.0
GPU_STEPS = 5  # between two waits for the GPU, as in the peer's benchmark
LAYER_NORM = "layer_norm=true, peephole=true, projection_bias=true"


class Workload(NamedTuple):
    """A step is both passes, softmax cross-entropy on every frame, and SGD with momentum."""

    body: str
    inputs: int
    classes: int
    steps: int
    streams: int
    lengths: Sequence[int] | None = None  # where they are unequal


WORKLOADS = {
    "kws": Workload("2 * lstm(128)", 40, 12, 100, 32),
    "gru": Workload("2 * gru(256)", 64, 64, 100, 64),
    "am": Workload("3 * lstm(512)", 80, 3000, 200, 32),
    "blstm": Workload("4 * lstm(320, direction='both')", 80, 48, 300, 32),
    "lstmp": Workload("2 * lstm(1024, projection=512)", 40, 3000, 20, 64),
    "ln_small": Workload(f"2 * lstm(128, projection=64, {LAYER_NORM})", 40, 12, 100, 32),
    "ln_large": Workload(f"2 * lstm(512, projection=256, {LAYER_NORM})", 80, 3000, 100, 32),
    "dnn_small": Workload("4 * (affine(512) >> sigmoid())", 440, 1000, 1, 256),
    "dnn_swb": Workload("7 * (affine(2048) >> sigmoid())", 429, 3001, 1, 256),
}


def prepare(
    workload: Workload, device: Device, precision: Precision = "auto", saves_memory: bool = False
) -> tuple[Learner, Batch]:
    body, inputs, classes, steps, streams, unequal = workload
    widths, rng, lengths = {"x": inputs, "label": 1}, np.random.default_rng(0), np.array(unequal or [steps] * streams)
    wiring = Wiring({}, {}, {name: {} for name in widths})
    graph = wiring.graph("train", f"(x >> {body} >> affine({classes}), label) >> softmax_ce()")
    values = {
        "x": rng.standard_normal((steps, streams, inputs), np.float32),
        "label": rng.integers(classes, size=(steps, streams, 1)).astype(np.float32),
    }
    own = ranks.share(streams)
    batch = Batch({name: Sequences(each[:, own], lengths[own]) for name, each in values.items()}, None, own.start)
    gconf = GConf(device=device, lrate=0.01, precision=precision)
    return Learner(graph, widths, ParamRepo(), gconf, saves_memory), batch


def step_ms(workload: Workload, device: Device, precision: Precision = "auto") -> float:
    (learner, batch), times = prepare(workload, device, precision), list[float]()
    steps = 1 if device.name == "cpu" else GPU_STEPS
    with threads.own_the_cores(None):
        while len(times) < 2 + MIN_STEPS or ranks.summed([steps * sum(times[2:]) < MIN_SECONDS])[0]:
            started = time.perf_counter()
            for _ in range(steps):
                learner.step(batch)
            to_host(learner.guard.loss_scale)  # waits for a GPU
            times.append((time.perf_counter() - started) / steps)
    return 1e3 * statistics.median(times[2:])
