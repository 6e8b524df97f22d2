"""Long audio with timed words, from label files or made from clips, and the events that find those words."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.core import randomness
from nervpy.cumat import Matrix
from nervpy.data.audio.conversion import check_samples
from nervpy.data.audio.decoding import Decoded
from nervpy.data.clips import find_files
from nervpy.data.dataset import Dataset
from nervpy.data.join import JoinedRecording
from nervpy.data.long_scenes.pool import Sound
from nervpy.data.long_scenes.sources import is_further
from nervpy.data.noise import Noise, NoiseSettings
from nervpy.data.timed_labels import Timed, read_audacity
from nervpy.data.utterance import Placed
from nervpy.errors import NervpyError, abridge, located

LATE_SECONDS = 0.75  # an event this long after a word's end still finds it
GAP_SECONDS = (0.8, 2.5)
WORD_RMS = 0.03
LABEL_ADVICE = "long audio needs NAME.txt beside it, with each word's start, end and label, or empty if it has none"


class LongAudio(NamedTuple):
    sound: Decoded
    words: list[Timed]  # complete once the sound has been read
    placed: list[Placed]  # likewise


def annotated_files(path: Path) -> list[Path]:
    """The audio at `path`, a file or a folder, if it comes with label files. Otherwise none."""
    files = [path / name for name in find_files(path)] if path.is_dir() else [path]
    return files if path.is_file() or any(file.with_suffix(".txt").exists() for file in files) else []


def read_annotations(labels: Path, keywords: Sequence[str]) -> dict[int, Timed]:
    """By line, as Audacity exports labels: a start, an end and a word on each."""
    if not labels.exists():
        raise NervpyError(f"{labels}: no such file; {LABEL_ADVICE}")
    spellings = {_folded(keyword): keyword for keyword in keywords}
    words = {
        k: word._replace(label=spellings.get(_folded(word.label), word.label))
        for k, word in read_audacity(labels).items()
    }
    if (seen := {word.label for word in words.values()} - {""}) and seen.isdisjoint(keywords):
        advice = "for audio with no keyword, leave the file empty"
        raise NervpyError(f"{labels}: none of {abridge(sorted(seen))} is a keyword ({abridge(keywords)}); {advice}")
    return words


def checked_blocks(file: Path, sound: Decoded, words: Mapping[int, Timed]) -> Iterator[Matrix]:
    """The file's blocks, after which it is known whether the words lie within it."""
    samples = 0
    with located(file):
        for block in sound.blocks:
            check_samples(block)
            samples += len(block)
            yield block
    for number, word in words.items():
        if word.end > samples / sound.rate + LATE_SECONDS:
            raise NervpyError(f"{file.with_suffix('.txt')}, line {number}: the times are not seconds within the audio")


def _folded(label: str) -> str:
    return unicodedata.normalize("NFC", label).casefold()


def spread_out(data: Dataset, settings: NoiseSettings) -> LongAudio:
    """The split's words in random order, all at one level, with gaps between them and noise throughout."""
    rng = randomness.generator("long", data.split, settings.seed)
    rate = data.sounds.form.sample_rate
    words: list[Timed] = []
    placed: list[Placed] = []
    noise = Noise(settings, data.sounds.form, rng, data.split)

    def pieces() -> Iterator[Matrix]:
        position = 0
        for utterance in (data.utterances[k] for k in rng.permutation(len(data.utterances))):
            audio = utterance.audio
            if not audio or is_further(utterance):  # long scenes may have further folders, of anything
                continue
            for part in audio.parts if isinstance(audio, JoinedRecording) else (audio,):
                speech = part.read(data.sounds.form)
                margin = int(rng.uniform(*GAP_SECONDS) * rate / 2)
                start = position + margin
                words.append(Timed(start / rate, (start + len(speech)) / rate, str(utterance.fields["label"])))
                placed.append(Placed(*words[-1][:2], replace(utterance, audio=part)))
                piece = np.pad(speech * (WORD_RMS / (speech.std() or 1)), margin)
                position += len(piece)
                yield noise.added_to(piece, rng, level=WORD_RMS)[:, None]

    return LongAudio(Decoded(rate, 1, pieces()), words, placed)


def long_scenes_in_a_row(data: Dataset, classes: Sequence[str]) -> LongAudio:
    rate = data.sounds.form.sample_rate
    words: list[Timed] = []
    placed: list[Placed] = []

    def pieces() -> Iterator[Matrix]:
        for index in range(len(data)):
            (scene,) = data.scenes([index])
            begins = index * len(scene.audio) / rate
            seconds = begins + scene.spans / rate
            words.extend(Timed(start, end, classes[k]) for (start, end), k in zip(seconds.tolist(), scene.keywords))
            placed.extend(each._replace(start=begins + each.start, end=begins + each.end) for each in scene.spoken)
            yield scene.audio[:, None]

    return LongAudio(Decoded(rate, 1, pieces()), words, placed)


def as_recorded(sounds: Sequence[Sound], rate: int) -> LongAudio:
    """End to end, with no word in them."""
    edges = (np.cumsum([0, *(len(sound.samples) for sound in sounds)]) / rate).tolist()
    placed = [Placed(start, end, sound.utterance) for sound, start, end in zip(sounds, edges, edges[1:])]
    blocks = (sound.samples[:, None] * np.float32(sound.own_gain) for sound in sounds)
    return LongAudio(Decoded(rate, 1, blocks), [], placed)


def unmatched(events: Sequence[dict[str, Any]], words: Sequence[Timed]) -> tuple[list[Timed], list[dict[str, Any]]]:
    """The words that no event finds, and the events that find none. Each word can be found once."""
    waiting = sorted(words, reverse=True)
    missed, false_alarms = [], []
    near: list[Timed] = []
    for event in events:
        while waiting and waiting[-1].start <= event["seconds"]:
            near.append(waiting.pop())
        missed += [word for word in near if event["seconds"] > word.end + LATE_SECONDS]
        near = [word for word in near if event["seconds"] <= word.end + LATE_SECONDS]
        if match := next((word for word in near if word.label == event["keyword"]), None):
            near.remove(match)
        else:
            false_alarms.append(event)
    return [*missed, *near, *reversed(waiting)], false_alarms
