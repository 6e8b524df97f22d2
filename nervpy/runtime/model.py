"""A trained model: its parameters, graphs and inputs, which is all that a checkpoint holds."""

import dataclasses
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from nervpy.advice import option
from nervpy.core import DAGLayer, GConf, ParamRepo, tensor_file
from nervpy.core.graph import Graph
from nervpy.core.param_repo import checkpoint_file, read_checkpoint
from nervpy.cumat import Matrix
from nervpy.data.fingerprints import Fingerprints
from nervpy.data.frontend import Frontend, Item, Source
from nervpy.data.inputs import Input, make_input
from nervpy.data.sequences import Batch, Sequences
from nervpy.errors import NervpyError, located
from nervpy.files import PathLike
from nervpy.kernels.choice import choose_device
from nervpy.program.program import Program
from nervpy.recipe import stored
from nervpy.recipe.recipe import Recipe
from nervpy.runtime import migration, programs
from nervpy.runtime.hearing import Listener
from nervpy.runtime.network import Network
from nervpy.runtime.stream import Plans, Stream
from nervpy.tasks import Task, task_of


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
        task: str | None = None,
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
        self._task_name = task  # as a checkpoint has it
        self._plans: Plans | None = None

    def __reduce__(self) -> tuple[type["Model"], tuple[Any, ...]]:
        """For pickle and copy. Each thread's networks and the streams' plans are made again when they are needed."""
        parts = self.recipe, self.inputs, self.graphs, self.params, self.gconf, self.target, self.trained_on
        return type(self), (*parts, self._task_name)

    @property
    def widths(self) -> dict[str, int]:
        return {name: each.width for name, each in self.inputs.items()}

    @property
    def labels(self) -> Sequence[str]:
        """The class of each output column, where the outputs are classes."""
        return list(getattr(self.inputs.get(self.target or ""), "classes", ()))

    @property
    def decoder(self) -> DAGLayer:
        """This thread's instance of the decode graph."""
        return self.network("decode").dag

    @cached_property
    def task(self) -> Task:
        return task_of(self, self.recipe.model.task or self._task_name)

    def program(self, audio: bool = False) -> Program:
        """The frame program, with the weights as they are now. It takes what `run` does or, with `audio`, samples."""
        program = programs.of_graph(self.graphs["decode"], self.widths, self.params)
        return programs.from_samples(program, self.frontend, self.task) if audio else program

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
        frames = dict(zip(self.graphs["decode"].inputs, self.frontend.checked_frames(inputs)))
        return self.network("decode").run(Batch({name: Sequences.pad([x]) for name, x in frames.items()}))[0]

    def stream(self) -> Stream:
        """A new stream, for frames or audio as they come. It runs on the CPU."""
        self._plans = self._plans or Plans(self.program(), self.frontend, self.task)
        return Stream(self._plans)

    @cached_property
    def streams_audio(self) -> bool:
        try:
            self.stream().require_audio()
        except NervpyError:
            return False
        return True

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
            "task": self.task.name,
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
    if metadata["format"] == 1:
        with located(file):
            graphs = migration.from_format_1(graphs, {name: each.width for name, each in inputs.items()}, params)
    gconf = recipe.run.gconf(choose_device(device))
    model = Model(recipe, inputs, graphs, params, gconf, saved["target"], trained_on(metadata), saved.get("task"))
    model.files = [file]
    count = len(params)
    model.network("decode")
    with located(file):
        if len(params) > count:
            raise NervpyError(f"lacks the parameter {list(params.params)[count]}, which its layers now ask for")
    return model


def as_model(model: PathLike | Model, device: str = "auto", set: Mapping[str, Any] | None = None) -> Model:
    """For the functions that take either."""
    if not isinstance(model, Model):
        return load(model, device=device, set=set)
    if set:
        raise NervpyError("a Model cannot be changed; pass set= to nervpy.load, or give the model's path here")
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
        raise NervpyError(
            f"{option('set')} cannot change a trained model's layers, features or sample rate; train again instead"
        )
