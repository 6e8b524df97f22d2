"""`nervpy bench`: times the training step on fixed workloads."""

import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.core import GConf, ParamRepo
from nervpy.cumat import Device, threads, to_host
from nervpy.data.sequences import Batch, Sequences
from nervpy.errors import unknown
from nervpy.recipe.recipe import GRAPHS, Recipe
from nervpy.recipe.wiring import Wiring
from nervpy.runtime.model import Model
from nervpy.training.step import Learner

MIN_STEPS, MIN_SECONDS = 5, 1.0
LAYER_NORM = "layer_norm=true, peephole=true, projection_bias=true"


class Workload(NamedTuple):
    """A step is both passes, softmax cross-entropy on every frame, and SGD with momentum."""

    body: str
    inputs: int
    classes: int
    steps: int
    streams: int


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

STREAMS = {"stream_kws": ("2 * lstm(128)", 40), "stream_256": ("lstm(256)", 40), "stream_am": ("3 * lstm(512)", 80)}


def bench(*names: str, device: str = "auto") -> list[dict[str, Any]]:
    """The median milliseconds of a step for each named workload, or for all; for a stream, microseconds a frame."""
    return list(timings(names, device))


def timings(names: Sequence[str], device: str) -> Iterator[dict[str, Any]]:
    known = [*WORKLOADS, *STREAMS]
    for name in (name for name in names if name not in known):
        raise unknown("workload", name, known)
    for name in names or WORKLOADS:
        if name in STREAMS:
            yield {"workload": name, "mode": "float32", "us": round(frame_us(*STREAMS[name]), 2)}
        else:
            yield {"workload": name, "mode": "float32", "ms": round(step_ms(WORKLOADS[name], Device.choose(device)), 3)}


def frame_us(body: str, width: int) -> float:
    """Microseconds for `Stream.push` of one frame."""
    table = {
        "inputs": {"x": {"source": "array"}},
        "model": dict.fromkeys(GRAPHS, "x >> main"),
        "layers": {"main": body},
    }
    recipe = Recipe.restore("bench", table, Path("bench"))
    inputs = recipe.make_inputs()
    inputs["x"].restore({"columns": width})
    stream, times = Model(recipe, inputs, recipe.graphs({"x": {}}), ParamRepo(), GConf()).stream(), list[float]()
    frames = list(np.random.default_rng(0).standard_normal((200, 1, width), np.float32))
    while sum(times) < MIN_SECONDS:
        started = time.perf_counter()
        for frame in frames:
            stream.push(frame)
        times.append(time.perf_counter() - started)
    return 1e6 * statistics.median(times) / len(frames)


def prepare(workload: Workload, device: Device) -> tuple[Learner, Batch]:
    body, inputs, classes, steps, streams = workload
    widths, rng, lengths = {"x": inputs, "label": 1}, np.random.default_rng(0), np.full(streams, steps)
    wiring = Wiring({}, {}, {name: {} for name in widths})
    graph = wiring.graph("train", f"(x >> {body} >> affine({classes}), label) >> softmax_ce()")
    x = Sequences(rng.standard_normal((steps, streams, inputs), np.float32), lengths)
    label = Sequences(rng.integers(classes, size=(steps, streams, 1)).astype(np.float32), lengths)
    return Learner(graph, widths, ParamRepo(), GConf(device=device, lrate=0.01)), Batch({"x": x, "label": label})


def step_ms(workload: Workload, device: Device) -> float:
    (learner, batch), times = prepare(workload, device), list[float]()
    last = list(learner.network.dag.get_params())[-1]
    with threads.own_the_cores(None):
        while len(times) < 2 + MIN_STEPS or sum(times[2:]) < MIN_SECONDS:
            started = time.perf_counter()
            learner.step(batch)
            to_host(last.trans)  # waits for a GPU
            times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times[2:])
