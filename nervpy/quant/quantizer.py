"""`nervpy quantize`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nervpy import terminal
from nervpy.core import DAGLayer, Layer, randomness
from nervpy.core.connections import Port
from nervpy.core.layer import program_of
from nervpy.core.param_repo import check_checkpoint_name, read_checkpoint
from nervpy.cumat import Matrix
from nervpy.data.dataset import Dataset
from nervpy.data.sequences import Batch, Sequences
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, unknown
from nervpy.files import PathLike
from nervpy.outputs import Outputs
from nervpy.parallel import threads
from nervpy.quant.conversion import PASS_THROUGH, Target, convert
from nervpy.runtime.model import Model, load
from nervpy.scoring.corpus import Data, list_corpus
from nervpy.scoring.scores import open_split, report

CALIBRATION_UTTERANCES, CALIBRATION_ROWS = 500, 100_000
TIMED_FRAMES = 2000


def quantize(
    model: PathLike,
    out: PathLike,
    *,
    set: Mapping[str, Any] | None = None,
    data: Data | None = None,
    target: Target = "litert",
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Write an int8 checkpoint, with scales from the training set. Returns `float` and `int8` scores and costs.

    The scores are the test set's, or the validation set's if there is none. `data` replaces the recipe's corpus.
    With the `target` "c", LSTMs get the general scheme. Without `overwrite`, only an earlier int8 model is replaced.
    """
    if target not in ("litert", "c"):
        raise unknown("target", target, ("litert", "c"))
    floats = load(model, device="cpu", set=set)
    if floats.params.is_int8:
        raise NervpyError(f"{model}: is an int8 model already")
    check_checkpoint_name(out)
    outputs = Outputs([out], inputs=floats.files, overwrite=overwrite, is_own=_is_int8_model)
    with terminal.showing_progress(progress), threads.own_the_cores(floats.recipe.run.threads):
        splits = list_corpus(floats.recipe, floats.inputs, data)
        splits["train"] = _some_of_each_role(splits.get("train", []))
        integers = convert(floats, _one_batch(open_split(floats, splits, "train").in_scenes()), target)
        held_out = open_split(floats, splits, "test" if "test" in splits else "valid")
        batch = _one_batch(held_out.as_scored())
        sides = {
            name: report(each, held_out) | _costs(each, batch)
            for name, each in {"float": floats, "int8": integers}.items()
        }
        layers = _errors(floats, integers, batch)
    outputs.check()
    integers.save(out, overwrite=True)
    return {"model": str(out), "split": held_out.split, **sides, "layers": layers}


def _some_of_each_role(utterances: list[Utterance]) -> list[Utterance]:
    """Long scenes need their words and their noise too."""
    roles: dict[str | None, list[Utterance]] = {}
    for k in randomness.generator().permutation(len(utterances)):
        roles.setdefault(utterances[k].fields.get("role"), []).append(utterances[k])
    return [utterance for own in roles.values() for utterance in own[: CALIBRATION_UTTERANCES // len(roles)]]


def _is_int8_model(path: Path) -> bool:
    params, metadata = read_checkpoint(path)
    return "model" in metadata and params.is_int8


def _one_batch(data: Dataset) -> Batch:
    """Utterances from all over the set, within the limit on rows."""
    count = max(1, min(len(data), CALIBRATION_UTTERANCES, CALIBRATION_ROWS // min(int(data.frames.max()), 1000)))
    inputs = data.batch(np.linspace(0, len(data) - 1, count).astype(int).tolist()).inputs
    steps = CALIBRATION_ROWS // count
    return Batch(
        {name: Sequences(values[:steps], np.minimum(lengths, steps)) for name, (values, lengths) in inputs.items()}
    )


def _costs(model: Model, batch: Batch) -> dict[str, Any]:
    """The weights' size, and the time for each frame of a long utterance."""
    frames = [
        np.resize(batch.inputs[k].unpad()[0], (TIMED_FRAMES, model.widths[k])) for k in model.graphs["decode"].inputs
    ]
    times = []
    for _ in range(3):
        started = time.perf_counter()
        with threads.limited_to(1):
            model.run(*frames)
        times.append(time.perf_counter() - started)
    size = sum(param.trans.nbytes for param in model.network("decode").dag.get_params())
    return {"bytes": size, "us_per_frame": round(1e6 * min(times) / TIMED_FRAMES, 2)}


def _errors(floats: Model, integers: Model, batch: Batch) -> list[dict[str, Any]]:
    """How far each layer's output is from the float model's, errors from earlier layers included."""
    before, after = _observed(floats, batch), _observed(integers, batch)
    rows: list[dict[str, Any]] = []
    for old, new in zip(before.nodes, after.nodes):
        wanted, found = _frames_at(before, old.outputs[0]), _frames_at(after, new.outputs[0])
        form = "int8" if new.layer.traits.path == "int8" else "float"
        if integers.graphs["decode"].layers[new.layer.id] is PASS_THROUGH:
            form = "unchanged" if np.array_equal(wanted, _frames_at(before, old.sources[0])) else "folded"
        rows.append(
            {
                "id": old.layer.id,
                "type": old.layer.type_name,
                "form": form,
                "error": _rms(found - wanted) / (_rms(wanted) or 1),
            }
        )
    by_id = {row["id"]: row for row in rows}
    for node in reversed(after.nodes):
        source, row = by_id.get(node.sources[0].layer), by_id[node.layer.id]
        if source and (row["form"] == "folded" or _is_clip(node.layer)) and len(after.consumers[node.sources[0]]) == 1:
            source["error"] = row["error"]  # it already does this layer's work, so only here can the two be compared
    return rows


def _is_clip(layer: Layer) -> bool:
    operations = {value.op for value in program_of(layer).values} if layer.traits.is_described else set()
    return bool(operations & {"maximum", "minimum"}) and operations <= {
        "input",
        "convert",
        "constant",
        "maximum",
        "minimum",
    }


def _observed(model: Model, batch: Batch) -> DAGLayer:
    """The decode graph, holding the batch's values at every port."""
    model.network("decode").on_shards(batch, lambda _: None, whole=True)
    return model.decoder


def _frames_at(dag: DAGLayer, port: Port) -> Matrix:
    values, layout = dag.at(port)
    return layout.without_padding(values)


def _rms(values: Matrix) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean()))
