"""Looks at a corpus, to find the [data] table that reads it and the task that its labels set."""

import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from nervpy import terminal
from nervpy.data import readers
from nervpy.data.audio import AudioFormat
from nervpy.data.clips import find_files
from nervpy.data.settings import DataSettings
from nervpy.data.sounds import corpus_sample_rate
from nervpy.data.splits import SplitTable, divide
from nervpy.data.utterance import Utterance, spread_over
from nervpy.errors import NervpyError, located
from nervpy.wizard import audio_folders, labelling
from nervpy.wizard.corpus_sets import SPLIT_WORDS, find_sets, listed
from nervpy.wizard.speaker_splits import speaker_splits
from nervpy.wizard.toml_text import inline, under_root

TARGETS = {"alignment": "alignments", "transcript": "transcripts", "label": "labels"}  # the richest first
SPLIT_LISTS = {"valid": "validation_list.txt", "test": "testing_list.txt"}  # Speech Commands'
SPLIT_FIELDS = ("split", "set", "subset", "partition")
SPEECH_RATE = 16_000  # filters spread over more would leave few for speech
MANY_SPEAKERS = 10


class Survey(NamedTuple):
    data: dict[str, Any]  # with paths as Path
    sources: set[str]  # that the recipe should use
    utterances: list[Utterance]
    classes: int | None = None  # of Kaldi's alignments
    units: str | None = None  # of transcripts
    seconds: float | None = None  # of a typical recording
    sample_rate: int | None = None
    lexicon: str | None = None


def survey(root: Path, wanted: Sequence[str] | None = None) -> Survey:
    """The target is the first source of `wanted` that the corpus has, if any are named. By default it is worked out."""
    sets = find_sets(root)
    path, kind = sets.pop("train")
    data: dict[str, Any] = {"format": kind, "path": path} | {name: {"path": k.path} for name, k in sets.items()}
    offered = readers.reader(kind).offers(path)
    if kind in ("arrays", "text"):
        return Survey(data, offered, [])
    if kind == "folder":
        data |= _folder_keys(path, offered, wanted)
    target = _first_offered(path, offered, wanted)
    settings = DataSettings(format=kind, path=path, name=data.get("name", ""))
    sounds = {_sound_source(settings, offered)} | (offered & {"ivector"})
    sources = sounds | {target} if target else sounds
    everything = listed(settings, sources)
    if not (utterances := [utterance for utterance in everything if not utterance.problem]):
        raise NervpyError(f"{everything[0].key}: {everything[0].problem}")
    held_out = [k for each in sets.values() for k in listed(replace(settings, path=each.path), sounds) if not k.problem]
    is_aligned, classes = labelling.frame_classes(utterances) if target == "alignment" else (False, None)
    with located(path):
        if wanted is None and target != "label" and not is_aligned:
            target = labelling.label_or_transcript(utterances, are_folders=kind == "folder")
        units = _checked_units(target, utterances, held_out)
        lexicon = labelling.lexicon_for(path, utterances) if units and kind == "sphinx" else None
    rate = corpus_sample_rate(utterances) if "audio" in sounds and target else None
    if rate and rate > SPEECH_RATE:
        data["sample_rate"] = rate = SPEECH_RATE
    seconds = _typical_seconds(utterances, rate) if rate and target == "label" else None
    data |= {split: rule for split, rule in _split_rules(utterances).items() if split not in data}
    data |= _by_speaker(data, everything, has_classes=target == "label")
    found = Survey(data, sounds | {target} if target else sounds, utterances, classes, units, seconds, rate)
    return found._replace(units="phones", lexicon=inline(under_root(lexicon, root))) if lexicon else found


def _typical_seconds(utterances: list[Utterance], rate: int) -> float | None:
    lengths = []
    for recording in filter(None, (each.audio for each in spread_over(utterances))):
        with suppress(NervpyError):  # `check` tells of those that cannot be read
            lengths.append(len(recording.read(AudioFormat(rate))) / rate)
    return statistics.median(lengths) if lengths else None


def _folder_keys(path: Path, offered: set[str], wanted: Sequence[str] | None) -> dict[str, Any]:
    """The keys of [data] that a folder of audio needs."""
    keys = find_files(path)
    data: dict[str, Any] = {
        name: {"list": path / file} for name, file in SPLIT_LISTS.items() if (path / file).is_file()
    }
    if wanted is None or "transcript" in wanted:
        audio_folders.refuse_unread_labels(path, keys)
        if "transcript" in offered:
            return data
    if wanted is None:
        audio_folders.refuse_doubtful_classes(path, keys)
    pattern = audio_folders.name_pattern(keys)
    has_labels = "{label}" in pattern or len(audio_folders.class_folders(keys)) > 1
    if not has_labels and (wanted is None or "label" in wanted):
        raise NervpyError(f"{path}: shows no labels; put each class in a folder, or name the files LABEL_ANYTHING")
    return data | ({"name": pattern} if pattern else {})


def _first_offered(path: Path, offered: set[str], wanted: Sequence[str] | None) -> str | None:
    choices = list(TARGETS) if wanted is None else wanted
    target = next((source for source in choices if source in offered), None)
    if choices and not target:
        advice = f"; give {audio_folders.OWN_FORMS}" if "transcript" in choices else ""
        raise NervpyError(f"{path}: has no {' or '.join(TARGETS[k] for k in choices)} to train towards{advice}")
    return target


def _checked_units(target: str | None, utterances: list[Utterance], held_out: list[Utterance]) -> str | None:
    """Those of a transcript, after a look at whatever will be the classes."""
    if target == "label":
        labelling.require_classes(labelling.values(utterances, "label"))
        labelling.refuse_spellings(str(k.fields.get("label", "")) for k in utterances + held_out)
    return labelling.units_of(labelling.values(utterances, "text")) if target == "transcript" else None


def _by_speaker(data: dict[str, Any], utterances: list[Utterance], has_classes: bool) -> dict[str, Any]:
    """For the sets that the corpus does not choose itself."""
    missing = [split for split in ("test", "valid") if split not in data]
    speakers = set(labelling.values(utterances, "speaker")) - {""}
    if not missing or len(speakers) < 2:
        return {}
    if data.get("name", "").endswith("_{speaker}_{take:d}.wav") and len(speakers) < MANY_SPEAKERS:
        # That the names' middle part is a speaker is a guess, too weak to give up a third of the voices for.
        terminal.say(f"the names show {len(speakers)} speakers at most, so every set will have the voices of training")
        return {}
    own: dict[str, Any] = {"valid": False, "test": False}
    for split, rule in ((split, data[split]) for split in own if split in data):
        if isinstance(rule, str) or "list" in rule:
            own[split] = rule if isinstance(rule, str) else SplitTable(**rule)
    rules = speaker_splits(divide(utterances, None, **own)["train"], missing, has_classes)
    for split in (split for split in missing if split not in rules):
        terminal.say(f"no speakers can be spared for the {split} set, so it will have the voices of training")
    return rules


def _sound_source(settings: DataSettings, offered: set[str]) -> str:
    """Ready features come first, unless they are gone, as when a Kaldi directory was copied without its archives."""
    if not {"features", "audio"} <= offered:
        return "features" if "features" in offered else "audio"
    for utterance in spread_over(listed(settings, {"features"})):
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
