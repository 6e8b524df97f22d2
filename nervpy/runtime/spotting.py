"""Scores a keyword spotter on long audio: misses against false alarms, at each threshold."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.clips import find_files
from nervpy.data.dataset import Dataset
from nervpy.data.join import JoinedRecording
from nervpy.data.keywords import SILENCE, UNKNOWN, KeywordSettings
from nervpy.data.noise import Noise, NoiseSettings
from nervpy.errors import NervpyError, abridge
from nervpy.files import read_text
from nervpy.runtime.detector import Detector, DetectorSettings
from nervpy.runtime.readings import Reading
from nervpy.runtime.tasks import Outputs, Task

if TYPE_CHECKING:
    from nervpy.runtime.model import Model

THRESHOLDS = [k / 20 for k in range(1, 20)]
LATE_SECONDS = 0.75  # an event this long after a word's end still finds it
GAP_SECONDS = (0.8, 2.5)
WORD_RMS = 0.03


class Word(NamedTuple):
    start: float
    end: float
    label: str


class LongAudio(NamedTuple):
    pieces: Iterable[Matrix]
    words: list[Word]  # complete once the pieces have been read


class Spotting(Task):
    def __init__(self, model: "Model", keywords: KeywordSettings) -> None:
        dag = model.network("decode").dag
        labels = model.labels
        chosen = model.recipe.model
        audio = next(iter(model.frontend.audio.values()), None)
        if not (audio and dag.gives_probabilities and math.isfinite(dag.stride) and labels[:2] == [SILENCE, UNKNOWN]):
            advice = f"audio in, a softmax for every frame out, and classes that begin with {SILENCE} and {UNKNOWN}"
            raise NervpyError(f"a keyword spotter needs {advice}; see the recipe kws")
        seconds = dag.stride * audio.settings.shift_ms / 1000
        times = (chosen.smoothing_ms, chosen.refractory_ms)
        self.settings = DetectorSettings(labels, labels[2:], seconds, *times, chosen.threshold or 0.5)
        noise = model.recipe.data.mix or NoiseSettings(colors=("pink",))
        self._model = model
        self._noise = replace(noise, snr=(keywords.snr, keywords.snr), probability=1.0)

    def reading(self) -> Reading:
        return Detector(self.settings)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        return self.score_long([_spread_out(data, self._noise)], data.sounds.form.sample_rate) if in_detail else {}

    def score_files(self, path: Path) -> dict[str, Any] | None:
        if not (files := annotated_files(path)):
            return None
        form = self._model.frontend.form
        recordings = (read_annotated(file, form, self.settings.keywords) for file in files)
        return self.score_long(recordings, form.sample_rate) | {"utterances": len(files)}

    def tune(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        return {} if self._model.recipe.model.threshold else {"model.threshold": best_threshold(scores["curve"])}

    def score_long(self, recordings: Iterable[LongAudio], rate: int) -> dict[str, Any]:
        thresholds = [self.settings.threshold, *THRESHOLDS]
        found = np.zeros(len(thresholds))
        false_alarms = np.zeros(len(thresholds))
        keywords = 0
        samples = 0
        for pieces, words in recordings:
            stream = self._model.stream()
            detectors = [Detector(replace(self.settings, threshold=k)) for k in thresholds]
            for piece in itertools.chain(pieces, [None]):
                output = stream.finish() if piece is None else stream.push_audio(piece)
                samples += 0 if piece is None else len(piece)
                for detector in detectors:
                    detector.push(output)
            hits = [_count_hits(detector.events, words) for detector in detectors]
            found = found + hits
            false_alarms = false_alarms + [len(k.events) - n for k, n in zip(detectors, hits)]
            keywords += sum(word.label in self.settings.keywords for word in words)
        hours = samples / rate / 3600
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


def best_threshold(curve: Sequence[dict[str, Any]]) -> float:
    """The middle of those with the fewest misses and false alarms together."""
    errors = [point["misses"] + point["false_alarms"] for point in curve]
    best = [point["threshold"] for point, count in zip(curve, errors) if count == min(errors)]
    return float(best[len(best) // 2])


def annotated_files(path: Path) -> list[Path]:
    """The audio at `path`, a file or a folder, if it comes with label files. Otherwise none."""
    files = [path / name for name in find_files(path)] if path.is_dir() else [path]
    return files if path.is_file() or any(file.with_suffix(".txt").exists() for file in files) else []


def read_annotated(file: Path, form: AudioFormat, keywords: Sequence[str]) -> LongAudio:
    """Beside the audio is NAME.txt, as Audacity exports labels: a start, an end and a word on each line."""
    samples = form.read(file)
    words = []
    labels = file.with_suffix(".txt")
    if not len(samples):
        raise NervpyError(f"{file}: has no samples")
    spellings = {_folded(keyword): keyword for keyword in keywords}
    for number, line in enumerate(read_text(labels).splitlines(), 1):
        if not line.strip() or line.startswith("\\"):  # Audacity's line for a range of frequencies
            continue
        try:
            start, end, *label = line.replace('"', "").split()
            word = Word(float(start.replace(",", ".")), float(end.replace(",", ".")), " ".join(label))
        except ValueError:
            raise NervpyError(f"{labels}, line {number}: expected a start, an end and a word, not {line!r}") from None
        if not 0 <= word.start <= word.end <= len(samples) / form.sample_rate + LATE_SECONDS:
            raise NervpyError(f"{labels}, line {number}: the times are not seconds within the audio")
        words.append(word._replace(label=spellings.get(_folded(word.label), word.label)))
    if (seen := {word.label for word in words} - {""}) and seen.isdisjoint(keywords):
        advice = "for audio with no keyword, leave the file empty"
        raise NervpyError(f"{labels}: none of {abridge(sorted(seen))} is a keyword ({abridge(keywords)}); {advice}")
    return LongAudio(np.array_split(samples, 1 + len(samples) // (10 * form.sample_rate)), words)


def _folded(label: str) -> str:
    return unicodedata.normalize("NFC", label).casefold()


def _spread_out(data: Dataset, settings: NoiseSettings) -> LongAudio:
    """The split's words in random order, all at one level, with gaps between them and noise throughout."""
    rng = randomness.generator("long", data.split, settings.seed)
    rate = data.sounds.form.sample_rate
    words: list[Word] = []
    noise = Noise(settings, data.sounds.form, rng, data.split)

    def pieces() -> Iterator[Matrix]:
        position = 0
        for utterance in (data.utterances[k] for k in rng.permutation(len(data))):
            for part in utterance.audio.parts if isinstance(utterance.audio, JoinedRecording) else ():
                speech = part.read(data.sounds.form)
                margin = int(rng.uniform(*GAP_SECONDS) * rate / 2)
                start = position + margin
                words.append(Word(start / rate, (start + len(speech)) / rate, utterance.fields["label"]))
                piece = np.pad(speech * (WORD_RMS / (speech.std() or 1)), margin)
                position += len(piece)
                yield noise.added_to(piece, rng, level=WORD_RMS)

    return LongAudio(pieces(), words)


def _count_hits(events: Sequence[dict[str, Any]], words: Sequence[Word]) -> int:
    """Each word can be found once."""
    waiting = sorted(words, reverse=True)
    hits = 0
    near: list[Word] = []
    for event in events:
        while waiting and waiting[-1].start <= event["seconds"]:
            near.append(waiting.pop())
        near = [word for word in near if event["seconds"] <= word.end + LATE_SECONDS]
        if match := next((word for word in near if word.label == event["keyword"]), None):
            near.remove(match)
            hits += 1
    return hits
