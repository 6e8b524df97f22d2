"""The CSV file of `eval --errors`. It is also a manifest of the audio that was got wrong."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from nervpy.data.cells import as_cell
from nervpy.data.readers.manifest import MISTAKE_COLUMNS
from nervpy.data.recordings import AudioFile
from nervpy.tasks.reading.mistakes import Mistake

TO_THE_END = -1  # as manifests have it


def as_csv(mistakes: Iterable[Mistake]) -> tuple[bytes, int]:
    """With the count of its rows. The worst come first, and a column that no row has is left out."""
    rows = [_row(each) for each in sorted(mistakes, key=lambda mistake: mistake.rank, reverse=True)]
    used = {name for row in rows for name, value in row.items() if value is not None}
    if all(row["start"] in (0, None) and row["end"] in (TO_THE_END, None) for row in rows):
        used -= {"start", "end"}
    columns = [name for name in (rows[0] if rows else MISTAKE_COLUMNS) if name in used or name in MISTAKE_COLUMNS]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(columns)
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig", "backslashreplace"), len(rows)  # without the mark, Excel guesses


def _row(mistake: Mistake) -> dict[str, Any]:
    utterance = mistake.utterance
    own = dict(zip(MISTAKE_COLUMNS, (utterance.key, mistake.time, mistake.reference, mistake.result)))
    own |= {"errors": mistake.errors, "confidence": mistake.confidence, "speaker": utterance.fields.get("speaker")}
    return own | _excerpt(mistake) | {"label": mistake.label, "text": mistake.text}


def _excerpt(mistake: Mistake) -> dict[str, Any]:
    audio = mistake.utterance.audio
    if not isinstance(audio, AudioFile) or not (span := audio.seconds_in_file):
        return dict.fromkeys(("audio", "start", "end"))
    start, end = (span.start + time for time in mistake.part) if mistake.part else (span.start, span.end)
    return {"audio": str(audio.path.absolute()), "start": start, "end": TO_THE_END if end is None else end}


def _cell(value: object) -> str:
    if isinstance(value, str):
        return as_cell(value)
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)
