"""Voice activity, or any other labelling of frames by named classes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Matrix, Value
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.activity import ActivityInput
from nervpy.data.long_scenes import sources
from nervpy.data.utterance import Placed
from nervpy.errors import NervpyError, abridge, located
from nervpy.parallel import ranks
from nervpy.tasks.answers import Answer
from nervpy.tasks.base import Outputs, SymbolTask, TaskModel, register_task
from nervpy.tasks.reading.mistakes import BACKGROUND, Mistake, WrongRun, wrong_runs
from nervpy.tasks.reading.segments import Segmenter, SegmentSettings, described_segments

BINS, LARGEST_LOGIT = 4096, 16  # of the histograms that give the AUC
CURVE_STEP = 32  # of those bins, from one point of the curve to the next
SHORTEST_EXAMPLE = 0.1  # seconds

# Outputs and classes for each frame, and a function that gives the recordings that are heard in them.
type Labelled = tuple[Matrix, Matrix, Callable[[], Sequence[Placed]]]


@register_task("vad")
class VoiceActivity(SymbolTask):
    target: ActivityInput
    target_kind, target_name = ActivityInput, 'the source "activity"'
    long_template = "vad"
    ranked_by = ("accuracy",)

    def __init__(self, model: TaskModel) -> None:
        super().__init__(model)
        chosen, features = model.recipe.model, next(iter(model.frontend.audio.values())).settings
        self.stride = int(model.decoder.stride)
        seconds = self.stride * features.shift_ms / 1000
        # A filterbank's first window begins with the audio, and a spectrum's ends one shift after that.
        centre = features.window_ms / 2 if hasattr(features, "bins") else features.shift_ms - features.window_ms / 2
        lengths = chosen.min_segment_ms, chosen.min_pause_ms, chosen.pad_ms
        self.settings = SegmentSettings(
            model.labels, seconds, centre / 1000 - seconds / 2, chosen.threshold or 0.5, *lengths
        )
        self.threshold = self.settings.threshold

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        has_frames = model.frontend.audio and math.isfinite(model.decoder.stride)
        return super().needs(model) or (None if has_frames else "audio in, and an output for every frame")

    def notes(self) -> dict[str, Any]:
        return {"segments": vars(self.settings)}

    def plotted_curves(self, output: Matrix) -> Mapping[str, Matrix]:
        return dict(zip(self.target.classes[1:], self.probabilities(output).T[1:]))

    def reading(self) -> Segmenter:
        return Segmenter(self.settings, self.probabilities)

    def describe_answers(self, d: Description, output: Value) -> list[Answer]:
        return described_segments(d, self.described_probabilities(output), self.settings)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        if not in_detail:
            return {}
        return self._scores(
            (output, data.item(self.target.name, k)[:: self.stride, 0], partial(_spoken_in, data, k))
            for k, output in outputs
        )

    def score_files(self, path: Path) -> dict[str, Any] | None:
        recordings = sources.with_timed_labels(path, sources.files_in(path))
        if "timed" not in recordings[0].fields:
            return None
        return self._scores(self._as_labelled(recordings)) | {"utterances": len(recordings)}

    def _as_labelled(self, recordings: Iterable[Any]) -> Iterator[Labelled]:
        classes, settings = list(self.target.classes), self.settings
        for recording in recordings:
            with located(recording.audio.path), self.model.frontend.open(recording.audio.path) as sound:
                if strangers := sorted({each.label for each in recording.fields["timed"]} - set(classes)):
                    raise NervpyError(f"its labels {abridge(strangers)} are not among the model's, {abridge(classes)}")
                output = np.concatenate([frames for frames, _ in self.model.stream().follow(sound)])
            times, wanted = (
                settings.first_seconds + (np.arange(len(output)) + 0.5) * settings.frame_seconds,
                np.zeros(len(output)),
            )
            for start, end, label in recording.fields["timed"]:
                wanted[slice(*times.searchsorted([start, end]))] = classes.index(label)
            yield output, wanted, partial(list, [Placed(0, math.inf, recording)])

    def _scores(self, labelled: Iterable[Labelled]) -> dict[str, Any]:
        """Of frames, for all the named classes together against the first. Misses and false alarms are shares."""
        counts, above, right = np.zeros((2, BINS)), np.zeros(2), 0
        mistakes: list[Iterator[Mistake]] = []
        for output, wanted, placed in labelled:
            probabilities, is_marked = self.probabilities(output), wanted > 0
            p = probabilities[:, 1:].sum(1, np.float64).clip(1e-12, None)
            logits = np.log(p / probabilities[:, 0].clip(1e-12, None))
            places = ((logits / LARGEST_LOGIT + 1) * (BINS / 2)).clip(0, BINS - 1).astype(np.intp)
            counts += np.bincount(places + BINS * is_marked, minlength=2 * BINS).reshape(2, BINS)
            found = np.where(p > self.settings.threshold, 1 + probabilities[:, 1:].argmax(1), 0)
            above += np.bincount(is_marked[found > 0], minlength=2)
            right += int((found == wanted).sum())
            mistakes.append(self._mistakes(wrong_runs(wanted, found), placed))
        (unmarked, marked), above = np.sum(ranks.gathered(counts), 0), np.sum(ranks.gathered(above), 0)
        right = sum(ranks.gathered(right))
        frames = int(unmarked.sum() + marked.sum())
        scores = {"accuracy": right / frames}
        if marked.any():
            scores["missed_frames"] = 1 - above[1] / marked.sum()
        if unmarked.any():
            scores["false_alarm_frames"] = above[0] / unmarked.sum()
        if marked.any() and unmarked.any():
            scores["auc"] = marked @ (unmarked.cumsum() - unmarked / 2) / marked.sum() / unmarked.sum()
        listed = {"errors": frames - right, "mistakes": itertools.chain(*mistakes)}
        curve = {"frame_curve": _curve(unmarked, marked)} if "auc" in scores else {}
        return {name: float(value) for name, value in scores.items()} | listed | curve

    def _mistakes(self, runs: Iterable[WrongRun], placed: Callable[[], Sequence[Placed]]) -> Iterator[Mistake]:
        settings, names, sources = self.settings, self.target.classes, placed()
        for first, frames, wanted, found in runs:
            start = max(0, settings.first_seconds + first * settings.frame_seconds)
            end = start + frames * settings.frame_seconds
            label = names[wanted] if end - start >= SHORTEST_EXAMPLE else None
            mistake = Mistake(BACKGROUND, names[wanted], names[found], (frames,), start, frames, label=label)
            yield mistake._replace(part=(start, end)).traced_to(sources)


def _spoken_in(data: Dataset, scene: int) -> Sequence[Placed]:
    return data.scenes([scene])[0].spoken


def _curve(unmarked: Matrix, marked: Matrix) -> dict[str, list[float]]:
    """The shares of missed frames and of false alarms, from the lowest threshold to the highest."""
    missed, passed = ((each.cumsum() / each.sum())[CURVE_STEP - 1 :: CURVE_STEP] for each in (marked, unmarked))
    return {"missed": missed.round(6).tolist(), "false_alarms": (1 - passed).round(6).tolist()}
