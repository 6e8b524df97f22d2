"""From a recipe to a model with fresh parameters and its data, failing as early as possible."""

import difflib
import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nervpy import terminal
from nervpy.core import DAGLayer, ParamRepo, tensor_file
from nervpy.cumat import Device
from nervpy.data import batching
from nervpy.data.dataset import Dataset
from nervpy.data.fingerprints import digests_of, fingerprints_of
from nervpy.data.inputs.audio import AudioInput, MagnitudeInput
from nervpy.data.inputs.base import FrameInput
from nervpy.data.inputs.symbols import SymbolInput
from nervpy.data.long_scenes.dataset import open_dataset
from nervpy.data.long_scenes.sources import is_further
from nervpy.data.sounds import corpus_sample_rate
from nervpy.errors import NervpyError, abridge, located, unknown
from nervpy.files import PathLike
from nervpy.parallel import ranks
from nervpy.recipe import stored
from nervpy.recipe.recipe import Recipe
from nervpy.recipe.schema import RunSettings
from nervpy.runtime.model import Model, trained_on
from nervpy.scoring.corpus import Data, list_corpus, require_utterances
from nervpy.scoring.scores import drop_unusable
from nervpy.scoring.targets import Targets
from nervpy.training.examples import further_examples
from nervpy.training.warm_start import freeze, start_from

FITTED_FRAMES = 5_000_000  # statistics come from about so many, from all over the training set
UNKNOWN_SIZE = 100  # stands in for what only the data can tell, while the wiring is checked


class Experiment:
    """Making one lists the corpus and builds the graphs. `open_data` then reads the audio."""

    def __init__(
        self,
        recipe: Recipe,
        device: Device,
        data: Data | None = None,
        has_weights: bool = False,
        has_corpus: bool = True,
    ) -> None:
        """With `has_weights`, `start_from` is passed over. Without a corpus, the recipe must state all sizes."""
        self.recipe = recipe
        inputs = recipe.make_inputs()
        guesses = {
            name: {k: size or UNKNOWN_SIZE for k, size in each.attributes().items()} for name, each in inputs.items()
        }
        used = {name for graph in recipe.graphs(guesses).values() for name in graph.inputs}
        self.inputs = {name: each for name, each in inputs.items() if name in used}
        self._check_augmentation()
        if has_corpus:
            self._survey(data)
        else:
            self._declare()
        graphs = recipe.graphs(guesses | {name: each.attributes() for name, each in self.inputs.items()})
        self.model = Model(recipe, self.inputs, graphs, ParamRepo(), recipe.run.gconf(device))
        self._check_graphs()
        start = None if has_weights else recipe.run.start_from
        loaded, self._restored = start_from(self.model, start) if start else (None, set())
        with located(recipe.document.place(("gconf", "freeze"))):
            freeze(self.model, recipe.run.freeze, loaded)

    def _survey(self, data: Data | None) -> None:
        self.splits = list_corpus(self.recipe, self.inputs, data)
        require_utterances(self.recipe, self.splits, *self.splits, "train", "valid")
        # Those of data.path, whose rate the model takes: noises and examples may be many, at any rate.
        self._own = [each for each in self.splits["train"] if not (each.problem or is_further(each))]
        self.splits["train"] += further_examples(self.recipe, self.inputs, self.splits)
        self._usable = [utterance for utterance in self.splits["train"] if not utterance.problem]
        if not self._usable:
            raise NervpyError(
                f"no training utterance is usable; {self.splits['train'][0].key}: {self.splits['train'][0].problem}"
            )
        for name, each in self.inputs.items():
            if getattr(each.settings, "normalize", None) == "speaker" and "speaker" not in self._usable[0].fields:
                raise NervpyError(
                    f'inputs.{name}: normalize = "speaker" needs speakers, from utt2spk, a column or data.name'
                )
            each.survey({"train": self._usable})
        if any(isinstance(each, MagnitudeInput) for each in self.inputs.values()):
            self.set_sample_rate()  # their widths depend on it

    def _declare(self) -> None:
        for name, each in self.inputs.items():
            with located(f"{self.recipe.document.place(('inputs', name))}: with no corpus at data.path"):
                if isinstance(each, AudioInput) and not self.recipe.data.sample_rate:
                    raise NervpyError("data.sample_rate must be set")
                each.declare()
        self.set_sample_rate()

    def keep_sample_rate(self, checkpoint: Path) -> None:
        """A run that began from another model has that one's rate, which need not be the corpus's."""
        for name, state in tensor_file.read(checkpoint)[1].get("model", {}).get("inputs", {}).items():
            if isinstance(each := self.inputs.get(name), AudioInput) and not self.recipe.data.sample_rate:
                each.set_sample_rate(state["sample_rate"])

    def record_training(self, datasets: Mapping[str, Dataset], resumed: Path | None = None) -> None:
        """Add the training set to what the model has learnt from, which a resumed run has in its checkpoint."""
        if resumed:
            self.model.trained_on = trained_on(tensor_file.read(resumed)[1])
        elif earlier := self.model.trained_on:
            for split, data in datasets.items():
                if split != "train" and (count := len(earlier.matches(digests_of(data)))):
                    terminal.say(f"gconf.start_from was trained on {count:,} of the {len(data):,} in the {split} set")
        self.model.trained_on = fingerprints_of(datasets["train"], self.model.trained_on)

    def open_data(self) -> dict[str, Dataset]:
        """Every split, read and checked. Look at their `problems` before going on."""
        return {split: self.open_split(split) for split in self.splits}

    def open_split(self, split: str) -> Dataset:
        self.set_sample_rate()
        augment = self.recipe.augment if split == "train" else None
        data = open_dataset(split, self.splits[split], self.inputs, self.recipe.data, augment)
        drop_unusable(self.model, data)
        return data

    def fit_inputs(self, train: Dataset) -> None:
        """The first rank does it, so that all have the same statistics."""
        train = train.as_scored()
        chosen = np.arange(0, len(train), -(-int(train.frames.sum()) // FITTED_FRAMES))
        groups = [chosen[group].tolist() for group in batching.scoring_groups(train.frames[chosen])]
        for name, each in self.inputs.items():
            if name not in self._restored and not ranks.rank():
                each.fit(train.unfinished(group, [name])[name] for group in groups)
            each.restore(ranks.from_first(each.state))

    def set_sample_rate(self) -> None:
        audio = {name: each for name, each in self.inputs.items() if isinstance(each, AudioInput)}
        known = next((each.sample_rate for each in audio.values() if each.sample_rate), self.recipe.data.sample_rate)
        for name, each in audio.items():
            known = known or corpus_sample_rate(self._own or self._usable)
            with located(self.recipe.document.place(("inputs", name))):
                each.set_sample_rate(known)

    def _check_augmentation(self) -> None:
        augment = self.recipe.augment
        inputs = self.inputs.values()
        audio = [each for each in inputs if isinstance(each, AudioInput)]
        with located(self.recipe.document.place(("augment",))):
            if augment != type(augment)() and not audio:
                raise NervpyError("applies to audio, and the model has no audio input")
            if self.recipe.data.long_scenes and (augment.changes_waveform or augment.tempo):
                raise NervpyError(
                    "long scenes have speeds, rooms and noise of their own; set those in data.long_scenes"
                )
            if augment.pace and sum(isinstance(each, FrameInput) and not each.follows_frames for each in inputs) > 1:
                raise NervpyError("pace needs a model with one input of features")
            if augment.shift_ms and any(each.follows_frames for each in inputs):
                raise NervpyError("shift_ms would move the audio away from its frame labels")
            if augment.needs_log_mel and any(
                isinstance(each, MagnitudeInput) or each.source == "clean" for each in audio
            ):
                raise NervpyError("tempo, pace, warp, bend, equalize and masks need fbank or mfcc, and no clean input")

    def _check_graphs(self) -> None:
        model = self.model
        train = model.network("train").dag
        with self.recipe.in_graph("train"):
            model.target = Targets(train, model.graphs["train"].inputs).first_target()
            if not self.recipe.run.start_from:
                self._check_ties(train)
            self._check_classes(train, model.graphs["train"].inputs)
            _check_batching(train, self.recipe.run)
            if self.recipe.run.carry_state and not self.recipe.data.long_scenes:
                raise NervpyError("gconf.carry_state needs data.long_scenes; to cut utterances, set gconf.chunk_steps")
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
            for port, count in node.layer.traits.class_counts.items():
                source = node.sources[port]
                each = None if dag.node(source) else self.inputs[names[source.number - 1]]
                if isinstance(each, SymbolInput) and count != len(each.classes):
                    has = f"{each.name} has {len(each.classes)}; write {each.name}.classes for the size"
                    raise NervpyError(f"layer {node.layer.id} has {count} classes, but {has}")


def recipe_to_resume(recipe: PathLike, overrides: Mapping[str, Any], checkpoint: Path) -> Recipe:
    """Bundled recipes and the rules for data change between versions, and a run keeps those that it began with."""
    if not (saved := tensor_file.read(checkpoint)[1].get("model")):
        return Recipe.load(recipe, overrides)
    loaded = Recipe.load(recipe, overrides, stored.restore(saved, checkpoint).document.table)
    loaded.use_data_version(stored.data_version(saved))
    return loaded


def _check_batching(dag: DAGLayer, run: RunSettings) -> None:
    """Shuffled frames and chunks suit only some layers."""
    for node in (node for node in dag.nodes if node.layer.has_memory):
        layer = node.layer
        if run.buffer_size and not run.chunk_steps:
            advice = "unset gconf.buffer_size, or splice with the input's option splice ="
            raise NervpyError(f"layer {layer.id} needs neighbouring frames, and they are shuffled; {advice}")
        is_pooling = math.isinf(layer.stride) or node.criterion
        can_go_on = layer.carries_state and layer.stride == 1
        if (run.chunk_steps and is_pooling) or (run.carries_state and not can_go_on):
            other_way = "" if is_pooling else ", or give the chunks a gconf.chunk_context"
            raise NervpyError(f"layer {layer.id} needs whole utterances, so unset gconf.chunk_steps{other_way}")
    if run.chunk_context and any(k % dag.stride for k in (run.chunk_steps or 0, run.chunk_context[0])):
        raise NervpyError(f"subsamples by {dag.stride}, so chunk_steps and the left context must be multiples of that")
