"""Looks at a corpus, to find the [data] table that reads it and the task that its labels set."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from nervpy.data import readers
from nervpy.data.audio import AudioFormat
from nervpy.data.clips import find_files, holds_files
from nervpy.data.settings import DataSettings
from nervpy.data.sounds import native_formats
from nervpy.data.utterance import Utterance, spread_over
from nervpy.errors import NervpyError, abridge
from nervpy.files import accessing

SPLIT_WORDS = {"train": "train|training", "valid": "valid|validation|val|dev|cv", "test": "test|testing|eval"}
SPLIT_LISTS = {"valid": "validation_list.txt", "test": "testing_list.txt"}  # Speech Commands'
NAME_PATTERNS = {r"[^_/]+_[^_/]+_\d+\.\w+": "{label}_{speaker}_{take:d}.wav", r"[^_/]+_[^/]+": "{label}_{}.wav"}
SPLIT_FIELDS = ("split", "set", "subset", "partition")
PROBED_FILES = 1000


class Survey(NamedTuple):
    data: dict[str, Any]  # with paths as Path
    sources: set[str]  # that the recipe should use
    utterances: list[Utterance]
    classes: int | None = None  # of Kaldi's alignments


def survey(root: Path) -> Survey:
    places = _places(root)
    path, kind = places.pop("train")
    data: dict[str, Any] = {"format": kind, "path": path} | {name: {"path": k} for name, (k, _) in places.items()}
    offered = readers.reader(kind).offers(path)
    if kind in ("arrays", "text"):
        return Survey(data, offered, [])
    if kind == "folder":
        data |= {name: {"list": path / file} for name, file in SPLIT_LISTS.items() if (path / file).is_file()}
        data |= _name_pattern(path) if "label" in offered else {}
    data |= _clips_folder(path)
    target = next((source for source in ("alignment", "transcript", "label") if source in offered), None)
    if not target:
        raise NervpyError(f"{path}: reads as {kind}, but has no labels, transcripts or alignments to train towards")
    settings = DataSettings(format=kind, path=path, name=data.get("name", ""), base=data.get("base"))
    sources = {_sound_source(settings, offered)} | (offered & {"ivector"})
    listed = _listed(settings, {*sources, target})
    if not (utterances := [utterance for utterance in listed if not utterance.problem]):
        raise NervpyError(f"{listed[0].key}: {listed[0].problem}")
    target, classes = _target(utterances, target)
    formats = native_formats(spread_over(utterances, PROBED_FILES))
    data |= {"resample": True} if len({rate for rate, _ in formats}) > 1 else {}
    data |= {"channel": _live_channel(utterances)} if any(channels > 1 for _, channels in formats) else {}
    data |= {split: rule for split, rule in _split_rules(utterances).items() if split not in data}
    return Survey(data, {*sources, target}, utterances, classes)


def _live_channel(utterances: list[Utterance]) -> int:
    """The first, unless it is far quieter than another, as with one microphone on a stereo input."""
    levels = Counter[int]()
    for audio in (utterance.audio for utterance in spread_over(utterances, PROBED_FILES // 10) if utterance.audio):
        with suppress(NervpyError):
            rate, channels = audio.native() or (0, 0)
            for channel in range(channels if channels > 1 else 0):
                levels[channel] += int(32768 * abs(audio.read(AudioFormat(rate, channel=channel))).max(initial=0))
    return next((k for k in sorted(levels) if 10 * levels[k] >= max(levels.values())), 0)


def _clips_folder(path: Path) -> dict[str, Path]:
    """Common Voice's tables name files in the folder clips."""
    return {"base": clips} if path.suffix == ".tsv" and (clips := path.with_name("clips")).is_dir() else {}


def _sound_source(settings: DataSettings, offered: set[str]) -> str:
    """Ready features come first, unless they are gone, as when a Kaldi directory was copied without its archives."""
    if not {"features", "audio"} <= offered:
        return "features" if "features" in offered else "audio"
    for utterance in spread_over(_listed(settings, {"features"})):
        with suppress(NervpyError):
            utterance.stored["features"].read()
            return "features"
    return "audio"


def _split_rules(utterances: list[Utterance]) -> dict[str, str]:
    """From a column that says which set each row is in."""
    for field in SPLIT_FIELDS:
        values = sorted({str(utterance.fields.get(field)) for utterance in utterances})
        named = {split: [k for k in values if re.fullmatch(words, k.lower())] for split, words in SPLIT_WORDS.items()}
        if named["train"]:
            return {
                split: " or ".join(f"{field} == {k!r}" for k in found)
                for split, found in named.items()
                if found and split != "train"
            }
    return {}


def _listed(settings: DataSettings, sources: set[str]) -> list[Utterance]:
    return readers.read(readers.Request(settings, {k: k for k in sources}, 1, all_as_test=True))["test"]


def _places(root: Path) -> dict[str, tuple[Path, str]]:
    """The path and format of the training corpus, and of any other split that has its own."""
    with accessing(root):
        children = sorted(k for k in root.iterdir() if not k.name.startswith(".")) if root.is_dir() else []
    if kind := readers.detect(root, loose_files=False):
        return {"train": (root, kind)}
    named = {
        split: [
            (k, kind)
            for k in children
            if re.search(rf"(^|[-_.])({words})([-_.\d]|$)", k.name.lower()) and (kind := _format(k))
        ]
        for split, words in SPLIT_WORDS.items()
    }
    splits = {k for found in named.values() for k, _ in found}
    if (
        any(kind == "folder" and _is_flat(k) for k, kind in named["train"])
        and any(k not in splits and k.is_dir() and not k.name.startswith("_") and holds_files(k) for k in children)
        and not any(readers.reader("folder").offers(k) & {"transcript"} for k in splits)
    ):
        return {"train": (root, "folder")}  # a class that is called train
    listed = [(k, kind) for k in children if k.is_file() and (kind := _format(k))]
    if len(candidates := named["train"] or listed) > 1:
        raise NervpyError(
            f"{root}: holds {abridge(k.name for k, _ in candidates)}; point --data at the one to train on"
        )
    if candidates:
        others = {
            split: [k for k in found if k[1] == candidates[0][1] and k not in candidates]
            for split, found in named.items()
        }
        return {"train": candidates[0]} | {split: found[0] for split, found in others.items() if found}
    if not (kind := readers.detect(root)):
        raise NervpyError(f"{root}: is no Kaldi directory, HTK list, manifest, or folder of audio or text")
    return {"train": (root, kind)}


def _is_flat(folder: Path) -> bool:
    return not any("/" in name for name in find_files(folder))


def _format(path: Path) -> str | None:
    with suppress(NervpyError):  # a folder may hold a table that is about something else
        if kind := readers.detect(path, loose_files=path.is_dir()):
            if path.is_dir():
                return kind
            sounds = readers.reader(kind).offers(path) & {"audio", "features"}
            return kind if _listed(DataSettings(format=kind, path=path), sounds) else None
    return None


def _name_pattern(folder: Path) -> dict[str, str]:
    """For files that are not sorted into a folder for each class."""
    names = find_files(folder)
    if len({name.partition("/")[0] for name in names if "/" in name}) > 1:
        return {}
    for expression, pattern in NAME_PATTERNS.items():
        if all(re.fullmatch(expression, name.rpartition("/")[2]) for name in names):
            return {"name": pattern}
    raise NervpyError(f"{folder}: shows no labels; put each class in a folder, or name the files LABEL_ANYTHING")


def _target(utterances: list[Utterance], offered: str) -> tuple[str, int | None]:
    """The kind of target, and the number of classes where only the alignments show it."""
    if offered == "alignment":
        largest = -1
        has_changes = False
        for utterance in utterances:
            with suppress(NervpyError):
                if len(labels := utterance.stored["alignment"].read()):
                    largest = largest if labels.dtype == object else max(largest, int(labels.max()))
                    has_changes |= bool((labels != labels[0]).any())
        if largest >= 0 or has_changes:
            return "alignment", max(largest + 1, 2) if largest >= 0 else None
    labels_seen = Counter(str(utterance.fields.get("label")) for utterance in utterances)
    has_labels = "label" in utterances[0].fields
    is_own_column = has_labels and any(u.fields.get("label") != u.fields.get("text") for u in utterances)
    are_words = has_labels and all(len(label.split()) == 1 for label in labels_seen)
    are_classes = offered == "label" or is_own_column or (are_words and 2 * len(labels_seen) <= len(utterances))
    return "label" if are_classes else "transcript", None
