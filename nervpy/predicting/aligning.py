"""`nervpy align`."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.dataset import Dataset
from nervpy.data.speech_files import mlf
from nervpy.data.splits import stem
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.outputs import Outputs
from nervpy.predicting import captions
from nervpy.predicting.files import corpus_outputs, files_of, open_corpus
from nervpy.runtime.model import Model, as_model
from nervpy.scoring.corpus import settle_problems
from nervpy.tasks.hybrid import SILENCE
from nervpy.tasks.transcribe import Transcription
from nervpy.tasks.words.alignment import aligned
from nervpy.tasks.words.recognizer import Word
from nervpy.tasks.words.times import Loudness
from nervpy.tasks.words.vocabulary import speller

type Timed = list[dict[str, Any]]


def align(
    model: PathLike | Model,
    corpus: PathLike,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    set: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """For each utterance, its `key`, its timed `words`, and the timed `units` that fill it, with `sil` for pauses.

    `out` may be a `.ctm` for the words, or a `.mlf` for the units, as frame labels that a recipe can train on.
    """
    model = as_model(model, set=set)
    if not isinstance(task := model.task, Transcription):
        raise NervpyError("align needs a recogniser, and this model's task is " + task.name)
    if out is not None and Path(out).suffix.lower() not in (".ctm", ".mlf"):
        raise NervpyError(f"{out}: name a .ctm file for word times, or a .mlf file for frame labels")
    data = open_corpus(model, [corpus], with_text=True)
    sources = itertools.chain(files_of(Path(corpus), data), model.files)
    with Outputs([] if out is None else [out], inputs=sources, overwrite=overwrite) as outputs:
        results = _results(model, task, data)
        if out is not None:
            outputs.write(Path(out), "".join(_lines(results, Path(out))).encode(errors="surrogateescape"))
    return results


def _results(model: Model, task: Transcription, data: Dataset) -> Timed:
    aligner, results, failures = _Aligner(model, task), [], {}
    for index, output in corpus_outputs(model, data):
        try:
            results.append(aligner.result(data.utterances[index], output, int(data.frames[index])))
        except NervpyError as error:
            failures[index] = str(error)
    data.problems.clear()  # they have been told
    data.drop(failures)
    settle_problems(data)
    return results


def _lines(results: Timed, out: Path) -> Iterator[str]:
    if out.suffix.lower() == ".ctm":
        return (captions.ctm(re.sub(r"\s", "_", each["key"]), each["words"]) for each in results)
    return mlf.lines((stem(each["key"]), [tuple(unit.values()) for unit in each["units"]]) for each in results)


class _Aligner:
    def __init__(self, model: Model, task: Transcription) -> None:
        self._recognizer, self._frontend = task.recognizer, model.frontend
        self._spell, self._shift = speller(model.recipe, self._recognizer.target), task.shift_seconds

    def result(self, utterance: Utterance, output: Matrix, input_frames: int) -> dict[str, Any]:
        recognizer = self._recognizer
        said = recognizer.target.words(utterance)
        scores, needs_blanks = recognizer.log_scores(output), recognizer.weights.needs_blanks
        tokens = aligned(scores, list(map(self._spell, said)), recognizer.target.space, needs_blanks)
        loudness = None
        if utterance.audio and recognizer.sample_rate:
            (loudness := Loudness(recognizer.sample_rate)).push(utterance.audio.read(self._frontend.form))
        words = recognizer.timed(list(map(Word.of, said, tokens)), 0, loudness)
        starts: list[tuple[str, float]] = [(SILENCE, 0)]
        for word, own in zip(words, tokens):
            # CTC leaves blanks between a word's units, which they share.
            middles = [(a.last + 1 + b.first) / 2 * recognizer.frame_seconds for a, b in itertools.pairwise(own)]
            names = [recognizer.target.classes[token.unit] for token in own]
            starts += zip([*names, SILENCE], _spread([word["start"], *middles, word["end"]], self._shift))
        return {"key": utterance.key, "words": words, "units": _units(starts, input_frames * self._shift)}


def _spread(edges: Sequence[float], least: float) -> list[float]:
    """The inner edges, moved so that all are in order and, where there is room, `least` apart."""
    gaps = np.arange(len(edges)) * min(least, (edges[-1] - edges[0]) / (len(edges) - 1))
    level = np.clip(edges - gaps, edges[0], edges[-1] - gaps[-1])
    return (np.maximum.accumulate(level) + gaps).tolist()  # type: ignore[no-any-return]


def _units(starts: list[tuple[str, float]], seconds: float) -> Timed:
    edges = [round(min(start, seconds), 3) for _, start in starts] + [round(seconds, 3)]
    spans = zip(starts, itertools.pairwise(edges))
    return [{"unit": name, "start": start, "end": end} for (name, _), (start, end) in spans if end > start]
