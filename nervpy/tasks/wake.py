"""Keyword spotting, scored on long audio: misses against false alarms, at each threshold."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Value
from nervpy.data.dataset import Dataset
from nervpy.data.keywords import SILENCE, UNKNOWN
from nervpy.data.noise import NoiseSettings
from nervpy.errors import located
from nervpy.tasks.answers import Answer
from nervpy.tasks.base import Outputs, Task, TaskModel, register_task
from nervpy.tasks.reading.detector import Detector, DetectorSettings, described_detector
from nervpy.tasks.reading.long_audio import (
    LongAudio,
    annotated_files,
    checked_blocks,
    count_hits,
    end_to_end,
    read_annotations,
    spread_out,
)
from nervpy.tasks.reading.readings import Reading

THRESHOLDS = [k / 20 for k in range(1, 20)]


@register_task("wake")
class Spotting(Task):
    template = "kws"

    def __init__(self, model: TaskModel) -> None:
        super().__init__(model)
        labels, chosen, data = model.labels, model.recipe.model, model.recipe.data
        assert data.keywords
        seconds = model.decoder.stride * next(iter(model.frontend.audio.values())).settings.shift_ms / 1000
        times = (chosen.smoothing_ms, chosen.refractory_ms)
        self.settings = DetectorSettings(labels, labels[2:], seconds, *times, chosen.threshold or 0.5)
        noise = data.mix or NoiseSettings(colors=("pink",))
        self._noise = replace(noise, snr=(data.keywords.snr, data.keywords.snr), probability=1.0)

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        has_frames = model.decoder.gives_probabilities and math.isfinite(model.decoder.stride)
        if (
            model.recipe.data.keywords
            and model.frontend.audio
            and has_frames
            and model.labels[:2] == [SILENCE, UNKNOWN]
        ):
            return None
        classes = f"classes that begin with {SILENCE} and {UNKNOWN}"
        return f"data.keywords, audio in, a softmax for every frame out, and {classes}; see the recipe kws"

    def notes(self) -> dict[str, Any]:
        return {"detector": asdict(self.settings)}

    def describe_answers(self, d: Description, output: Value) -> list[Answer]:
        return [described_detector(d, output, self.settings)]

    def reading(self) -> Reading:
        return Detector(self.settings)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        if not in_detail:
            return {}
        return self.score_long([end_to_end(data) if data.is_in_scenes else spread_out(data, self._noise)])

    def score_files(self, path: Path) -> dict[str, Any] | None:
        if not (files := annotated_files(path)):
            return None
        return self.score_long(self._annotated(files)) | {"utterances": len(files)}

    def tune(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        curves = [each["curve"] for each in (scores, scores.get("in_scenes")) if each]
        return {} if self.model.recipe.model.threshold else {"model.threshold": best_threshold(*curves)}

    def _annotated(self, files: Sequence[Path]) -> Iterator[LongAudio]:
        for file in files:
            words = read_annotations(file.with_suffix(".txt"), self.settings.keywords)
            with ExitStack() as stack:
                with located(file):
                    sound = stack.enter_context(self.model.frontend.open(file))
                yield LongAudio(sound._replace(blocks=checked_blocks(file, sound, words)), list(words.values()))

    def score_long(self, recordings: Iterable[LongAudio]) -> dict[str, Any]:
        thresholds = [self.settings.threshold, *THRESHOLDS]
        found = np.zeros(len(thresholds))
        false_alarms = np.zeros(len(thresholds))
        keywords = 0
        seconds = 0.0
        for sound, words in recordings:
            stream = self.model.stream()
            detectors = [Detector(replace(self.settings, threshold=k)) for k in thresholds]
            for output, _ in stream.follow(sound):
                for detector in detectors:
                    detector.push(output)
            seconds += stream.seconds
            hits = [count_hits(detector.events, words) for detector in detectors]
            found = found + hits
            false_alarms = false_alarms + [len(k.events) - n for k, n in zip(detectors, hits)]
            keywords += sum(word.label in self.settings.keywords for word in words)
        hours = seconds / 3600
        chosen, *curve = (
            {
                "threshold": k,
                "misses": keywords - int(n),
                "false_alarms": int(wrong),
                "false_alarms_per_hour": wrong / hours,
            }
            for k, n, wrong in zip(thresholds, found.tolist(), false_alarms.tolist())
        )
        share = {"found": found[0].item() / keywords} if keywords else {}
        return {"keywords": keywords, **share, "hours": hours, **chosen, "curve": curve}


def best_threshold(*curves: Sequence[dict[str, Any]]) -> float:
    """The middle of those with the fewest misses and false alarms together."""
    errors = np.sum([[point["misses"] + point["false_alarms"] for point in curve] for curve in curves], 0)
    best = [point["threshold"] for point, count in zip(curves[0], errors) if count == min(errors)]
    return float(best[len(best) // 2])
