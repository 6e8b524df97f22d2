"""A manifest with a row for each utterance: JSON Lines as NeMo's, CSV or JSON as SpeechBrain's, or your own."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nervpy.data.audio import Span
from nervpy.data.paths import Resolver
from nervpy.data.readers import Request, Splits, lhotse
from nervpy.data.recordings import AudioFile
from nervpy.data.rows import Row, folded, read_rows
from nervpy.data.settings import ColumnSettings
from nervpy.data.speech_files.tables import by_key
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, located, unknown
from nervpy.files import first_line

SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".tsv"}
SECONDS = ("time", "s", "sec", "secs", "seconds", "time_s")
OTHER_UNITS = re.compile(r"(offset|start|begin|end)_(time_)?(ms|msec|milliseconds|samples?|frames?)")
# For each role, the names that its column usually has. The first that a manifest has is taken.
USUAL = {
    "audio": "audio_filepath wav audio audio_path audio_file wav_path wav_filename "
    "path filepath file_path file_name filename file",
    "key": "id key utt_id utterance_id",
    "label": "label class category command keyword",
    "text": "text wrd words transcript transcription sentence",
    "speaker": "speaker spk_id speaker_id spk client_id",
    "start": "offset start begin" + "".join(f" {k}_{unit}" for k in ("offset", "start", "begin") for unit in SECONDS),
    "end": "end" + "".join(f" end_{unit}" for unit in SECONDS),
    "duration": "duration" + "".join(f" duration_{unit}" for unit in SECONDS),
    "stop": "stop",
}


def offers(path: Path) -> set[str]:
    is_text = path.suffix.lower() == ".txt"
    if not path.is_file() or (SUFFIXES.isdisjoint(map(str.lower, path.suffixes)) and not is_text):
        return set()
    if lhotse.offers(path) or (is_text and not _has_audio_header(path)):
        return set()
    try:
        roles = _table(path, ColumnSettings())[1]
    except NervpyError:  # a recipe may name the columns, and otherwise `read` says what is wrong
        return {"audio", "label", "transcript"}
    return {"audio", *["label"] * ("label" in roles or "text" in roles), *["transcript"] * ("text" in roles)}


def _has_audio_header(path: Path) -> bool:
    """A spreadsheet saves a tab-separated table as .txt, which prose has too."""
    cells = first_line(path).split("\t")
    return len(cells) > 1 and not set(map(folded, cells)).isdisjoint(USUAL["audio"].split())


def read(request: Request) -> Splits:
    request.offer(("audio", "label", "transcript"))
    path, settings = request.path, request.settings
    rows, roles = _table(path, settings.columns or ColumnSettings(), is_another=request.all_as_test)
    if "label" not in roles and "text" in roles:
        roles["label"] = roles["text"]
    needed = [
        "audio",
        *["text"] * request.wants("transcript"),
        *["label"] * (request.wants("label") and "label" in roles),
    ]
    for role in (role for role in needed if role not in roles):
        raise NervpyError(f'{path}: has no {role} column; name it, as in columns = {{ {role} = "NAME" }} under [data]')
    names = {name: None for _, row in rows for name in row}
    for name in (name for name in names if OTHER_UNITS.fullmatch(name) and "start" not in roles):
        advice = "give start and end in seconds, or start and stop in samples"
        raise NervpyError(f"{path}: its column {name} seems to cut the audio, in units that are not read; {advice}")
    numeric = {name for name in names if all(re.fullmatch(r"-?\d{1,18}", str(row.get(name))) for _, row in rows)}
    resolve = Resolver(path, settings.base)

    def utterance(place: str, row: Row) -> tuple[str, Utterance, str]:
        given = {role: _text(row.get(column)) for role, column in roles.items()}
        with located(place):
            span = _span(given)
        fields: dict[str, Any] = {name: int(row[name]) if name in numeric else _text(row.get(name)) for name in names}
        fields |= {role: given[role] for role in ("label", "text", "speaker") if role in given}
        key = given.get("key") or given["audio"].replace("\\", "/") + (f"@{span.start:.10g}" if span else "") or place
        try:
            for role in needed:
                if row.get(roles[role]) is None or not (given[role] or role == "text"):
                    raise NervpyError(f"{place} has no {roles[role]}")
            return key, Utterance(key, fields, AudioFile(resolve(given["audio"]), span)), place
        except NervpyError as error:
            return key, Utterance(key, fields, problem=str(error)), place

    return request.divide(list(by_key(utterance(*each) for each in rows).values()))


def _table(
    path: Path, columns: ColumnSettings, is_another: bool = False
) -> tuple[list[tuple[str, Row]], dict[str, str]]:
    """The rows, and the column for each role that has one. Another corpus than the recipe's may lack its columns."""
    chosen = {role: folded(name) for role, name in vars(columns).items() if name}
    usual_audio = USUAL["audio"].split()
    rows = read_rows(path, [chosen["audio"], *usual_audio * is_another] if "audio" in chosen else usual_audio)
    names = {name for _, row in rows for name in row}
    for role, name in chosen.items():
        if name not in names and not is_another:
            raise NervpyError(f"{path}: data.columns.{role}: {unknown('column', name, names)}")
    free = {name for name in names - set(chosen.values()) if any(_text(row.get(name)) for _, row in rows)}
    usual = {role: name for role, text in USUAL.items() for name in reversed(text.split()) if name in free}
    return rows, usual | {role: name for role, name in chosen.items() if name in names}


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _span(given: Mapping[str, str]) -> Span | None:
    """With a `stop`, it is in samples. A duration alone is a rounded length, and cuts nothing."""
    if given.get("stop"):
        return Span(_number(given, "start"), _number(given, "stop"), in_samples=True)
    start = _number(given, "start")
    if given.get("end"):
        return Span(start, None if _number(given, "end") == -1 else _number(given, "end"))
    if given.get("start"):
        return Span(start, start + _number(given, "duration") if given.get("duration") else None)
    return None


def _number(given: Mapping[str, str], role: str) -> float:
    text = given.get(role) or "0"
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise NervpyError(
            f"its {role}, {text}, could have a decimal comma or a thousands separator; write it with a point"
        )
    try:
        if math.isfinite(number := float(text.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise NervpyError(f"its {role} must be a number, not {text!r}")
