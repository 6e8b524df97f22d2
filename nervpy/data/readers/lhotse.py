"""Lhotse's manifests: supervisions with the recordings beside them, or cuts that hold both."""

import glob
import re
from pathlib import Path
from typing import Any

from nervpy.data.audio import Span
from nervpy.data.paths import Resolver, files_like
from nervpy.data.readers import Request, Splits
from nervpy.data.recordings import AudioFile, PipedAudio
from nervpy.data.rows import Row, read_rows
from nervpy.data.speech_files.tables import by_key, report_join
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, abridge, located


def offers(path: Path) -> set[str]:
    return {"audio", "label", "transcript"} if len(_manifests(path)) == 1 else set()


def read(request: Request) -> Splits:
    request.offer(("audio", "label", "transcript"))
    if len(found := _manifests(request.path)) != 1:
        raise NervpyError(
            f"{request.path}: needs one file of supervisions or of cuts, but has {abridge(found) or 'none'}"
        )
    (path,), base = found, request.settings.base
    rows = read_rows(path)
    resolve = Resolver(path, base)
    recordings = {}
    if "supervisions" in path.name.lower():
        name = path.name.lower().replace("supervisions", "recordings")
        other = next(iter(files_like(path.parent, glob.escape(name))), path.with_name(name))
        recordings = by_key((str(row.get("id")), row, place) for place, row in read_rows(other))
        report_join({str(row.get("recording_id")): None for _, row in rows}, path, recordings, other)

    def utterance(part: Row, recording: Row | None, cut: Row) -> Utterance:
        key = str(part["id"])
        start = cut.get("start", 0) + part["start"]
        fields: Row = {
            name: str(part.get(name) or "") for name in ("text", "speaker") if name == "text" or name in part
        }
        fields["label"] = fields["text"]
        fields |= {k: v for k, v in (part.get("custom") or {}).items() if isinstance(v, str | int)}
        try:
            if recording is None:
                raise NervpyError(f"its recording {part['recording_id']} is not in the manifest of recordings")
            if "text" not in part and request.wants("transcript"):
                raise NervpyError(f"has no text in {path}")
            span = Span(start, start + part["duration"])
            channel = part.get("channel", 0)
            if request.version > 1:
                channel = _channel(part, cut, recording, request.settings.channel)
            return Utterance(key, fields, _audio(recording, span, channel, resolve, base))
        except NervpyError as error:
            return Utterance(key, fields, problem=str(error))

    entries = []
    seen: dict[str, Row] = {}
    for place, row in rows:
        try:
            with located(place):
                if recordings:
                    made = [utterance(row, recordings.get(str(row["recording_id"])), {})]
                elif row["type"] == "MonoCut":
                    parts = [part for part in row["supervisions"] if not _is_repeated(part, row, seen)]
                    made = [utterance(part, row["recording"], row) for part in parts]
                else:
                    raise NervpyError(f"a {row['type']} cannot be read, only a MonoCut")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise NervpyError(f"{place}: is not as Lhotse writes it ({type(error).__name__}: {error})") from None
        entries += [(each.key, each, place) for each in made]
    return request.divide(list(by_key(entries).values()))


def _manifests(path: Path) -> list[Path]:
    files = files_like(path, "*.json*") if path.is_dir() else [path] * (".json" in path.name.lower())
    supervisions = [k for k in files if "supervisions" in k.name.lower()]
    return supervisions or [k for k in files if "cuts" in re.split("[._-]", k.stem.lower())]


def _is_repeated(part: Row, cut: Row, seen: dict[str, Row]) -> bool:
    """Every cut that a supervision reaches into lists it, each with a start of its own."""
    now = {"start": cut["start"] + part["start"], "content": (cut["recording"].get("id"), part.get("text"))}
    first = seen.setdefault(str(part["id"]), now)
    return first is not now and first["content"] == now["content"] and abs(first["start"] - now["start"]) < 0.001


def _channel(part: Row, cut: Row, recording: Row, asked: int | None) -> Any:
    """The supervision's. Of several, it is the cut's, or else the recipe's, which may have a file of its own."""
    channel = part.get("channel", cut.get("channel", 0))
    if not isinstance(channel, list) or len(channel) == 1:
        return channel
    if cut.get("channel") in channel:
        return cut["channel"]
    if asked is None or len(recording["sources"]) == 1:
        return channel
    if asked not in channel:
        raise NervpyError(f"has no channel {asked}, only {abridge(channel)}")
    return asked


def _audio(recording: Row, span: Span, channel: Any, resolve: Resolver, base: Path | None) -> AudioFile:
    if recording.get("transforms"):
        raise NervpyError("its recording has transforms, such as a change of speed, which are not read")
    (channel, *others) = channel if isinstance(channel, list) else [channel]
    if not (source := next((each for each in recording["sources"] if channel in each["channels"]), None)):
        raise NervpyError(f"its recording has no channel {channel}")
    chosen = None if others else source["channels"].index(channel)  # of several, the recipe picks one
    if source["type"] == "command":
        return PipedAudio(base or Path.cwd(), span, chosen, command=str(source["source"]).strip())
    if source["type"] != "file":
        raise NervpyError(f"its source is of the type {source['type']}, and only files and commands are read")
    return AudioFile(resolve(source["source"]), span, chosen)
