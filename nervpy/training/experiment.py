"""From a recipe to a model with fresh parameters and its data, failing as early as possible."""

import difflib
from collections import Counter

from nervpy.core import DAGLayer, ParamRepo
from nervpy.cumat import Device
from nervpy.data import batching
from nervpy.data.dataset import Dataset, corpus_sample_rate
from nervpy.data.inputs.audio import AudioInput, MagnitudeInput
from nervpy.data.inputs.symbols import SymbolInput
from nervpy.errors import NervpyError, abridge, located, unknown
from nervpy.recipe.recipe import Recipe
from nervpy.runtime.corpus import Data, list_corpus, require_utterances
from nervpy.runtime.model import Model
from nervpy.runtime.scoring import find_unusable
from nervpy.runtime.targets import Targets
from nervpy.training.warm_start import freeze, start_from

UNKNOWN_SIZE = 100  # stands in for what only the data can tell, while the wiring is checked


class Experiment:
    """Making one lists the corpus and builds the graphs. `open_data` then reads the audio."""

    def __init__(self, recipe: Recipe, device: Device, data: Data | None = None) -> None:
        self.recipe, inputs = recipe, recipe.make_inputs()
        guesses = {
            name: {k: size or UNKNOWN_SIZE for k, size in each.attributes().items()} for name, each in inputs.items()
        }
        used = {name for graph in recipe.graphs(guesses).values() for name in graph.inputs}
        self.inputs = {name: each for name, each in inputs.items() if name in used}
        self._check_augmentation()
        self.splits = list_corpus(recipe, self.inputs, data)
        require_utterances(recipe, self.splits, *self.splits, "train", "valid")
        for each in self.inputs.values():
            each.survey(self.splits)
        if any(isinstance(each, MagnitudeInput) for each in self.inputs.values()):
            self._set_sample_rate()  # their widths depend on it
        graphs = recipe.graphs(guesses | {name: each.attributes() for name, each in self.inputs.items()})
        self.model = Model(recipe, self.inputs, graphs, ParamRepo(), recipe.run.gconf(device))
        self._check_graphs()
        start = recipe.run.start_from
        loaded, self._restored = start_from(self.model, start) if start else (None, set())
        with located(recipe.document.place(("gconf", "freeze"))):
            freeze(self.model, recipe.run.freeze, loaded)

    def open_data(self) -> dict[str, Dataset]:
        """Every split, read and checked. Look at their `problems` before going on."""
        self._set_sample_rate()
        datasets = {}
        for split, utterances in self.splits.items():
            augment = self.recipe.augment if split == "train" else None
            datasets[split] = Dataset(split, utterances, self.inputs, self.recipe.data, augment)
            find_unusable(self.model, datasets[split])
        return datasets

    def fit_inputs(self, train: Dataset) -> None:
        groups = batching.scoring_groups(train.frames)
        for name, each in self.inputs.items():
            if name not in self._restored:
                each.fit(train.unfinished(group, [name])[name] for group in groups)

    def _set_sample_rate(self) -> None:
        audio = {name: each for name, each in self.inputs.items() if isinstance(each, AudioInput)}
        known = next((each.sample_rate for each in audio.values() if each.sample_rate), self.recipe.data.sample_rate)
        for name, each in audio.items():
            known = known or corpus_sample_rate(self.splits["train"])
            with located(self.recipe.document.place(("inputs", name))):
                each.set_sample_rate(known)

    def _check_augmentation(self) -> None:
        augment, inputs = self.recipe.augment, self.inputs.values()
        audio = [each for each in inputs if isinstance(each, AudioInput)]
        on_mel = augment.tempo or augment.warp or augment.equalize or augment.frequency_masks or augment.time_masks
        with located(self.recipe.document.place(("augment",))):
            if augment != type(augment)() and not audio:
                raise NervpyError("applies to audio, and the model has no audio input")
            if on_mel and any(isinstance(each, MagnitudeInput) or each.source == "clean" for each in audio):
                raise NervpyError("tempo, warp, equalize and masks need fbank or mfcc features, and no clean input")

    def _check_graphs(self) -> None:
        model, run = self.model, self.recipe.run
        train = model.network("train").dag
        with self.recipe.in_graph("train"):
            model.target = Targets(train, model.graphs["train"].inputs).first_target()
            if not run.start_from:
                self._check_ties(train)
            self._check_classes(train, model.graphs["train"].inputs)
            for layer in (layer for layer in train.leaves() if layer.has_memory):
                if run.buffer_size:
                    advice = "unset gconf.buffer_size, or splice with the input's option splice ="
                    raise NervpyError(f"layer {layer.id} needs neighbouring frames, and they are shuffled; {advice}")
                if run.chunk_steps and (not layer.carries_state or layer.stride != 1):
                    raise NervpyError(f"layer {layer.id} needs whole utterances, so unset gconf.chunk_steps")
        decode = model.network("decode").dag
        with self.recipe.in_graph("decode"):
            if untrained := [p.id for p in decode.get_params() if p.id not in train.get_params() and not p.frozen]:
                advice = "a call makes new parameters, so give the chain a name in [layers] and use that in both graphs"
                raise NervpyError(f"training would never reach {abridge(untrained)}: {advice}")
            if len(decode.dim_out) != 1:
                raise NervpyError(f"must have one output, not {len(decode.dim_out)}; join them with concat()")
            _ = model.task  # it checks what it needs of the graph

    def _check_ties(self, dag: DAGLayer) -> None:
        """A mistyped id in `params=` would just make a new parameter."""
        chosen = Counter(
            id for spec in self.model.graphs["train"].layers.values() for id in spec.get("params", {}).values()
        )
        usual = {param.id for k in dag.leaves() for param in k.get_params() if param.id.startswith(f"{k.id}_")}
        for id in (id for id, uses in chosen.items() if uses == 1 and id not in usual):
            if difflib.get_close_matches(id, usual, cutoff=0.9):
                raise unknown("parameter", id, usual)

    def _check_classes(self, dag: DAGLayer, names: list[str]) -> None:
        for node in dag.nodes:
            for port, count in node.layer.class_counts().items():
                source = node.sources[port]
                each = None if dag.node(source) else self.inputs[names[source.number - 1]]
                if isinstance(each, SymbolInput) and count != len(each.classes):
                    has = f"{each.name} has {len(each.classes)}; write {each.name}.classes for the size"
                    raise NervpyError(f"layer {node.layer.id} has {count} classes, but {has}")
