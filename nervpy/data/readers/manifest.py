"""A manifest with a row for each utterance: JSON Lines as NeMo's, CSV or JSON as SpeechBrain's, or your own."""

import re
from collections import Counter
from pathlib import Path

from nervpy.data import audio
from nervpy.data.paths import Resolver
from nervpy.data.readers import Request, Splits, lhotse
from nervpy.data.row_times import RowTimes
from nervpy.data.rows import DELIMITERS, Row, cell_text, folded, read_rows
from nervpy.data.settings import ColumnSettings
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, located, unknown
from nervpy.files import first_line, open_binary

type Rows = list[tuple[str, Row]]  # each with its place
SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".tsv"}
SECONDS = ("time", "s", "sec", "secs", "seconds", "time_s")
OTHER_UNITS = re.compile(r"(offset|start|begin|end)_(time_)?(ms|msec|milliseconds|samples?|frames?)")
MISTAKE_COLUMNS = ("key", "time", "reference", "result")  # together, they mark a file of `eval --errors`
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


def names_audio(path: Path) -> bool:
    """Whether a table, even one that cannot be read, begins with an audio column and audio files."""
    with open_binary(path) as file:
        head = file.read(1 << 16).decode(errors="replace").lower()
    is_json = head.lstrip("\ufeff \t\r\n").startswith(("{", "["))
    names = re.findall(r'"([^"]*)"\s*:', head) if is_json else re.split(f"[{DELIMITERS}\n]", head)
    has_column = not set(map(folded, names)).isdisjoint(USUAL["audio"].split())
    return has_column and any(suffix in head for suffix in audio.SUFFIXES)


def read(request: Request) -> Splits:
    request.offer(("audio", "label", "transcript"))
    path, settings = request.path, request.settings
    rows, roles = _table(path, settings.columns or ColumnSettings(), is_another=request.all_as_test)
    if set(MISTAKE_COLUMNS) <= rows[0][1].keys():
        rows, roles = _teachable(rows, roles, request.wants("label") and "text" not in roles)
    if "label" not in roles and "text" in roles:
        roles["label"] = roles["text"]
    needed = [
        "audio",
        *["text"] * request.wants("transcript"),
        *["label"] * (request.wants("label") and "label" in roles),
    ]
    for role in needed:
        if role not in roles:
            raise NervpyError(
                f'{path}: has no {role} column; name it, as in columns = {{ {role} = "NAME" }} under [data]'
            )
    names = {name: None for _, row in rows for name in row if name != "label" or "label" in roles}  # or it is empty
    for name in (name for name in names if OTHER_UNITS.fullmatch(name) and "start" not in roles):
        advice = "give start and end in seconds, or start and stop in samples"
        raise NervpyError(f"{path}: its column {name} seems to cut the audio, in units that are not read; {advice}")
    numeric = {name for name in names if all(re.fullmatch(r"-?\d{1,18}", str(row.get(name))) for _, row in rows)}
    resolve = Resolver(path, settings.base)
    firsts: dict[str, dict[str, str]] = {}
    utterances = []
    repeats = Counter[str]()
    for place, row in rows:
        given = {role: cell_text(row.get(column)) for role, column in roles.items()}
        with located(place):
            times = RowTimes(row, roles, request.version)
        key = given.get("key") or given["audio"].replace("\\", "/") + times.start_mark or place
        if key in firsts and not given.get("key") and times.differ_from(firsts[key]):
            key += times.end_mark
        if (first := firsts.setdefault(key, given)) is not given:
            if first != given:
                raise NervpyError(f"{place}: the key {key} comes twice, with different values")
            repeats[key] += 1
            continue
        fields: Row = {name: int(row[name]) if name in numeric else cell_text(row.get(name)) for name in names}
        fields |= {role: given[role] for role in ("label", "text", "speaker") if role in given}
        try:
            for role in needed:
                if row.get(roles[role]) is None or not (given[role] or role == "text"):
                    raise NervpyError(f"{place} has no {roles[role]}")
            times.refuse_blanks(place)
            utterances.append(Utterance(key, fields, times.part_of(resolve(given["audio"]))))
        except NervpyError as error:
            utterances.append(Utterance(key, fields, problem=str(error)))
    splits = request.divide(utterances, keys_are_paths=True)
    if "train" in splits:  # rows are repeated to weigh more in training; a score counts each once
        splits["train"] += [utterance for utterance in splits["train"] for _ in range(repeats[utterance.key])]
    return splits


def _teachable(mistakes: Rows, roles: dict[str, str], needs_label: bool) -> tuple[Rows, dict[str, str]]:
    """Of the rows of `eval --errors`. One key may have many, and a row with no audio or no label is only to be read."""
    needed = [roles.get(role, role) for role in ("audio", *["label"] * needs_label)]
    rows = [(place, row) for place, row in mistakes if all(row.get(column) for column in needed)]
    return rows, {role: column for role, column in roles.items() if column != "key"}


def _table(path: Path, columns: ColumnSettings, is_another: bool = False) -> tuple[Rows, dict[str, str]]:
    """The rows, and the column for each role that has one. Another corpus than the recipe's may lack its columns."""
    chosen = {role: folded(name) for role, name in vars(columns).items() if name}
    usual_audio = USUAL["audio"].split()
    rows = read_rows(path, [chosen["audio"], *usual_audio * is_another] if "audio" in chosen else usual_audio)
    names = {name for _, row in rows for name in row}
    for role, name in chosen.items():
        if name not in names and not is_another:
            raise NervpyError(f"{path}: data.columns.{role}: {unknown('column', name, names)}")
    free = {name for name in names - set(chosen.values()) if any(cell_text(row.get(name)) for _, row in rows)}
    usual = {role: name for role, text in USUAL.items() for name in reversed(text.split()) if name in free}
    return rows, usual | {role: name for role, name in chosen.items() if name in names}
