"""Voice activity, or any other labelling of frames by named classes."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Matrix, Value
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.activity import ActivityInput
from nervpy.data.long_scenes import sources
from nervpy.errors import NervpyError, abridge, located
from nervpy.parallel import ranks
from nervpy.tasks.answers import Answer
from nervpy.tasks.base import Outputs, SymbolTask, TaskModel, register_task
from nervpy.tasks.reading.segments import Segmenter, SegmentSettings, described_segments

BINS, LARGEST_LOGIT = 4096, 16  # of the histograms that give the AUC


@register_task("vad")
class VoiceActivity(SymbolTask):
    target: ActivityInput
    target_kind, target_name = ActivityInput, 'the source "activity"'
    long_template = "vad"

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

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        has_frames = model.frontend.audio and math.isfinite(model.decoder.stride)
        return super().needs(model) or (None if has_frames else "audio in, and an output for every frame")

    def notes(self) -> dict[str, Any]:
        return {"segments": vars(self.settings)}

    def reading(self) -> Segmenter:
        return Segmenter(self.settings, self.probabilities)

    def describe_answers(self, d: Description, output: Value) -> list[Answer]:
        return described_segments(d, self.described_probabilities(output), self.settings)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        if not in_detail:
            return {}
        return self._scores((output, data.item(self.target.name, k)[:: self.stride, 0]) for k, output in outputs)

    def score_files(self, path: Path) -> dict[str, Any] | None:
        recordings = sources.with_timed_labels(path, sources.files_in(path))
        if "timed" not in recordings[0].fields:
            return None
        return self._scores(self._as_labelled(recordings)) | {"utterances": len(recordings)}

    def _as_labelled(self, recordings: Iterable[Any]) -> Iterator[tuple[Matrix, Matrix]]:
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
            yield output, wanted

    def _scores(self, pairs: Iterable[tuple[Matrix, Matrix]]) -> dict[str, Any]:
        """Of frames, for all the named classes together against the first. Misses and false alarms are shares."""
        counts, above, right = np.zeros((2, BINS)), np.zeros(2), 0
        for output, wanted in pairs:
            probabilities, is_marked = self.probabilities(output), wanted > 0
            p = probabilities[:, 1:].sum(1, np.float64).clip(1e-12, None)
            logits = np.log(p / probabilities[:, 0].clip(1e-12, None))
            places = ((logits / LARGEST_LOGIT + 1) * (BINS / 2)).clip(0, BINS - 1).astype(np.intp)
            counts += np.bincount(places + BINS * is_marked, minlength=2 * BINS).reshape(2, BINS)
            above += np.bincount(is_marked[p > self.settings.threshold], minlength=2)
            right += int((probabilities.argmax(1) == wanted).sum())
        (unmarked, marked), above = np.sum(ranks.gathered(counts), 0), np.sum(ranks.gathered(above), 0)
        right = sum(ranks.gathered(right))
        scores = {"accuracy": right / (unmarked.sum() + marked.sum())}
        if marked.any():
            scores["missed_frames"] = 1 - above[1] / marked.sum()
        if unmarked.any():
            scores["false_alarm_frames"] = above[0] / unmarked.sum()
        if marked.any() and unmarked.any():
            scores["auc"] = marked @ (unmarked.cumsum() - unmarked / 2) / marked.sum() / unmarked.sum()
        return {name: float(value) for name, value in scores.items()}
