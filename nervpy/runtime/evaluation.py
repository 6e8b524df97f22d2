"""`nervpy eval`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.cumat import threads
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.runtime.corpus import Data, list_corpus
from nervpy.runtime.model import Model, load
from nervpy.runtime.scoring import open_split, score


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
