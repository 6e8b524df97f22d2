"""Predictions for many files at once, and writing them out."""

import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix, threads
from nervpy.cumat.device import without_kernels
from nervpy.data.audio import SUFFIXES, write_wav
from nervpy.data.batching import scoring_groups
from nervpy.data.clips import find_files
from nervpy.errors import NervpyError
from nervpy.files import PathLike, accessing, write_atomically
from nervpy.runtime.frontend import Item
from nervpy.runtime.model import Model, load
from nervpy.runtime.tasks import Enhancement

BYTES_AT_ONCE, FILES_AT_ONCE = 64 << 20, 1024
PLAIN_FRAMES = 1000


def predict(
    model: PathLike | Model, *files: PathLike | Sequence[PathLike], out: PathLike | None = None, overwrite: bool = False
) -> list[dict[str, Any]]:
    """A result for each file, as `Model.predict` gives; a folder stands for the files in it.

    With `out`, enhanced audio or the output frames are written to that file or, for several, into that folder.
    Files that the folder already has are replaced only with `overwrite`.
    """
    paths = [path for each in files for path in ([each] if isinstance(each, str | os.PathLike) else each)]
    results = list(predictions(model if isinstance(model, Model) else load(model), paths, out, overwrite=overwrite))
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
    only_job: bool = False,
) -> Iterator[dict[str, Any]]:
    """In order. A file that cannot be read gives an `error`, and the rest go on.

    If this is the process's `only_job` and a small one, no kernel is loaded for it.
    """
    paths = _expand(files, SUFFIXES if model.frontend.audio else (".npy", ".npz"))
    targets = _targets(paths, out, ".wav" if isinstance(model.task, Enhancement) else ".npy", overwrite)
    for part in _parts(paths):
        items = [_read(model, path) for path in paths[part]]
        frames = sum(item.size for item in items if isinstance(item, Item))
        is_small = only_job and len(items) == len(paths) and frames < PLAIN_FRAMES
        with without_kernels() if is_small else threads.own_the_cores(None):
            outputs = _run(model, items)
        for k, (path, target, item) in enumerate(zip(paths[part], targets[part], items)):
            if isinstance(item, NervpyError):
                yield {"file": path, "error": str(item)}
                continue
            result = {"file": path} | model.task.interpret(outputs[k], item.samples)
            yield _written(result, outputs[k], target) if target else result


def _read(model: Model, path: str) -> Item | NervpyError:
    try:
        return model.frontend.read(path)
    except NervpyError as error:
        return error


def _run(model: Model, items: Sequence[Item | NervpyError]) -> dict[int, Matrix]:
    good = [(k, item) for k, item in enumerate(items) if isinstance(item, Item)]
    outputs: dict[int, Matrix] = {}
    for group in scoring_groups(np.array([item.size for _, item in good])) if good else ():
        numbers, batch = zip(*(good[k] for k in group))
        outputs.update(zip(numbers, model.outputs(batch)))
    return outputs


def _expand(files: Sequence[PathLike], suffixes: Sequence[str]) -> list[str]:
    paths = []
    for file in files:
        paths += (
            [str(Path(file, name)) for name in find_files(Path(file), suffixes)]
            if Path(file).is_dir()
            else [os.fspath(file)]
        )
    return paths


def _parts(paths: Sequence[str]) -> Iterator[slice]:
    first = size = 0
    for k, path in enumerate(paths, 1):
        size += Path(path).stat().st_size if Path(path).is_file() else 0
        if k == len(paths) or size > BYTES_AT_ONCE or k - first == FILES_AT_ONCE:
            yield slice(first, k)
            first, size = k, 0


def _targets(paths: Sequence[str], out: PathLike | None, suffix: str, overwrite: bool) -> Sequence[Path | None]:
    """Where each result goes. Files in a folder keep their places relative to each other."""
    if out is None:
        return [None] * len(paths)
    sources = [Path(os.path.normpath(Path(path).absolute())) for path in paths]
    if len(paths) == 1 and Path(out).suffix and not Path(out).is_dir():
        if Path(out).suffix.lower() != suffix:
            raise NervpyError(f"{out}: this model's output is written as {suffix}")
        targets, overwrite = [Path(out)], True
    elif Path(out).suffix.lower() == suffix:
        raise NervpyError(f"{out}: several files need a folder to write into")
    else:
        common = os.path.commonpath([source.parent for source in sources])
        targets = [Path(out, source.relative_to(common)).with_suffix(suffix) for source in sources]
    inputs, claimed = {source.resolve() for source in sources}, dict[Path, Path]()
    for source, target in zip(sources, targets):
        if target.resolve() in inputs or claimed.setdefault(target, source) != source:
            raise NervpyError(f"{target}: would overwrite an input file or another result; choose another place")
        if target.exists() and not overwrite:
            raise NervpyError(f"{target}: exists already; choose another folder, or pass --overwrite")
    return targets


def _written(result: dict[str, Any], output: Matrix, target: Path) -> dict[str, Any]:
    with accessing(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
    if "audio" in result:
        write_wav(target, result["audio"], result["sample_rate"])
    else:
        content = io.BytesIO()
        np.save(content, output)
        write_atomically(target, content.getvalue())
    return {name: value for name, value in result.items() if not isinstance(value, np.ndarray)} | {
        "output": str(target)
    }
