"""`nervpy eval`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.advice import option
from nervpy.data import readers
from nervpy.data.clips import find_files
from nervpy.data.dataset import Dataset
from nervpy.data.fingerprints import Fingerprints, digests_of, samples_digest
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.outputs import Outputs
from nervpy.parallel import threads
from nervpy.runtime.model import Model, as_model
from nervpy.scoring.corpus import Data, list_corpus
from nervpy.scoring.mistake_list import as_csv
from nervpy.scoring.scores import open_split, report, report_with_mistakes
from nervpy.tasks.reading.mistakes import Mistake


def eval(
    model: PathLike | Model,
    *,
    set: Mapping[str, Any] | None = None,
    data: Data | None = None,
    split: str = "test",
    errors: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: bool = False,
) -> dict[str, Any]:
    """Score a split of the recipe's corpus or, with `data`, all of another corpus.

    If the model was trained on some of the utterances, `trained_on` counts them and `unseen` has the scores of the
    rest. For another corpus, `trained_on` is None if the checkpoint does not say what it was trained on.
    `errors` names a CSV file that gets a row for each mistake, the worst first.
    """
    model = as_model(model, device=device, set=set)
    if data is not None and split != "test":
        advice = f"to score one split of it, use {model.recipe.path_advice()}"
        raise NervpyError(f"{option('data')} scores all of a corpus; {advice}")
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    if errors and Path(errors).suffix.lower() != ".csv":
        raise NervpyError(f"{errors}: give the list of errors a name that ends in .csv")
    sources = [*model.files, *model.recipe.paths(), *([path] if path else [])]
    outputs = Outputs([errors] if errors else [], inputs=sources, overwrite=overwrite)
    with outputs, terminal.showing_progress(progress), threads.own_the_cores(model.recipe.run.threads):

        def listed(mistakes: Iterable[Mistake] | None) -> dict[str, Any]:
            if not errors:
                return {}
            if mistakes is None:
                raise NervpyError(f"the task {model.task.name} does not list its mistakes")
            content, rows = as_csv(mistakes)
            outputs.write(errors, content)
            return {"errors_file": str(errors), "mistakes": rows}

        if path and not readers.detect(path, loose_files=False) and (scores := model.task.score_files(path)):
            written = listed(scores.pop("mistakes", None))
            return scores | written | _files_trained_on(model, path)
        splits = list_corpus(model.recipe, model.inputs, data, all_as_test=data is not None)
        dataset = open_split(model, splits, split)
        scores, mistakes = report_with_mistakes(model, dataset)
        scores |= listed(mistakes)
        if model.trained_on is None:
            is_moved = any(model.recipe.document.is_overridden(key) for key in model.recipe.stated_paths())
            return scores | ({"trained_on": None} if data is not None or is_moved else {})
        return scores | _trained_part(model, model.trained_on, dataset)


def _trained_part(model: Model, trained_on: Fingerprints, data: Dataset) -> dict[str, Any]:
    """Leaves `data` with the utterances that were not trained on."""
    digests = digests_of(data)
    if not (trained := trained_on.matches(digests)):
        return {}
    if len(trained) == sum(map(bool, digests)):  # any others are generated silence
        return {"trained_on": len(trained)}
    data.drop(dict.fromkeys(trained, "was trained on"))
    unseen = report(model, data)
    del unseen["skipped_utterances"]
    return {"trained_on": len(trained), "unseen": unseen}


def _files_trained_on(model: Model, path: Path) -> dict[str, int | None]:
    """For a task's own form of test data, which is audio files."""
    if model.trained_on is None:
        return {"trained_on": None}
    files = [path / name for name in find_files(path)] if path.is_dir() else [path]
    count = sum(samples_digest(model.frontend.form, file) in model.trained_on.digests for file in files)
    return {"trained_on": count} if count else {}
