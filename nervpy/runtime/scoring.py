"""Scores a model on a data set."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.cumat import Matrix, ranks, threads
from nervpy.data import batching
from nervpy.data.dataset import Dataset
from nervpy.data.readers import Splits
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.runtime.corpus import Data, list_corpus, require_utterances, settle_problems
from nervpy.runtime.model import Model, load
from nervpy.runtime.targets import Targets


def eval(
    model: PathLike | Model,
    *,
    set: Mapping[str, Any] | None = None,
    data: Data | None = None,
    split: str = "test",
    device: str = "auto",
    progress: bool = False,
) -> dict[str, Any]:
    """Score a split of the recipe's corpus or, with `data`, all of another corpus."""
    if isinstance(model, Model) and set:
        raise NervpyError("pass `set` to nervpy.load, or give eval the model's path")
    if data is not None and split != "test":
        raise NervpyError("--data scores all of a corpus; to score one split of it, use --set root=PATH")
    model = model if isinstance(model, Model) else load(model, device=device, set=set)
    with terminal.showing_progress(progress), threads.own_the_cores(model.recipe.run.threads):
        if isinstance(data, str | os.PathLike) and (scores := model.task.score_files(Path(data))):
            return scores
        splits = list_corpus(model.recipe, model.inputs, data, all_as_test=data is not None)
        return score(model, open_split(model, splits, split), in_detail=True)


def open_split(model: Model, splits: Splits, name: str) -> Dataset:
    """Read and checked, with no augmentation."""
    require_utterances(model.recipe, splits, name)
    dataset = Dataset(name, splits[name], model.inputs, model.recipe.data)
    drop_unusable(model, dataset)
    settle_problems(dataset)
    return dataset


def drop_unusable(model: Model, data: Dataset) -> None:
    """Move to the data set's problems the utterances that a criterion could not score."""
    with model.recipe.in_graph("train"):
        targets = Targets(model.network("train").dag, model.graphs["train"].inputs)
        found = targets.survey(data.lengths, lambda name: data.items(name, range(len(data))))
    data.drop({index: reason for _, unusable in found for index, reason in unusable.items()})


def score(model: Model, data: Dataset, in_detail: bool = False) -> dict[str, Any]:
    network = model.network("train")
    network.reset_statistics()
    for batch in batching.scoring_batches(data, model.recipe.run):
        network.on_shards(batch, lambda _: None)
    scores = network.scores() | model.task.score(data, _own_share_decoded(model, data), in_detail)
    return scores | ({"utterances": len(data), "skipped_utterances": len(data.problems)} if in_detail else {})


def decoded(model: Model, data: Dataset, groups: Sequence[Sequence[int]]) -> Iterator[tuple[int, Matrix]]:
    """Each utterance's index, and the decode graph's frames for it."""
    for group, batch in zip(groups, batching.load(data, groups)):
        yield from zip(group, model.network("decode").run(batch))


def _own_share_decoded(model: Model, data: Dataset) -> Iterator[tuple[int, Matrix]]:
    yield from decoded(model, data, ranks.dealt(batching.scoring_groups(data.frames, model.recipe.run.batch_frames)))
