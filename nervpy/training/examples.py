"""`data.examples`: further recordings for training alone, such as those that `eval --errors` has listed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nervpy.advice import option
from nervpy.data import readers
from nervpy.data.inputs import Input
from nervpy.data.inputs.activity import NONE, ActivityInput
from nervpy.data.long_scenes.sources import NOISE, OTHER, VOICE
from nervpy.data.recordings import AudioFile
from nervpy.data.speech_files.tables import matching
from nervpy.data.splits import field_of
from nervpy.data.timed_labels import Timed
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, abridge, located
from nervpy.recipe.recipe import Recipe

FOLDER = "examples"


def further_examples(recipe: Recipe, inputs: Mapping[str, Input], splits: readers.Splits) -> list[Utterance]:
    if not (pattern := recipe.data.examples):
        return []
    with located(recipe.document.place(("data", "examples"))):
        matches = [pattern] if pattern.is_dir() else matching(pattern)
    examples = []
    for path in matches:
        listed = _listed(recipe, inputs, path)
        _refuse_held_out(path, listed, splits)
        examples += [replace(each, key=f"{path.name}: {each.key}", short_key="") for each in listed]
    return examples


def _listed(recipe: Recipe, inputs: Mapping[str, Input], path: Path) -> list[Utterance]:
    scenes, kind = recipe.data.long_scenes, readers.detect(path) or recipe.data.format
    name = recipe.data.name if kind == recipe.data.format else ""
    unset = dict.fromkeys([*readers.COMPANIONS, "base", "columns"])
    settings = replace(recipe.data, format=kind, path=path, name=name, **unset)  # type: ignore[arg-type]
    sources = {name: each.source for name, each in inputs.items()}
    if scenes:
        if kind != "manifest":
            raise NervpyError(
                f"{path}: long scenes take a manifest as data.examples, and folders as data.more or others"
            )
        settings = replace(settings, long_scenes=None, more=None, others=None, noise=None, keywords=None)
        sources = {"audio": "audio"} | ({"label": "label"} if "activity" in sources.values() else {})
    request = readers.Request(settings, sources, recipe.run.streams(), all_as_test=True, is_another=True)
    listed = readers.read(request)["test"]
    activity = next((each for each in inputs.values() if isinstance(each, ActivityInput)), None)
    return [_for_scenes(each, activity, scenes.is_word) for each in listed] if scenes else listed


def _for_scenes(example: Utterance, activity: ActivityInput | None, is_word: bool) -> Utterance:
    label, fields = field_of(example, "label" if activity else ""), dict[str, object](role=VOICE, folder=FOLDER)
    if activity and is_word:
        fields |= {"keyword": label} if label in (activity.settings.classes or ()) else {"role": OTHER}
    elif activity:
        fields |= {"role": NOISE} if label == NONE else {"timed": [Timed(0, math.inf, label)]}
    return replace(example, fields=fields)


def _refuse_held_out(path: Path, examples: list[Utterance], splits: readers.Splits) -> None:
    by_file: dict[Path, list[tuple[str, AudioFile]]] = {}
    for example in examples:
        if isinstance(example.audio, AudioFile):
            by_file.setdefault(example.audio.path.resolve(), []).append((example.key, example.audio))
    for split in (name for name in splits if name != "train"):
        held_out = (each.audio for each in splits[split] if isinstance(each.audio, AudioFile))
        keys = [key for audio in held_out for key, own in by_file.get(audio.path.resolve(), ()) if _overlap(own, audio)]
        if keys:
            advice = f"score other recordings with {option('data')} and take their errors, or change data.{split}"
            cause = f"has recordings of the {split} set ({abridge(keys, 3)}), whose score would then mean nothing"
            raise NervpyError(f"{path}: {cause}; {advice}")


def _overlap(first: AudioFile, second: AudioFile) -> bool:
    if not (a := first.seconds_in_file) or not (b := second.seconds_in_file):
        return first.name == second.name
    return max(a.start, b.start) < min(a.end or math.inf, b.end or math.inf)
