"""Predictions for many files, or for a corpus."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.cumat import Matrix, threads
from nervpy.cumat.device import without_kernels
from nervpy.data import batching, readers
from nervpy.data.audio import SUFFIXES
from nervpy.data.clips import find_files
from nervpy.data.dataset import Dataset
from nervpy.data.speech_files import ark
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.runtime import writers
from nervpy.runtime.corpus import list_corpus, settle_problems
from nervpy.runtime.frontend import Item
from nervpy.runtime.model import Model, load
from nervpy.runtime.scoring import decoded
from nervpy.runtime.tasks import Enhancement
from nervpy.runtime.writers import Named

BYTES_AT_ONCE, FILES_AT_ONCE = 64 << 20, 1024
PLAIN_FRAMES = 1000


class Outcome(NamedTuple):
    output: Matrix
    samples: Matrix | None


def predict(
    model: PathLike | Model,
    *files: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    overwrite: bool = False,
    scores: str = "posteriors",
) -> list[dict[str, Any]]:
    """A result for each file, as `Model.predict` gives. A folder stands for its files, and a corpus for its utterances.

    `out` takes enhanced audio or output frames: one file, a folder, or an `.ark` or `.npz` for all. A `.txt` takes
    the transcripts or labels. Where frames are classes, `scores` may be "log-posteriors" or "log-likelihoods".
    """
    paths = [path for each in files for path in ([each] if isinstance(each, str | os.PathLike) else each)]
    loaded = model if isinstance(model, Model) else load(model)
    results = list(predictions(loaded, paths, out, overwrite=overwrite, scores=scores))
    for result in results:
        if "error" in result:
            raise NervpyError(result["error"])
    return results


def predictions(
    model: Model,
    files: Sequence[PathLike],
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    scores: str = "posteriors",
    only_job: bool = False,
) -> Iterator[dict[str, Any]]:
    """In order. A file that cannot be read gives an `error`, and the rest go on, unless all go into one file.

    If this is the process's `only_job` and a small one, no kernel is loaded for it.
    """
    as_scores = model.task.scorer(scores)
    if scores != "posteriors" and out is None:
        raise NervpyError(f"{scores} are written to a file; name one with -o")
    if any(readers.detect(Path(file), loose_files=False) for file in files):
        data = _open_corpus(model, files)
        names = [utterance.key for utterance in data.utterances]
        inputs = [Named(key, None) for key in names]
        outcomes = _of_corpus(model, data)
        sources = _files_of(Path(files[0]), data)
    else:
        names = _expand(files, SUFFIXES if model.frontend.audio else model.frontend.array_suffixes)
        inputs = _keyed(names)
        outcomes = _of_files(model, names, only_job)
        sources = set(map(Path, names))
    with ExitStack() as stack:
        write = None
        form = None if out is None else writers.collected_form(out)
        if out is not None and form:
            write = stack.enter_context(writers.collecting(out, inputs, overwrite, sources))
        elif out is not None:
            suffix = ".wav" if isinstance(model.task, Enhancement) else ".npy"
            write = writers.one_file_each(out, inputs, suffix, overwrite)
        for number, (name, outcome) in enumerate(zip(names, outcomes)):
            if isinstance(outcome, NervpyError):
                if form:
                    raise outcome
                yield {"file": name, "error": str(outcome)}
                continue
            result = {"file": name} | model.task.interpret(*outcome)
            if write:
                result["output"] = write(number, result, as_scores(outcome.output))
                result = {key: value for key, value in result.items() if key not in ("frames", "audio", "labels")}
            yield result


def _open_corpus(model: Model, files: Sequence[PathLike]) -> Dataset:
    if len(files) > 1:
        raise NervpyError("a corpus goes alone; predict each with a command of its own")
    inputs = model.frontend.inputs
    settings = replace(model.recipe.data, mix=None)
    with threads.own_the_cores(None):
        data = Dataset("test", list_corpus(model.recipe, inputs, files[0], all_as_test=True)["test"], inputs, settings)
    settle_problems(data)
    return data


def _files_of(corpus: Path, data: Dataset) -> set[Path]:
    stored = (each for utterance in data.utterances for each in utterance.stored.values())
    return {corpus, corpus / "text", *(each.archive.path for each in stored if isinstance(each, ark.Entry))}


def _of_corpus(model: Model, data: Dataset) -> Iterator[Outcome | NervpyError]:
    dag = model.network("decode").dag
    is_enhancer = isinstance(model.task, Enhancement)
    for part in _parts((data.frames * 4 * max(*dag.dim_in, *dag.dim_out)).tolist()):
        groups = [[part.start + k for k in group] for group in batching.scoring_groups(data.frames[part])]
        with threads.own_the_cores(None):
            outputs = dict(decoded(model, data, groups))
        for k in sorted(outputs):
            yield Outcome(outputs[k], data.sounds.signals(data.utterances[k])[0] if is_enhancer else None)


def _of_files(model: Model, paths: Sequence[str], only_job: bool) -> Iterator[Outcome | NervpyError]:
    for part in _parts([Path(path).stat().st_size if Path(path).is_file() else 0 for path in paths]):
        items = [_read(model, path) for path in paths[part]]
        frames = sum(item.size for item in items if isinstance(item, Item))
        is_small = only_job and len(items) == len(paths) and frames < PLAIN_FRAMES
        with without_kernels() if is_small else threads.own_the_cores(None):
            outputs = _run(model, items)
        yield from (
            Outcome(outputs[k], item.samples) if isinstance(item, Item) else item for k, item in enumerate(items)
        )


def _read(model: Model, path: str) -> Item | NervpyError:
    try:
        return model.frontend.read(path)
    except NervpyError as error:
        return error


def _run(model: Model, items: Sequence[Item | NervpyError]) -> dict[int, Matrix]:
    good = [(k, item) for k, item in enumerate(items) if isinstance(item, Item)]
    outputs: dict[int, Matrix] = {}
    for group in batching.scoring_groups(np.array([item.size for _, item in good])) if good else ():
        numbers, batch = zip(*(good[k] for k in group))
        outputs.update(zip(numbers, model.outputs(batch)))
    return outputs


def _expand(files: Sequence[PathLike], suffixes: Sequence[str]) -> list[str]:
    paths = []
    for file in files:
        if Path(file).is_dir():
            paths += [str(Path(file, name)) for name in find_files(Path(file), suffixes)]
        else:
            paths.append(os.fspath(file))
    return paths


def _keyed(paths: Sequence[str]) -> list[Named]:
    """A file's key is its path below the folder that all share, without the suffix."""
    files = [Path(os.path.normpath(Path(path).absolute())) for path in paths]
    common = os.path.commonpath([file.parent for file in files]) if files else ""
    return [Named(file.relative_to(common).with_suffix("").as_posix(), file) for file in files]


def _parts(sizes: Sequence[int]) -> Iterator[slice]:
    first = total = 0
    for k, size in enumerate(sizes, 1):
        total += size
        if k == len(sizes) or total > BYTES_AT_ONCE or k - first == FILES_AT_ONCE:
            yield slice(first, k)
            first, total = k, 0
