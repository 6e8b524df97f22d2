"""Predictions for many files, or for a corpus."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.advice import option
from nervpy.cumat import Matrix
from nervpy.data import batching, readers
from nervpy.data.audio import SUFFIXES
from nervpy.data.clips import find_files
from nervpy.data.dataset import Dataset
from nervpy.data.frontend import Item
from nervpy.data.inputs import make_input
from nervpy.data.recordings import AudioFile, PipedAudio
from nervpy.data.speech_files import ark, htk
from nervpy.data.utterance import SPLITS, Utterance
from nervpy.errors import NervpyError, unknown
from nervpy.files import PathLike
from nervpy.kernels.choice import without_kernels
from nervpy.parallel import threads
from nervpy.predicting import writers
from nervpy.predicting.captions import CAPTIONS
from nervpy.predicting.writers import Named
from nervpy.runtime.hearing import Clip, Listener, Outcome
from nervpy.runtime.model import Model, as_model
from nervpy.scoring.corpus import list_corpus, require_utterances, settle_problems
from nervpy.scoring.scores import decoded

BYTES_AT_ONCE, FILES_AT_ONCE = 64 << 20, 1024
PLAIN_FRAMES = 1000
LIST_NAME = re.compile(r"text|segments|\w+2\w+|.*\.(scp|mlf|jsonl?)(\.gz)?")

type Taken = Clip | Outcome | NervpyError


def predict(
    model: PathLike | Model,
    *files: PathLike | Sequence[PathLike],
    split: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    scores: str = "posteriors",
    set: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """A result for each file, as `Model.predict` gives. A folder stands for its files, and a corpus for its utterances.

    In place of files, `split` names a part of the model's own corpus: "train", "valid" or "test".
    `out` takes enhanced audio or output frames: one file, a folder, or an `.ark` or `.npz` for all. A `.txt` takes
    the transcripts or labels, a `.ctm` the timed words, and a `.srt` or `.vtt` captions; for several files, those go
    into a folder of that name. Where frames are classes, `scores` may be "log-posteriors" or "log-likelihoods".
    """
    paths = [path for each in files for path in ([each] if isinstance(each, str | os.PathLike) else each)]
    if not (files or split):
        raise NervpyError("name at least one file, or a split=")
    loaded = as_model(model, set=set)
    results = list(predictions(loaded, paths, out, split=split, overwrite=overwrite, scores=scores))
    for result in results:
        if "error" in result:
            raise NervpyError(result["error"])
    return results


def predictions(
    model: Model,
    files: Sequence[PathLike],
    out: PathLike | None = None,
    *,
    split: str | None = None,
    overwrite: bool = False,
    scores: str = "posteriors",
    only_job: bool = False,
) -> Iterator[dict[str, Any]]:
    """In order. A file that cannot be read gives an `error`, and the rest go on, unless all go into one file.

    If this is the process's `only_job` and a small one, no kernel is loaded for it.
    """
    model.task.scorer(scores)
    if scores != "posteriors" and out is None:
        raise NervpyError(f"{scores} are written to a file; name one with {option('out')}")
    form = None if out is None else writers.collected_form(out)
    suffix = form or (".wav" if model.task.gives_audio else ".npy")
    if out is not None and Path(out).suffix.lower() in CAPTIONS and model.task.times_words:
        suffix = Path(out).suffix.lower()
    listener = Listener(model, None if out is None or suffix not in (".npy", ".npz", ".ark") else scores)
    if split and files:
        raise NervpyError(
            f"{option('split')} goes without files; to split another corpus, use {model.recipe.path_advice()}"
        )
    if split or any(readers.detect(Path(file), loose_files=False) for file in files):
        data = _own_split(model, split) if split else open_corpus(model, files)
        names = [utterance.key for utterance in data.utterances]
        inputs = [Named(key, None) for key in names]
        outcomes = _of_corpus(model, listener, data)
        sources = files_of(Path(files[0]) if files else model.recipe.data.path or Path(), data)
    else:
        names = _expand(files, SUFFIXES if model.frontend.audio else model.frontend.array_suffixes)
        inputs = _keyed(names)
        outcomes = _in_batches(model, listener, (_attempt(listener.take_in, name) for name in names), only_job)
        sources = map(Path, names)
    with ExitStack() as stack:
        write = None
        sources = itertools.chain(sources, model.files)
        if out is not None and form:
            write = stack.enter_context(writers.collecting(out, inputs, overwrite, sources))
        elif out is not None:
            write = stack.enter_context(writers.one_file_each(out, inputs, suffix, overwrite, sources))
        for number, (name, outcome) in enumerate(zip(names, outcomes)):
            if isinstance(outcome, NervpyError):
                if form:
                    raise outcome
                yield {"file": name, "error": str(outcome)}
            elif write:
                brief = {key: value for key, value in outcome.result.items() if key != "labels"}
                yield {"file": name} | brief | {"output": write(number, outcome)}
            else:
                yield {"file": name} | outcome.with_arrays()


def open_corpus(model: Model, files: Sequence[PathLike], with_text: bool = False) -> Dataset:
    if len(files) > 1:
        raise NervpyError("a corpus goes alone; predict each with a command of its own")
    inputs = model.frontend.inputs
    listed = {**inputs, "": make_input("", {"source": "transcript"})} if with_text else inputs
    return _as_recorded(model, list_corpus(model.recipe, listed, files[0], all_as_test=True)["test"])


def _own_split(model: Model, split: str) -> Dataset:
    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    if model.task.generates_text:
        model.frontend.takes_audio()  # it says what to use instead
    splits = list_corpus(model.recipe, model.inputs)
    require_utterances(model.recipe, splits, split)
    return _as_recorded(model, splits[split])


def _as_recorded(model: Model, utterances: Sequence[Utterance]) -> Dataset:
    settings = replace(model.recipe.data, mix=None, scenes=None)
    with threads.own_the_cores(None):
        data = Dataset("test", utterances, model.frontend.inputs, settings)
    settle_problems(data)
    return data


def files_of(corpus: Path, data: Dataset) -> Iterator[Path]:
    """Its lists, and all that they name."""
    yield corpus
    folder = corpus if corpus.is_dir() else corpus.parent
    yield from (file for file in folder.iterdir() if LIST_NAME.fullmatch(file.name))
    for utterance in data.utterances:
        yield from (each.path for each in (utterance.audio, utterance.clean) if isinstance(each, AudioFile))
        if isinstance(utterance.audio, PipedAudio):
            yield from utterance.audio.files()
        for each in utterance.stored.values():
            if isinstance(each, ark.Entry | htk.Entry):
                yield each.archive.path if isinstance(each, ark.Entry) else each.path


def _of_corpus(model: Model, listener: Listener, data: Dataset) -> Iterator[Outcome | NervpyError]:
    if model.task.gives_audio:  # it needs each one's own rate and channels
        taken = (_attempt(partial(_heard, listener), utterance.audio) for utterance in data.utterances)
        yield from _in_batches(model, listener, taken, False)
        return
    for k, output in corpus_outputs(model, data):
        recording = data.utterances[k].audio if model.task.times_words and model.frontend.audio else None
        yield listener.conclude(Clip([Item(recording.read(model.frontend.form) if recording else None, {})]), [output])


def corpus_outputs(model: Model, data: Dataset) -> Iterator[tuple[int, Matrix]]:
    """Each utterance's index and output frames, in order."""
    dag = model.network("decode").dag
    sizes = data.frames * 4 * max(*dag.dim_in, *dag.dim_out)
    for part in _parts(range(len(data)), sizes.__getitem__):
        groups = [[part[k] for k in group] for group in batching.scoring_groups(data.frames[part])]
        with threads.own_the_cores(None):
            outputs = dict(decoded(model, data, groups))
        yield from ((k, outputs[k]) for k in part)


def _heard(listener: Listener, recording: AudioFile) -> Clip | Outcome:
    with recording.open() as sound:
        return listener.hear(sound)


def _attempt(take_in: Callable[[Any], Clip | Outcome], source: Any) -> Taken:
    try:
        return take_in(source)
    except NervpyError as error:
        return error


def _in_batches(
    model: Model, listener: Listener, taken: Iterable[Taken], only_job: bool
) -> Iterator[Outcome | NervpyError]:
    for number, part in enumerate(_parts(taken, _bytes_held)):
        items = [item for each in part if isinstance(each, Clip) for item in each.items]
        sizes = np.array([item.size for item in items], np.intp)
        is_small = only_job and not number and sizes.sum() < PLAIN_FRAMES
        outputs: dict[int, Matrix] = {}
        with without_kernels() if is_small else threads.own_the_cores(None):
            for group in batching.scoring_groups(sizes):
                outputs.update(zip(group, model.outputs([items[k] for k in group])))
        in_order = map(outputs.pop, range(len(items)))
        for each in part:
            yield listener.conclude(each, [next(in_order) for _ in each.items]) if isinstance(each, Clip) else each


def _bytes_held(taken: Taken) -> int:
    if isinstance(taken, Clip):
        return sum(item.nbytes for item in taken.items)
    return BYTES_AT_ONCE if isinstance(taken, Outcome) else 0  # a long recording's result is given at once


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


def _parts[Part](items: Iterable[Part], size: Callable[[Part], Any]) -> Iterator[list[Part]]:
    """As many at a time as fit in memory together."""
    part: list[Part] = []
    total = 0
    for item in items:
        part.append(item)
        total += size(item)
        if total >= BYTES_AT_ONCE or len(part) == FILES_AT_ONCE:
            yield part
            part, total = [], 0
    if part:
        yield part
