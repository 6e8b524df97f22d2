"""A folder of audio files, labelled by subfolder, by name, or by a transcript beside each."""

import re
from pathlib import Path
from typing import Any

from nervpy.data.clips import find_files, holds_files
from nervpy.data.readers import Request, Splits
from nervpy.data.recordings import AudioFile
from nervpy.data.splits import stem
from nervpy.data.timed_labels import has_times
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, abridge
from nervpy.files import read_text

SPLIT_FOLDERS = {"train", "training", "valid", "validation", "val", "dev", "test", "testing", "eval"}
FIELD = re.compile(r"\{(\w*)(:d)?\}")


def offers(path: Path) -> set[str]:
    if not holds_files(path):
        return set()
    return {"audio", "label", "transcript"} if text_files(path, find_files(path)) else {"audio", "label"}


def text_files(root: Path, keys: list[str]) -> dict[str, Path]:
    """The .txt file beside each audio file that has one."""
    names = find_files(root, (".txt",)) if holds_files(root, (".txt",)) else []
    by_stem = {name.rpartition(".")[0]: name for name in names}
    return {key: root / name for key in keys if (name := by_stem.get(key.rpartition(".")[0]))}


def read(request: Request) -> Splits:
    request.offer(("audio", "clean", "label", "transcript"))
    settings = request.settings
    root = request.path
    wanted = set(request.sources.values())
    keys = find_files(root)
    fields = _fields(root, keys, _pattern(request, keys))
    problems: dict[str, str] = {}
    if "transcript" in wanted:
        beside = text_files(root, keys)
        for key, found in zip(keys, fields):
            file = beside.get(key) or (root / key).with_suffix(".txt")
            try:
                found["text"] = found.get("text") or read_text(file)
                if request.version > 1 and has_times(str(found["text"])):
                    problems[key] = f"{file} holds timed labels, not a transcript"
            except NervpyError as error:
                problems[key] = str(error)
    if "clean" in wanted and not (settings.clean or settings.mix):
        raise NervpyError("an input with the source clean needs a folder data.clean, or noise from [data.mix]")
    needs_labels = "label" in wanted and not (settings.join and "text" in fields[0])
    if needs_labels and {str(found.get("label")).lower() for found in fields} <= SPLIT_FOLDERS:
        advice = 'set data.name = "{set}/{label}/{}", and split by rules on set'
        raise NervpyError(f"{root}: its top folders are splits, not classes; {advice}")
    twins = _twins(keys, settings.clean) if settings.clean else [None] * len(keys)
    return request.divide(
        [Utterance(k, f, AudioFile(root / k), twin, problem=problems.get(k)) for k, f, twin in zip(keys, fields, twins)]
    )


def _pattern(request: Request, keys: list[str]) -> str:
    """The recipe's pattern binds a corpus that is only scored no further than its labels need it."""
    pattern = request.settings.name
    if not (pattern and request.all_as_test):
        return pattern
    fits = list(map(bool, _matches(keys, pattern)))
    if all(fits):
        return pattern
    if not (request.wants("label", "transcript") and re.search(r"\{(label|text)\b", pattern)):
        return ""
    has_own_labels = all("/" in key for key in keys) or text_files(request.path, keys)
    return "" if request.is_another and has_own_labels and not any(fits) else pattern


def _matches(keys: list[str], pattern: str) -> list[re.Match[str] | None]:
    expression, _ = _compile(pattern)
    depth = pattern.count("/") + 1
    return [expression.fullmatch("/".join(stem(key).split("/")[-depth:])) for key in keys]


def _fields(root: Path, keys: list[str], pattern: str) -> list[dict[str, Any]]:
    """What each file's place and name say about it."""
    fields: list[dict[str, Any]] = [{"label": stem(key).partition("/")[0]} if "/" in key else {} for key in keys]
    if not pattern:
        return fields
    _, numbers = _compile(pattern)
    matches = _matches(keys, pattern)
    if strays := [key for key, match in zip(keys, matches) if not match]:
        raise NervpyError(f"{root}: the pattern data.name, {pattern!r}, does not fit {abridge(strays)}")
    for found, match in zip(fields, filter(None, matches)):
        found |= {name: int(text) if name in numbers else text for name, text in match.groupdict().items()}
    return fields


def _compile(pattern: str) -> tuple[re.Pattern[str], set[str]]:
    """`{name}` is any text, `{name:d}` a number and `{}` a part to pass over. Any audio suffix fits any other."""
    parts = FIELD.split(stem(pattern))
    texts, fields = parts[::3], list(zip(parts[1::3], parts[2::3]))
    names = [name for name, _ in fields if name]
    has_stray_braces = any("{" in text or "}" in text for text in texts)
    if has_stray_braces or len(set(names)) < len(names) or not all(map(str.isidentifier, names)):
        raise NervpyError(f"data.name: write each field of {pattern!r} once, as {{name}} or {{name:d}}")
    groups = [f"({f'?P<{name}>' if name else '?:'}{'[0-9]+' if number else '[^/]+?'})" for name, number in fields]
    expression = "".join(re.escape(text) + group for text, group in zip(texts, [*groups, ""]))
    return re.compile(expression), {name for name, number in fields if number}


def _twins(keys: list[str], folder: Path) -> list[AudioFile | None]:
    twins = {stem(name): folder / name for name in find_files(folder)}
    if lonely := [key for key in keys if stem(key) not in twins]:
        raise NervpyError(f"{folder}: has no clean twin of {abridge(lonely)}")
    return [AudioFile(twins[stem(key)]) for key in keys]
