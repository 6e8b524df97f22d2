"""Scores a keyword spotter on long audio: misses against false alarms, at each threshold."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.audio.conversion import check_samples
from nervpy.data.audio.decoding import Decoded
from nervpy.data.clips import find_files
from nervpy.data.dataset import Dataset
from nervpy.data.join import JoinedRecording
from nervpy.data.keywords import SILENCE, UNKNOWN, KeywordSettings
from nervpy.data.noise import Noise, NoiseSettings
from nervpy.errors import NervpyError, abridge, located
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
    sound: Decoded
    words: list[Word]  # complete once the sound has been read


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
        if not in_detail:
            return {}
        return self.score_long([_end_to_end(data) if data.is_in_scenes else _spread_out(data, self._noise)])

    def score_files(self, path: Path) -> dict[str, Any] | None:
        if not (files := annotated_files(path)):
            return None
        return self.score_long(self._annotated(files)) | {"utterances": len(files)}

    def tune(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        curves = [each["curve"] for each in (scores, scores.get("in_scenes")) if each]
        return {} if self._model.recipe.model.threshold else {"model.threshold": best_threshold(*curves)}

    def _annotated(self, files: Sequence[Path]) -> Iterator[LongAudio]:
        for file in files:
            words = read_annotations(file.with_suffix(".txt"), self.settings.keywords)
            with ExitStack() as stack:
                with located(file):
                    sound = stack.enter_context(self._model.frontend.open(file))
                yield LongAudio(sound._replace(blocks=_checked(file, sound, words)), list(words.values()))

    def score_long(self, recordings: Iterable[LongAudio]) -> dict[str, Any]:
        thresholds = [self.settings.threshold, *THRESHOLDS]
        found = np.zeros(len(thresholds))
        false_alarms = np.zeros(len(thresholds))
        keywords = 0
        seconds = 0.0
        for sound, words in recordings:
            stream = self._model.stream()
            detectors = [Detector(replace(self.settings, threshold=k)) for k in thresholds]
            for output, _ in stream.follow(sound):
                for detector in detectors:
                    detector.push(output)
            seconds += stream.seconds
            hits = [_count_hits(detector.events, words) for detector in detectors]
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


def annotated_files(path: Path) -> list[Path]:
    """The audio at `path`, a file or a folder, if it comes with label files. Otherwise none."""
    files = [path / name for name in find_files(path)] if path.is_dir() else [path]
    return files if path.is_file() or any(file.with_suffix(".txt").exists() for file in files) else []


def read_annotations(labels: Path, keywords: Sequence[str]) -> dict[int, Word]:
    """By line, as Audacity exports labels: a start, an end and a word on each."""
    words = {}
    spellings = {_folded(keyword): keyword for keyword in keywords}
    for number, line in enumerate(read_text(labels).splitlines(), 1):
        if not line.strip() or line.startswith("\\"):  # Audacity's line for a range of frequencies
            continue
        try:
            start, end, *label = line.replace('"', "").split()
            word = Word(float(start.replace(",", ".")), float(end.replace(",", ".")), " ".join(label))
        except ValueError:
            raise NervpyError(f"{labels}, line {number}: expected a start, an end and a word, not {line!r}") from None
        words[number] = word._replace(label=spellings.get(_folded(word.label), word.label))
    if (seen := {word.label for word in words.values()} - {""}) and seen.isdisjoint(keywords):
        advice = "for audio with no keyword, leave the file empty"
        raise NervpyError(f"{labels}: none of {abridge(sorted(seen))} is a keyword ({abridge(keywords)}); {advice}")
    return words


def _checked(file: Path, sound: Decoded, words: Mapping[int, Word]) -> Iterator[Matrix]:
    """The file's blocks, after which it is known whether the words lie within it."""
    samples = 0
    with located(file):
        for block in sound.blocks:
            check_samples(block)
            samples += len(block)
            yield block
    for number, word in words.items():
        if not 0 <= word.start <= word.end <= samples / sound.rate + LATE_SECONDS:
            raise NervpyError(f"{file.with_suffix('.txt')}, line {number}: the times are not seconds within the audio")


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
                yield noise.added_to(piece, rng, level=WORD_RMS)[:, None]

    return LongAudio(Decoded(rate, 1, pieces()), words)


def _end_to_end(data: Dataset) -> LongAudio:
    """The split's scenes in random order."""
    rate = data.sounds.form.sample_rate
    words: list[Word] = []

    def pieces() -> Iterator[Matrix]:
        position = 0
        for index in randomness.generator("long", data.split).permutation(len(data)).tolist():
            ((audio, _, spans),) = data.scenes([index])
            start, end = (position + spans[[0, -1], [0, 1]]) / rate
            words.append(Word(start, end, data.utterances[index].fields["label"]))
            position += len(audio)
            yield audio[:, None]

    return LongAudio(Decoded(rate, 1, pieces()), words)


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
