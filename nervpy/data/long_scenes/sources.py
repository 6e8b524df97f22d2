"""Lists the recordings that long scenes are made of. Each has a `role`, a `folder` and a `run` among its fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nervpy.cumat import Matrix
from nervpy.data.audio import Span
from nervpy.data.clips import find_files, holds_files
from nervpy.data.keywords import UNKNOWN, named_for_spotting
from nervpy.data.recordings import AudioFile
from nervpy.data.settings import DataSettings
from nervpy.data.splits import divide, stem
from nervpy.data.timed_labels import SPEECH, Timed, has_times, read_audacity, read_rttm
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, abridge
from nervpy.files import read_text

VOICE, OTHER, NOISE = "voice", "other", "noise"
# Files whose names are neighbours often share a speaker, so they are held out in runs.
RUNS = 40
HELD_OUT = {"valid": "run % 10 == 4", "test": "run % 20 == 9"}
FEW_FILES = 10  # so few are each cut into these shares instead, which stand for these runs
SHARES = {0: (0.0, 0.8), 4: (0.8, 0.9), 9: (0.9, 1.0)}


@dataclass(frozen=True, eq=False)
class ShareOfFile(AudioFile):
    share: tuple[float, float] = (0.0, 1.0)

    @property
    def name(self) -> str:
        return f"{super().name} from {self.share[0]:.0%} to {self.share[1]:.0%}"

    @cached_property
    def seconds_in_file(self) -> Span:
        samples, rate = super()._samples()
        first, last = self.share
        return Span(first * len(samples) / rate, last * len(samples) / rate)

    def _samples(self) -> tuple[Matrix, int]:
        samples, rate = super()._samples()
        return samples[int(self.share[0] * len(samples)) : int(self.share[1] * len(samples))], rate


def gather(
    settings: DataSettings, root: Path, listed: Callable[[], list[Utterance]], all_as_test: bool
) -> dict[str, list[Utterance]]:
    """`listed` reads the corpus, unless that is one audio file. Another corpus is heard with the test's noise."""
    assert settings.long_scenes
    is_word, is_file = settings.long_scenes.is_word, settings.format == "folder" and root.is_file()
    voices = files_in(root) if is_file else listed()
    voices = voices if is_word else with_timed_labels(root, voices, settings.format == "manifest")
    voices = _in_runs(voices, VOICE, "", may_cut=not (is_word or all_as_test))
    splits = {"test": voices} if all_as_test else divide(voices, settings.train, settings.valid, settings.test)
    if settings.keywords:
        named = {split: named_for_spotting(words, settings.keywords, split) for split, words in splits.items()}
        splits = {split: list(map(_with_keyword, words)) for split, words in named.items()}
    own = {each.audio.path.resolve() for each in voices if isinstance(each.audio, AudioFile)}
    more = {} if all_as_test else settings.more
    for role, folders in ((VOICE, more), (OTHER, settings.others), (NOISE, settings.noise)):
        for name, path in (folders or {}).items():
            files = [each for each in files_in(path) if each.audio.path.resolve() not in own]  # type: ignore[union-attr]
            files = with_timed_labels(path, files) if role == VOICE and not is_word else files
            files = _in_runs(files, role, name, may_cut=role != VOICE or not is_word)
            rules = {split: rule for split, rule in HELD_OUT.items() if getattr(settings, split)}
            shares = divide(files, None, rules.get("valid", False), rules.get("test", False))
            for split, utterances in splits.items():
                utterances += shares.get(split) or shares.get("valid", []) * all_as_test
    return splits


def is_further(utterance: Utterance) -> bool:
    """Whether it is from another folder than data.path."""
    return "role" in utterance.fields and bool(utterance.fields.get("folder"))


def _with_keyword(word: Utterance) -> Utterance:
    label = word.fields.get("label")
    return replace(word, fields={**word.fields, **({"role": OTHER} if label == UNKNOWN else {"keyword": str(label)})})


def with_timed_labels(root: Path, utterances: Sequence[Utterance], are_rows: bool = False) -> list[Utterance]:
    """The field `timed` gets them, from a manifest's rows, from RTTM files, or from NAME.txt beside each recording."""
    if are_rows and all(_is_a_labelled_part(each) for each in utterances if not each.problem):
        return _joined_rows(utterances)
    files = {each: each.audio.path for each in utterances if isinstance(each.audio, AudioFile)}
    rttms = [root / name for name in find_files(root, (".rttm",))] if holds_files(root, (".rttm",)) else []
    rttms += [beside for beside in [root.with_suffix(".rttm")] if root.is_file() and beside.is_file()]
    turns = {recording: own for file in rttms for recording, own in read_rttm(file).items()}
    texts = {each: text for each, file in files.items() if (text := file.with_suffix(".txt")).is_file()}
    if not rttms and not any(has_times(read_text(text)) for text in texts.values()):
        return list(utterances)
    found: dict[Utterance, Sequence[Timed]] = {
        each: turns[name] for each, file in files.items() if (name := stem(file.name)) in turns
    }
    found |= {each: list(read_audacity(text).values()) for each, text in texts.items() if each not in found}
    if bare := [each.key for each in files if each not in found]:
        advice = "for a recording with nothing to mark, put an empty NAME.txt beside it"
        raise NervpyError(f"{root}: has timed labels, but none for {abridge(bare)}; {advice}")
    return [_timed(each, found.get(each, ())) for each in utterances]


def _timed(utterance: Utterance, labels: Sequence[Timed]) -> Utterance:
    named = [each._replace(label=each.label or SPEECH) for each in labels]
    return replace(utterance, fields={**utterance.fields, "timed": named})


def _is_a_labelled_part(utterance: Utterance) -> bool:
    span = utterance.audio.span if isinstance(utterance.audio, AudioFile) else None
    is_timed = span is not None and span.end is not None and not span.in_samples
    return is_timed and "label" in utterance.fields and "text" not in utterance.fields


def _joined_rows(rows: Sequence[Utterance]) -> list[Utterance]:
    labels: dict[Path, list[Timed]] = {}
    firsts: dict[Path, Utterance] = {}
    for row in rows:
        if isinstance(row.audio, AudioFile) and row.audio.span:
            start, end = row.audio.span.start, row.audio.span.end or 0
            labels.setdefault(row.audio.path, []).append(Timed(start, end, str(row.fields["label"])))
            firsts.setdefault(row.audio.path, replace(row, audio=AudioFile(row.audio.path)))
    return [*(_timed(first, labels[file]) for file, first in firsts.items()), *(row for row in rows if row.problem)]


def files_in(path: Path) -> list[Utterance]:
    if path.is_file():
        return [Utterance(path.name, {}, AudioFile(path))]
    return [Utterance(key, {}, AudioFile(path / key)) for key in find_files(path)]


def _in_runs(utterances: Sequence[Utterance], role: str, folder: str, may_cut: bool) -> list[Utterance]:
    def marked(utterance: Utterance, run: int, mark: str = "") -> Utterance:
        fields: Mapping[str, object] = {**utterance.fields, "role": role, "folder": folder, "run": run}
        key = f"{folder}/{utterance.key}" if folder else utterance.key
        return replace(
            utterance, key=key + mark, fields=fields, short_key=utterance.short_key and utterance.short_key + mark
        )

    if may_cut and len(utterances) < FEW_FILES and all(_is_whole_file(each) for each in utterances):
        return [
            replace(marked(each, run, f" from {share[0]:.0%}"), audio=ShareOfFile(each.audio.path, share=share))  # type: ignore[union-attr]
            for each in utterances
            for run, share in SHARES.items()
        ]
    ordered = sorted(utterances, key=lambda each: (each.key.rpartition("/")[2], each.key))
    runs = min(RUNS, len(ordered))
    return [marked(each, rank * runs // len(ordered)) for rank, each in enumerate(ordered)]


def _is_whole_file(utterance: Utterance) -> bool:
    audio = utterance.audio
    return type(audio) is AudioFile and (audio.span, audio.channel, audio.offset) == (None, None, None)
