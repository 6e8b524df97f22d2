"""Finds the training set among what a folder holds, and the sets that are held out from it."""

import re
from pathlib import Path
from typing import NamedTuple

from nervpy.advice import option
from nervpy.data import readers
from nervpy.data.clips import find_files, holds_files
from nervpy.data.paths import files_like
from nervpy.data.readers import manifest
from nervpy.data.settings import DataSettings
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, abridge

SPLIT_WORDS = {"train": "train|training", "valid": "valid|validation|val|dev|cv", "test": "test|testing|eval"}


class Corpus(NamedTuple):
    path: Path
    format: str


def find_sets(root: Path) -> dict[str, Corpus]:
    """The training corpus, and that of any other split that has its own."""
    if kind := readers.detect(root, loose_files=False):
        return {"train": Corpus(root, kind)}
    children = files_like(root, "*")
    named = {split: _corpora([k for k in children if _is_named(k, words)]) for split, words in SPLIT_WORDS.items()}
    sets = [corpus.path for found in named.values() for corpus in found]
    rest = [child for child in children if child not in sets]
    if _is_a_class(named["train"], sets, rest):
        return {"train": Corpus(root, "folder")}
    if sets and not named["train"]:
        _refuse_unreadable_training_set(rest, sets)
    candidates = named["train"] or _corpora([child for child in rest if child.is_file()])
    if len(candidates) > 1:
        names = abridge(corpus.path.name for corpus in candidates)
        raise NervpyError(f"{root}: holds {names}; point {option('data')} at the one to train on")
    if candidates:
        train = candidates[0]
        alike = {split: [k for k in found if k.format == train.format and k != train] for split, found in named.items()}
        return {"train": train} | {split: found[0] for split, found in alike.items() if found}
    if held_out := [k.path.name for found in named.values() for k in found if k.format not in readers.LOOSE_FILES]:
        raise NervpyError(
            f"{root}: holds {abridge(held_out)}, but no training set; point {option('data')} at the one to train on"
        )
    if not (kind := readers.detect(root)):
        raise NervpyError(f"{root}: is no Kaldi directory, HTK list, manifest, or folder of audio or text")
    return {"train": Corpus(root, kind)}


def listed(settings: DataSettings, sources: set[str]) -> list[Utterance]:
    """All of one corpus."""
    return readers.read(readers.Request(settings, {k: k for k in sources}, 1, all_as_test=True))["test"]


def _is_named(path: Path, words: str) -> bool:
    return bool(re.search(rf"(^|[-_.])({words})([-_.\d]|$)", path.name.lower()))


def _is_just_named(path: Path, words: str) -> bool:
    return bool(re.fullmatch(words, path.name.lower().partition(".")[0]))


def _corpora(paths: list[Path]) -> list[Corpus]:
    found = []
    for path in paths:
        kind = readers.detect(path, loose_files=path.is_dir())
        if kind and (path.is_dir() or _lists_utterances(path, kind)):
            found.append(Corpus(path, kind))
    return found


def _lists_utterances(file: Path, kind: str) -> bool:
    """A folder may hold a table that is about something else. A fault in one that is about the corpus is an error."""
    sounds = readers.reader(kind).offers(file) & {"audio", "features"}
    try:
        return bool(listed(DataSettings(format=kind, path=file), sounds))
    except NervpyError:
        if kind != "manifest" or _is_just_named(file, "|".join(SPLIT_WORDS.values())) or manifest.names_audio(file):
            raise
        return False


def _refuse_unreadable_training_set(paths: list[Path], held_out: list[Path]) -> None:
    """One that is named as such, and is a folder or a file of the same kind as a set that is held out."""
    kinds = {path.is_dir() or path.suffix.lower() for path in held_out}
    for path in paths:
        if _is_named(path, SPLIT_WORDS["train"]) and (path.is_dir() or path.suffix.lower()) in kinds:
            raise NervpyError(f"{path}: is named as the training set, but holds no corpus that can be read")


def _is_a_class(trains: list[Corpus], sets: list[Path], rest: list[Path]) -> bool:
    """Whether a folder that is called train holds the sounds of trains, beside those of other classes."""
    is_flat = any(k.format == "folder" and not any("/" in name for name in find_files(k.path)) for k in trains)
    if not is_flat or any("transcript" in readers.reader("folder").offers(path) for path in sets):
        return False
    return any(path.is_dir() and not path.name.startswith("_") and holds_files(path) for path in rest)
