"""Keyword spotting, scored on long audio: misses against false alarms, at each threshold."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from nervpy import terminal
from nervpy.core import Description
from nervpy.cumat import Matrix, Value
from nervpy.data.audio.reading import blocks_until
from nervpy.data.clips import find_files
from nervpy.data.dataset import Dataset
from nervpy.data.keywords import SILENCE, UNKNOWN
from nervpy.data.long_scenes.dataset import LongSceneDataset
from nervpy.data.noise import NoiseSettings
from nervpy.data.recordings import AudioFile
from nervpy.data.utterance import Placed, Utterance
from nervpy.errors import NervpyError, NervpyWarning, located
from nervpy.tasks.answers import Answer
from nervpy.tasks.base import Outputs, Task, TaskModel, register_task
from nervpy.tasks.reading.detector import Detector, DetectorSettings, described_detector, smoothed_keywords
from nervpy.tasks.reading.long_audio import (
    LABEL_ADVICE,
    LongAudio,
    annotated_files,
    as_recorded,
    checked_blocks,
    long_scenes_in_a_row,
    read_annotations,
    spread_out,
    unmatched,
)
from nervpy.tasks.reading.mining import Miner
from nervpy.tasks.reading.missed_words import spotting_mistakes
from nervpy.tasks.reading.mistakes import Mistake
from nervpy.tasks.reading.readings import Reading

THRESHOLDS = [k / 20 for k in range(1, 20)]
FINE_THRESHOLDS = [*THRESHOLDS[1:-2], 0.88, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995]
LONGEST_CLIP_SECONDS = 12
FITTED_ALARMS = 20
FEWEST_ALARMS = 0.5  # expected in all the audio; further out, the fitted tail is a guess that costs misses
UNSEEN_ALARMS = 3  # that could be expected, with 95% confidence, in hours that showed none


@register_task("wake")
class Spotting(Task):
    template, long_template = "kws", "wake"
    ranked_by = ("errors",)

    def __init__(self, model: TaskModel) -> None:
        super().__init__(model)
        labels, chosen, data = model.labels, model.recipe.model, model.recipe.data
        seconds = model.decoder.stride * next(iter(model.frontend.audio.values())).settings.shift_ms / 1000
        times, keywords = (chosen.smoothing_ms, chosen.refractory_ms), labels[1:] if data.long_scenes else labels[2:]
        self.settings = DetectorSettings(labels, keywords, seconds, *times, chosen.threshold or 0.5)
        self.threshold = self.settings.threshold
        self._miner: Miner | None = None

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        has_frames = model.decoder.gives_probabilities and math.isfinite(model.decoder.stride)
        data = model.recipe.data
        if data.long_scenes:
            has_words = data.long_scenes.is_word and (bool(data.keywords) or len(model.labels) == 2)
        else:
            has_words = bool(data.keywords) and model.labels[:2] == [SILENCE, UNKNOWN]
        if model.frontend.audio and has_frames and has_words:
            return None
        scenes = "long scenes of one word or of data.keywords, as in the recipes wake and kws"
        clips = f"data.keywords alone, with classes that begin with {SILENCE} and {UNKNOWN}"
        return f"audio in, a softmax for every frame out, and {scenes}; or {clips}"

    def notes(self) -> dict[str, Any]:
        return {"detector": asdict(self.settings)}

    def describe_answers(self, d: Description, output: Value) -> list[Answer]:
        return [described_detector(d, output, self.settings)]

    def plotted_curves(self, output: Matrix) -> Mapping[str, Matrix]:
        return dict(zip(self.settings.keywords, smoothed_keywords(output, self.settings).T))

    def reading(self) -> Reading:
        return Detector(self.settings)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        if not in_detail or (data.is_in_scenes and not isinstance(data, LongSceneDataset)):
            return {}
        in_scenes = self._score_scenes(data) if isinstance(data, LongSceneDataset) else {}
        if not (keywords := data.settings.keywords):
            return in_scenes
        noise = replace(data.settings.mix or NoiseSettings(colors=("pink",)), snr=(keywords.snr,) * 2, probability=1.0)
        scores = self.score_long([spread_out(data, noise)])
        return scores | ({"in_scenes": in_scenes} if in_scenes else {})

    def _score_scenes(self, data: LongSceneDataset) -> dict[str, Any]:
        """On the scenes, and on the other speech and the noise as they were recorded, which alone are new hours."""
        recorded = [*data.pool.others.sounds, *data.pool.noises.sounds]
        without = as_recorded(recorded, data.pool.rate)
        tried = THRESHOLDS if data.settings.keywords else FINE_THRESHOLDS  # its two curves are added up
        scores = self.score_long([long_scenes_in_a_row(data, self.settings.classes), without], tried)
        return scores | {"recorded_hours": sum(len(sound.samples) for sound in recorded) / data.pool.rate / 3600}

    def prepare_epoch(self, data: Dataset, epoch: int) -> None:
        if isinstance(data, LongSceneDataset) and epoch:
            self._miner = self._miner or Miner(self.model, data, self.settings.frame_seconds)
            data.mined = self._miner.hard_negatives(epoch)

    def score_files(self, path: Path) -> dict[str, Any] | None:
        if not (files := annotated_files(path)):
            if self.model.recipe.data.long_scenes and not self.model.recipe.data.keywords:
                self._refuse_long_clips(path)
            return None
        return self.score_long(self._annotated(files)) | {"utterances": len(files)}

    def tune(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        chosen, in_scenes = self.model.recipe.model, scores.get("in_scenes", {})
        if chosen.threshold:
            return {}
        if not (rate := chosen.false_alarms_per_hour):
            return {"model.threshold": best_threshold(scores["curve"], *filter(None, [in_scenes.get("curve")]))}
        return {"model.threshold": threshold_for(rate, in_scenes if "curve" in in_scenes else scores)}

    def _refuse_long_clips(self, folder: Path) -> None:
        """With no labels, each recording is taken to be the word."""
        for file in (folder / name for name in find_files(folder)):
            with located(file), self.model.frontend.open(file) as sound:
                most = LONGEST_CLIP_SECONDS * sound.rate
                if sum(map(len, blocks_until(sound.blocks, most))) > most:
                    raise NervpyError(f"is too long for a recording of just the word; {LABEL_ADVICE}")

    def _annotated(self, files: Sequence[Path]) -> Iterator[LongAudio]:
        for file in files:
            words = read_annotations(file.with_suffix(".txt"), self.settings.keywords)
            with ExitStack() as stack:
                with located(file):
                    sound = stack.enter_context(self.model.frontend.open(file))
                whole = Placed(0, math.inf, Utterance(str(file), audio=AudioFile(file)))
                yield LongAudio(
                    sound._replace(blocks=checked_blocks(file, sound, words)), list(words.values()), [whole]
                )

    def score_long(self, recordings: Iterable[LongAudio], tried: Sequence[float] = THRESHOLDS) -> dict[str, Any]:
        thresholds = [self.settings.threshold, *tried]
        counts = np.zeros((len(thresholds), 2), int)  # of misses and false alarms
        mistakes: list[Iterator[Mistake]] = []
        keywords = 0
        seconds = 0.0
        for sound, words, placed in recordings:
            stream, outputs = self.model.stream(), []
            detectors = [Detector(replace(self.settings, threshold=k)) for k in thresholds]
            for output, _ in stream.follow(sound):
                outputs.append(output)
                for detector in detectors:
                    detector.push(output)
            seconds += stream.seconds
            spoken = [word for word in words if word.label in self.settings.keywords]
            wrong = [unmatched(detector.events, spoken) for detector in detectors]
            counts += np.array([(len(missed), len(false_alarms)) for missed, false_alarms in wrong])
            keywords += len(spoken)
            mistakes.append(spotting_mistakes(self.settings, outputs, spoken, placed, *wrong[0]))
        hours = seconds / 3600
        chosen, *curve = (
            {"threshold": k, "misses": misses, "false_alarms": alarms, "false_alarms_per_hour": alarms / hours}
            for k, (misses, alarms) in zip(thresholds, counts.tolist())
        )
        share = {"found": 1 - chosen["misses"] / keywords} if keywords else {}
        listed = {"errors": int(counts[0].sum()), "mistakes": itertools.chain(*mistakes)}
        return {"keywords": keywords, **share, "hours": hours, **chosen, "curve": curve, **listed}


def best_threshold(*curves: Sequence[dict[str, Any]]) -> float:
    """The middle of those with the fewest misses and false alarms together."""
    errors = np.sum([[point["misses"] + point["false_alarms"] for point in curve] for curve in curves], 0)
    best = [point["threshold"] for point, count in zip(curves[0], errors) if count == min(errors)]
    return float(best[len(best) // 2])


def _expected_rates(curve: Sequence[Mapping[str, Any]]) -> Matrix:
    """Of false alarms. The last few would decide by chance, so an exponential tail is fitted to the last twenty."""
    thresholds, counts, rates = (
        np.array([point[key] for point in curve], float)
        for key in ("threshold", "false_alarms", "false_alarms_per_hour")
    )
    enough = np.flatnonzero(counts >= FITTED_ALARMS)
    if not len(enough) or counts[-1]:
        return rates
    first, scale = enough[-1], -np.log1p(-thresholds)  # over logits, the fit expects twice too many
    mean_excess = np.trapezoid(counts[first:], scale[first:]) / counts[first]
    return np.append(rates[:first], rates[first] * np.exp((scale[first] - scale[first:]) / mean_excess))


def threshold_for(rate: float, scores: Mapping[str, Any]) -> float:
    """The lowest from which on no more false alarms an hour are expected. It says what cannot be relied on."""
    curve, hours = scores["curve"], scores.get("recorded_hours", scores["hours"])
    too_many = np.flatnonzero(_expected_rates(curve) > max(rate, FEWEST_ALARMS / scores["hours"])).tolist()
    lowest = max(too_many, default=-1) + 1
    # Of those that miss no more, the middle one leaves a margin on both sides.
    best = [point for point in curve[lowest:] if point["misses"] <= curve[lowest]["misses"]] or curve[-1:]
    chosen = best[len(best) // 2]
    if chosen["misses"] > scores["keywords"] / 2:
        advice = "check that each recording holds the word and that the others do not, or train for longer"
        misses = f"it misses {chosen['misses']} of {scores['keywords']}"
        warnings.warn(f"the model has not learnt the word: {misses}; {advice}", NervpyWarning, stacklevel=1)
    elif lowest == len(curve):
        warnings.warn(
            f"no threshold gives only {rate:g} false alarms an hour; add other speech", NervpyWarning, stacklevel=1
        )
    if hours < UNSEEN_ALARMS / rate:
        known = f"{hours:.2g} h of it can only show a rate under {UNSEEN_ALARMS / hours:,.1f} an hour"
        terminal.say(f"there is too little held-out audio to be sure of {rate:g} false alarms an hour: {known}")
    return float(chosen["threshold"])
