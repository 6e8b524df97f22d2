"""`nervpy check` and `nervpy show`."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.advice import flag, option
from nervpy.comparing import compare
from nervpy.core import Layer
from nervpy.core.param_repo import BEST_CHECKPOINT
from nervpy.cumat import Device
from nervpy.data import report
from nervpy.data.inputs import Input
from nervpy.data.inputs.audio import AudioInput
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.formats.c import costs
from nervpy.formats.c.models import printed
from nervpy.parallel import threads
from nervpy.program.listing import listing
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.model import Model, load
from nervpy.scoring.corpus import Data
from nervpy.training.experiment import Experiment
from nervpy.training.run_folder import METRICS


def check(
    recipe: PathLike, *, set: Mapping[str, Any] | None = None, data: Data | None = None, progress: bool = False
) -> dict[str, Any]:
    """Check a recipe, which raises if it is wrong, and all its data, whose faults are listed under `problems`."""
    loaded = Recipe.load(recipe, set)
    with terminal.showing_progress(progress), threads.own_the_cores(loaded.run.threads):
        experiment = Experiment(loaded, Device(), data)
        datasets = experiment.open_data()
    problems = [
        {"split": k, "key": key, "cause": cause} for k, d in datasets.items() for key, cause in d.problems.items()
    ]
    is_usable = all(map(len, datasets.values())) and (loaded.data.skip_bad or not problems)
    return {"ok": is_usable, **report.describe(datasets), "labels": experiment.model.labels, "problems": problems}


def show(
    what: PathLike | Model | Sequence[PathLike],
    *others: PathLike,
    set: Mapping[str, Any] | None = None,
    program: bool = False,
) -> dict[str, Any]:
    """The layers of a recipe or a model, with its size, cost and look-ahead. None stands for the whole utterance.

    With `program`, it is instead the lines of the frame program. For several runs or checkpoints, it is `runs`: each
    one's settings where they differ, and its scores, size, cost and time. A folder of runs stands for them.
    """
    paths = [] if isinstance(what, Model) else [what] if isinstance(what, str | os.PathLike) else list(what)
    runs = [run for path in (*paths, *others) for run in _runs_in(path)]
    if others or runs[1:] or runs != paths:
        if set or program or not paths:
            raise NervpyError(f"several runs are given by their paths, without {option('set')} or {flag('program')}")
        return compare(runs)
    model = what if isinstance(what, Model) else _open(*paths, set=set)
    if program:
        return {"program": listing(model.program(audio=model.frontend.needs_only_audio))}
    graph = model.graphs["decode"]
    dag = model.network("decode").dag
    layers = {layer.id: layer for name in ("decode", "train") for layer in model.network(name).dag.leaves()}
    look_ahead = dag.look_ahead + max(model.inputs[name].look_ahead for name in graph.inputs)
    first = model.inputs[graph.inputs[0]]
    return {
        "name": model.recipe.name,
        "task": model.task.name,
        "inputs": {name: each.table() | each.attributes() for name, each in model.inputs.items()},
        "sample_rate": first.sample_rate or model.recipe.data.sample_rate if isinstance(first, AudioInput) else None,
        "layers": [_describe(layer) for layer in layers.values()],
        "parameters": model.params.size,
        "multiply_adds_per_frame": dag.multiply_adds(),
        "look_ahead_frames": _bounded(look_ahead),
        "latency_ms": _latency_ms(first, look_ahead),
        "pools": math.isinf(dag.stride),
        "labels": model.labels,
        "in_c": _costs_in_c(model),
    }


def _runs_in(path: PathLike) -> Sequence[PathLike]:
    """Itself, unless it is a folder of runs, as a sweep's is. A recipe of the same name comes first."""
    is_other = Path(path, METRICS).exists() or Path(f"{path}.toml").exists()
    return [path] if is_other else sorted(file.parent for file in Path(path).glob(f"*/{BEST_CHECKPOINT}")) or [path]


def _costs_in_c(model: Model) -> dict[str, Any] | None:
    try:
        return costs.estimated(printed(model))
    except NervpyError:  # `export` says why
        return None


def _open(what: PathLike, *, set: Mapping[str, Any] | None) -> Model:
    path = Path(what)
    is_run = path.is_dir() and (path / METRICS).exists()
    if is_run or (path.suffix.lower() != ".toml" and (path.is_file() or path.suffix or len(path.parts) > 1)):
        return load(what, set=set)
    experiment = Experiment(Recipe.load(what, set), Device())
    experiment.set_sample_rate()
    return experiment.model


def _describe(layer: Layer) -> dict[str, Any]:
    return {
        "id": layer.id,
        "type": layer.type_name,
        "inputs": layer.dim_in,
        "outputs": layer.dim_out,
        "parameters": layer.get_params().size,
        "multiply_adds": layer.traits.multiply_adds,
        "look_ahead": _bounded(layer.look_ahead),
        "path": layer.traits.path + ", but not to train on a GPU" * bool(layer.traits.plain_reason),
    }


def _latency_ms(first: Input, look_ahead: float) -> float | None:
    """From the first sample of a window until its output can be had, leaving out the time to compute."""
    if not isinstance(first, AudioInput) or math.isinf(look_ahead):
        return None
    return float(first.settings.window_ms + look_ahead * first.settings.shift_ms)


def _bounded(frames: float) -> int | None:
    return int(frames) if math.isfinite(frames) else None
