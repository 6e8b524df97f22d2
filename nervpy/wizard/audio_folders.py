"""What the names and the layout of a folder of audio show, and where they leave a doubt."""

import re
from collections.abc import Sequence
from pathlib import Path

from nervpy.advice import option
from nervpy.data.clips import find_files, holds_files
from nervpy.data.paths import files_like
from nervpy.data.readers import folder as folder_reader
from nervpy.data.splits import stem
from nervpy.data.timed_labels import has_times
from nervpy.errors import NervpyError, abridge
from nervpy.files import first_line

DIGITS_NAME = re.compile(r"([^_]+)_([^_]+)_[0-9]+")  # FSDD's: the label, the speaker and the take
COMMANDS_NAME = re.compile(r"[^_]+_nohash_[0-9]+")  # Speech Commands': the speaker and the take
LABELLED_NAME = re.compile(r"[^_]+_.+")
OTHER_TRANSCRIPTS = (".trans.txt", ".transcription", ".trn", ".stm", ".lab", ".textgrid", ".normalized.txt", ".wrd")
OWN_FORMS = "a transcript in NAME.txt beside each recording, or a manifest or a Kaldi directory that lists them"


def _if_classes() -> str:
    return f"If its folders or its files' names are the classes, pass {option('task', 'classify')}"


def name_pattern(keys: Sequence[str]) -> str:
    """The `data.name` that gives what the files' names show, if they show anything."""
    names = [stem(key).rpartition("/")[2] for key in keys]
    if all(map(COMMANDS_NAME.fullmatch, names)):
        return "{speaker}_nohash_{take:d}.wav"
    parts = [match.groups() for match in map(DIGITS_NAME.fullmatch, names) if match]
    is_like_digits = len(parts) == len(names)
    if len(class_folders(keys)) > 1:
        return "{}_{speaker}_{take:d}.wav" if is_like_digits and _has_speakers(keys, parts) else ""
    if is_like_digits:
        return "{label}_{speaker}_{take:d}.wav"
    return "{label}_{}.wav" if all(map(LABELLED_NAME.fullmatch, names)) else ""


def class_folders(keys: Sequence[str]) -> set[str]:
    return {key.partition("/")[0] for key in keys if "/" in key}


def _has_speakers(keys: Sequence[str], parts: Sequence[tuple[str, ...]]) -> bool:
    """Whether the first part of each name goes with its folder, and the second ranges over the folders."""
    folders = [key.partition("/")[0] for key in keys]
    labels, speakers = zip(*parts)
    are_labels = len(set(zip(folders, labels))) == len(set(folders))
    return are_labels and 1 < len(set(speakers)) < len(set(zip(folders, speakers)))


def refuse_unread_labels(path: Path, keys: list[str]) -> None:
    """Labels in a form that is not read must not be passed over for the names of folders."""
    beside = folder_reader.text_files(path, keys)
    for file in beside.values():
        if has_times(first_line(file)):
            manifest = "list the parts in a manifest with the columns path, start, end and label or text"
            advice = f"to label frames, pass {option('task', 'vad')}; otherwise {manifest}"
            raise NervpyError(
                f"{file}: holds timed labels, as Audacity's do, not a transcript; {advice}. {_if_classes()}"
            )
    if 2 * len(beside) > len(keys):
        return
    if beside:
        share = f"only {len(beside):,} of its {len(keys):,} recordings have a .txt file beside them"
        raise NervpyError(f"{path}: {share}; to transcribe, each needs one. {_if_classes()}")
    if found := _other_transcripts(path, keys):
        advice = f"to transcribe, give {OWN_FORMS}. {_if_classes()}"
        raise NervpyError(f"{path}: has transcripts in a form that is not read ({found}); {advice}")


def refuse_doubtful_classes(path: Path, keys: Sequence[str]) -> None:
    """With folders in folders, the top ones are as likely to be speakers or sets."""
    if 2 * sum(key.count("/") > 1 for key in keys) > len(keys):
        raise NervpyError(
            f"{path}: its recordings lie in folders within folders; are {abridge(sorted(class_folders(keys)), 3)} "
            f"the classes? If so, pass {option('task', 'classify')}. To transcribe, give {OWN_FORMS}"
        )


def _other_transcripts(path: Path, keys: Sequence[str]) -> Path | None:
    """Among the audio as in LibriSpeech, in a folder etc as in Sphinx, or in a twin of the folder as in VCTK."""
    if holds_files(path, OTHER_TRANSCRIPTS):
        return path / find_files(path, OTHER_TRANSCRIPTS)[0]
    for above in (path, *path.resolve().parents[:2]):
        twin = (above / "txt" / keys[0]).with_suffix(".txt")
        if found := files_like(above / "etc", "*.transcription") or [twin] * twin.is_file():
            return found[0]
    return None
