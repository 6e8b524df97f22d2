"""Scores a model on a data set."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nervpy.cumat import Matrix
from nervpy.data import batching
from nervpy.data.dataset import Dataset
from nervpy.data.long_scenes.dataset import open_dataset
from nervpy.data.readers import Splits
from nervpy.data.sequences import Batch
from nervpy.parallel import ranks
from nervpy.runtime.model import Model
from nervpy.scoring.corpus import require_utterances, settle_problems
from nervpy.scoring.targets import Targets
from nervpy.tasks.reading.mistakes import Mistake


def open_split(model: Model, splits: Splits, name: str) -> Dataset:
    """Read and checked, with no augmentation."""
    require_utterances(model.recipe, splits, name)
    dataset = open_dataset(name, splits[name], model.inputs, model.recipe.data)
    drop_unusable(model, dataset)
    settle_problems(dataset)
    return dataset


def drop_unusable(model: Model, data: Dataset) -> None:
    """Move to the data set's problems the utterances that a criterion could not score."""
    if data.settings.long_scenes:  # no utterance is scored as it is
        return
    with model.recipe.in_graph("train"):
        targets = Targets(model.network("train").dag, model.graphs["train"].inputs)
        found = targets.survey(data.lengths, lambda name: data.items(name, range(len(data))))
    data.drop({index: reason for _, unusable in found for index, reason in unusable.items()})


def report(model: Model, data: Dataset) -> dict[str, Any]:
    """The scores in detail, on the utterances as they are and, if the recipe has them, `in_scenes`."""
    return report_with_mistakes(model, data)[0]


def report_with_mistakes(model: Model, data: Dataset) -> tuple[dict[str, Any], Iterable[Mistake] | None]:
    scores = score(model, data.as_scored(), in_detail=True)
    scores |= {"utterances": len(data), "skipped_utterances": len(data.problems)}
    if data.sounds.scenes:
        scores["in_scenes"] = score(model, data.in_scenes(), in_detail=True)
    scores.get("in_scenes", {}).pop("mistakes", None)
    return scores, scores.pop("mistakes", None)


def score(
    model: Model, data: Dataset, in_detail: bool = False, batches: Iterable[Batch] | None = None
) -> dict[str, Any]:
    network = model.network("train")
    network.reset_statistics()
    for batch in batches or batching.scoring_batches(data, model.recipe.run):
        network.on_shards(batch, lambda _: None)
    return network.scores() | model.task.score(data, _own_share_decoded(model, data), in_detail)


def decoded(model: Model, data: Dataset, groups: Sequence[Sequence[int]]) -> Iterator[tuple[int, Matrix]]:
    """Each utterance's index, and the decode graph's frames for it."""
    for group, batch in zip(groups, batching.load(data, groups)):
        yield from zip(group, model.network("decode").run(batch))


def _own_share_decoded(model: Model, data: Dataset) -> Iterator[tuple[int, Matrix]]:
    yield from decoded(model, data, ranks.dealt(batching.scoring_groups(data.frames, model.recipe.run.batch_frames)))
