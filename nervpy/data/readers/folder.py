"""A folder of audio files, labelled by subfolder, by name, or by a transcript beside each."""

import re
from pathlib import Path
from typing import Any

from nervpy.data.clips import find_files, holds_files
from nervpy.data.join import join
from nervpy.data.keywords import for_spotting
from nervpy.data.readers import Request, Splits
from nervpy.data.recordings import AudioFile
from nervpy.data.splits import stem
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, abridge
from nervpy.files import read_text

SPLIT_FOLDERS = {"train", "training", "valid", "validation", "val", "dev", "test", "testing", "eval"}
FIELD = re.compile(r"\{(\w*)(:d)?\}")


def offers(path: Path) -> set[str]:
    if not holds_files(path):
        return set()
    return {"audio", "transcript" if (path / find_files(path)[0]).with_suffix(".txt").is_file() else "label"}


def read(request: Request) -> Splits:
    request.offer(("audio", "clean", "label", "transcript"))
    settings = request.settings
    root = request.path
    wanted = set(request.sources.values())
    keys = find_files(root)
    fields = _fields(root, keys, settings.name)
    problems: dict[str, str] = {}
    if "transcript" in wanted and not settings.join:
        for key, found in zip(keys, fields):
            try:
                found["text"] = found.get("text") or read_text((root / key).with_suffix(".txt"))
            except NervpyError as error:
                problems[key] = str(error)
    if "clean" in wanted and not (settings.clean or settings.mix):
        raise NervpyError("an input with the source clean needs a folder data.clean, or noise from [data.mix]")
    if settings.keywords and (settings.join or settings.clean):
        raise NervpyError("data.keywords cannot be used with data.join or data.clean")
    if settings.clean and settings.join:
        raise NervpyError("data.join cannot be used with data.clean; mix noise in with [data.mix] instead")
    if "label" in wanted and {str(found.get("label")).lower() for found in fields} <= SPLIT_FOLDERS:
        advice = 'set data.name = "{set}/{label}/{}", and split by rules on set'
        raise NervpyError(f"{root}: its top folders are splits, not classes; {advice}")
    twins = _twins(keys, settings.clean) if settings.clean else [None] * len(keys)
    splits = request.divide(
        [Utterance(k, f, AudioFile(root / k), twin, problem=problems.get(k)) for k, f, twin in zip(keys, fields, twins)]
    )
    if settings.join:
        splits = {
            name: join(words, settings.join, name, getattr(settings.join, name)) for name, words in splits.items()
        }
    if settings.keywords:
        splits = {name: for_spotting(words, settings.keywords, name) for name, words in splits.items()}
    return splits


def _fields(root: Path, keys: list[str], pattern: str) -> list[dict[str, Any]]:
    """What each file's place and name say about it."""
    fields: list[dict[str, Any]] = [{"label": stem(key).partition("/")[0]} if "/" in key else {} for key in keys]
    if not pattern:
        return fields
    expression, numbers = _compile(pattern)
    depth = pattern.count("/") + 1
    matches = [expression.fullmatch("/".join(stem(key).split("/")[-depth:])) for key in keys]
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
