"""`nervpy bench`: times the code that `train` and streams use, on fixed workloads."""

import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nervpy.core import GConf, ParamRepo
from nervpy.cumat import Device
from nervpy.data.sequences import Batch, Sequences
from nervpy.devices.context import Precision
from nervpy.errors import NervpyError, unknown
from nervpy.kernels.choice import choose_device
from nervpy.parallel import ranks
from nervpy.quant.conversion import convert
from nervpy.recipe.recipe import GRAPHS, Recipe
from nervpy.runtime.model import Model
from nervpy.training.workloads import MIN_SECONDS, WORKLOADS, step_ms

STREAMS = {"stream_kws": ("2 * lstm(128)", 40), "stream_256": ("lstm(256)", 40), "stream_am": ("3 * lstm(512)", 80)}
FRAMES = 200


def bench(*names: str, device: str = "auto", precision: Precision | None = None) -> list[dict[str, Any]]:
    """The median `ms` of a training step, or `us` of a stream's frame. By default, all the training workloads."""
    return list(timings(names, device, precision))


def timings(names: Sequence[str], device: str, precision: Precision | None = None) -> Iterator[dict[str, Any]]:
    known = [*WORKLOADS, *STREAMS]
    for name in names:
        if name not in known:
            raise unknown("workload", name, known)
    with ranks.joined():
        for name in names or WORKLOADS:
            results = list(_timed(name, choose_device(device, ranks.local_rank()), precision))
            yield from () if ranks.rank() else results


def _timed(name: str, device: Device, asked: Precision | None) -> Iterator[dict[str, Any]]:
    if name in WORKLOADS:
        precision = GConf(device=device, precision=asked or GConf.precision).working_precision
        if asked not in (None, "auto", precision):
            raise NervpyError(
                f"this {'processor' if device.name == 'cpu' else 'GPU'} has no {asked} products; it has {precision}"
            )
        yield {"workload": name, "mode": precision, "ms": round(step_ms(WORKLOADS[name], device, precision), 3)}
    else:
        for mode, model in stream_models(*STREAMS[name]).items():
            yield {"workload": name, "mode": mode, "us": round(frame_us(model), 2)}


def stream_models(body: str, width: int, target: Literal["litert", "c"] = "litert") -> dict[str, Model]:
    """With random weights."""
    table = {"inputs": {"x": {"source": "array"}}, "model": dict.fromkeys(GRAPHS, f"x >> {body}")}
    recipe = Recipe.restore("bench", table, Path("bench"))
    inputs = recipe.make_inputs()
    inputs["x"].restore({"columns": width})
    model = Model(recipe, inputs, recipe.graphs({"x": {}}), ParamRepo(), GConf())
    x = np.random.default_rng(0).standard_normal((FRAMES, width), np.float32)
    return {"float32": model, "int8": convert(model, Batch({"x": Sequences.pad([x])}), target)}


def frame_us(model: Model) -> float:
    """Of `Stream.push`, one frame a call."""
    stream, times = model.stream(), list[float]()
    frames = list(np.random.default_rng(1).standard_normal((FRAMES, 1, model.widths["x"]), np.float32))
    while sum(times) < MIN_SECONDS:
        started = time.perf_counter()
        for frame in frames:
            stream.push(frame)
        times.append(time.perf_counter() - started)
    return 1e6 * statistics.median(times) / FRAMES
