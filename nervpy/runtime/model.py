"""A trained model: its parameters, graphs and inputs, which is all that a checkpoint holds."""

import dataclasses
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nervpy.core import GConf, ParamRepo, tensor_file
from nervpy.core.connections import INPUT, OUTPUT
from nervpy.core.graph import Graph
from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.cumat import Matrix
from nervpy.data.fingerprints import Fingerprints
from nervpy.data.inputs import Input, make_input
from nervpy.data.inputs.symbols import SymbolInput
from nervpy.data.sequences import Batch, Sequences
from nervpy.errors import NervpyError, located
from nervpy.files import PathLike
from nervpy.kernels.choice import choose_device
from nervpy.recipe import stored
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.frontend import Frontend, Item, Source
from nervpy.runtime.hearing import Listener
from nervpy.runtime.network import Network
from nervpy.runtime.spotting import Spotting
from nervpy.runtime.tasks import Classification, Task, Transcription, task_for

if TYPE_CHECKING:
    from nervpy.runtime.streaming.plan import Plan
    from nervpy.runtime.streaming.stream import Stream


class Model:
    """Its methods may be called from several threads at once."""

    def __init__(
        self,
        recipe: Recipe,
        inputs: Mapping[str, Input],
        graphs: Mapping[str, Graph],
        params: ParamRepo,
        gconf: GConf,
        target: str | None = None,
        trained_on: Fingerprints | None = None,
    ) -> None:
        self.recipe = recipe
        self.inputs = inputs
        self.graphs = graphs
        self.params = params
        self.gconf = gconf
        self.target = target  # the input that the first criterion is trained towards
        self.trained_on = trained_on  # None where that is not known
        self.frontend = Frontend({name: inputs[name] for name in graphs["decode"].inputs}, recipe.data)
        self.files: list[Path] = []  # that it was loaded from, which no output may replace
        self._networks = threading.local()
        self._plan: Plan | None = None

    def __reduce__(self) -> tuple[type["Model"], tuple[Any, ...]]:
        """For pickle and copy. Each thread's networks and the streams' plan are made again when they are needed."""
        parts = self.recipe, self.inputs, self.graphs, self.params, self.gconf, self.target, self.trained_on
        return type(self), parts

    @property
    def widths(self) -> dict[str, int]:
        return {name: each.width for name, each in self.inputs.items()}

    @property
    def labels(self) -> Sequence[str]:
        """The class of each output column, where the outputs are classes."""
        return list(getattr(self.inputs.get(self.target or ""), "classes", ()))

    @cached_property
    def task(self) -> Task:
        dag = self.network("decode").dag
        if self.recipe.data.keywords:
            return Spotting(self, self.recipe.data.keywords)
        target = self.inputs.get(self.target or "")
        task = task_for(target, dag.dim_out[0], dag.gives_probabilities, self._gives_a_mask())
        if isinstance(task, Transcription):
            task.beam = self.recipe.model.beam
        if isinstance(task, Classification):
            task.stride = dag.stride
        return task

    def _gives_a_mask(self) -> bool:
        """Whether training's last layer joins an input, the noisy magnitudes, to something, and decoding's does not."""
        train, decode = self.graphs["train"].sources(), self.graphs["decode"].sources()
        last = train.get(train[train[OUTPUT][0].layer][0].layer, []), decode.get(decode[OUTPUT][0].layer, [])
        applies = [len(ports) > 1 and any(port.layer == INPUT for port in ports) for ports in last]
        return applies == [True, False]

    def network(self, graph: str) -> Network:
        """This thread's instance of the train or decode graph, out of training."""
        if graph not in vars(self._networks):
            with self.recipe.in_graph(graph):
                vars(self._networks)[graph] = Network(self.graphs[graph], self.widths, self.params, self.gconf, False)
        network: Network = vars(self._networks)[graph]
        return network

    def features(self, source: Source, sample_rate: int | None = None) -> Matrix:
        """What `run` takes for a file, samples in [-1, 1] or an array: the first input, normalised."""
        batch = self.frontend.batch([self.frontend.read(source, sample_rate)])
        return next(iter(batch.inputs.values())).unpad()[0]

    def run(self, *inputs: ArrayLike) -> Matrix:
        """Frames x inputs -> frames x outputs, from the zero state. Give one array for each input of the graph."""
        frames = dict(zip(self.graphs["decode"].inputs, self.checked_frames(inputs)))
        return self.network("decode").run(Batch({name: Sequences.pad([x]) for name, x in frames.items()}))[0]

    def stream(self) -> "Stream":
        """A new stream, for frames or audio as they come. It runs on the CPU."""
        from nervpy.runtime.streaming.stream import Stream, plan_for  # these load Numba

        self._plan = self._plan or plan_for(self)
        return Stream(self, self._plan)

    @cached_property
    def streams_audio(self) -> bool:
        try:
            self.stream().require_audio()
        except NervpyError:
            return False
        return True

    def checked_frames(self, inputs: Sequence[ArrayLike]) -> list[Matrix]:
        wanted = self.frontend.inputs
        checked = []
        if len(inputs) != len(wanted):
            raise NervpyError(f"the model takes {len(wanted)} array(s), for {', '.join(wanted)}, not {len(inputs)}")
        for each, values in zip(wanted.values(), inputs):
            frames = np.asarray(values)
            if frames.dtype.kind not in "biuf":
                raise NervpyError(f"frames are arrays of numbers, not {type(values).__name__}; predict takes files")
            if frames.ndim == 1 and (each.width == 1 or isinstance(each, SymbolInput) or not len(frames)):
                frames = frames.reshape(-1, 1 if isinstance(each, SymbolInput) else each.width)
            if not np.isfinite(frames).all():
                raise NervpyError(f"{each.name} holds values that are NaN or infinite")
            if isinstance(each, SymbolInput) and frames.shape[1:] == (1,):
                if not np.isin(frames, np.arange(len(each.classes))).all():
                    raise NervpyError(f"{each.name} must hold class numbers from 0 to {len(each.classes) - 1}")
                frames = each.as_frames(frames)
            if frames.ndim != 2 or frames.shape[1] != each.width:
                raise NervpyError(f"{each.name} must be frames x {each.width}, not {frames.shape}")
            checked.append(frames.astype(np.float32, copy=False))
        return checked

    def predict(self, source: Source, sample_rate: int | None = None) -> dict[str, Any]:
        """A `label` with its `probability`, a `text`, `events`, enhanced `audio`, or `frames`; features included."""
        named = {"file": os.fspath(source)} if isinstance(source, str | os.PathLike) else {}
        return named | Listener(self).result(source, sample_rate)

    def outputs(self, items: Sequence[Item]) -> list[Matrix]:
        return self.network("decode").run(self.frontend.batch(items))

    def save(
        self,
        path: PathLike,
        tensors: Mapping[str, Matrix] | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write a checkpoint. Without `overwrite` it replaces only another. A trainer adds tensors and metadata."""
        weights, listing = self.params.to_tensors()
        model = {
            **stored.store(self.recipe, Path(path)),
            "graphs": {name: dataclasses.asdict(graph) for name, graph in self.graphs.items()},
            "inputs": {name: {"settings": each.table(), **each.state()} for name, each in self.inputs.items()},
            "target": self.target,
            "trained_on": self.trained_on and self.trained_on.packed,
        }
        tensor_file.write(
            Path(path), {**weights, **(tensors or {})}, {**listing, "model": model, **(metadata or {})}, overwrite
        )


def load(path: PathLike, *, device: str = "auto", set: Mapping[str, Any] | None = None) -> Model:
    """A checkpoint, or a run folder's best one. `set` may change where the data is and how it is read and decoded."""
    file = checkpoint_file(path)
    params, metadata = read_checkpoint(file)
    if "model" not in metadata:
        raise NervpyError(f"{file}: holds parameters but no model; name it as gconf.start_from in a recipe")
    saved = metadata["model"]
    recipe = stored.restore(saved, file, set)
    inputs = {name: make_input(name, state["settings"]) for name, state in saved["inputs"].items()}
    for name, each in inputs.items():
        each.restore(saved["inputs"][name])
    graphs = {name: Graph(**graph) for name, graph in saved["graphs"].items()}
    if set:
        _refuse_changes_to_the_model(recipe, stored.restore(saved, file), inputs)
    gconf = recipe.run.gconf(choose_device(device))
    model = Model(recipe, inputs, graphs, params, gconf, saved["target"], trained_on(metadata))
    model.files = [file]
    count = len(params)
    model.network("decode")
    with located(file):
        if len(params) > count:
            raise NervpyError(f"lacks the parameter {list(params.params)[count]}, which its layers now ask for")
    return model


def trained_on(metadata: Mapping[str, Any]) -> Fingerprints | None:
    """From a checkpoint's metadata."""
    packed = metadata.get("model", {}).get("trained_on")
    return Fingerprints(packed) if packed else None


def _refuse_changes_to_the_model(changed: Recipe, trained: Recipe, inputs: Mapping[str, Input]) -> None:
    attributes = {name: each.attributes() for name, each in inputs.items()}
    new, old = (
        (r.graphs(attributes), [k.table() for k in r.make_inputs().values()], r.data.sample_rate)
        for r in (changed, trained)
    )
    if new != old:
        raise NervpyError("--set cannot change a trained model's layers, features or sample rate; train again instead")
