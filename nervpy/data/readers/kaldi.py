"""A Kaldi data directory, or just an scp list or an archive, with the tables that lie beside it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nervpy import terminal
from nervpy.data.audio import Span
from nervpy.data.paths import Resolver, files_like
from nervpy.data.readers import Request, Splits
from nervpy.data.recordings import AudioFile, PipedAudio
from nervpy.data.speech_files import ark
from nervpy.data.speech_files.tables import matching, read_objects, read_table, report_join
from nervpy.data.utterance import Stored, Utterance
from nervpy.errors import NervpyError, located
from nervpy.files import first_line

LISTS = {"audio": "wav.scp", "features": "feats.scp"}
USUAL_FILES = {"alignment": ("ali*.scp", "ali*.gz", "ali*.ark"), "ivector": ("ivector*.scp", "ivector*.ark")}
SETTINGS = {"alignment": "alignments", "ivector": "ivectors"}


def offers(path: Path) -> set[str]:
    sources = {source for source in LISTS if _is_kaldi(_listing(path, source))}
    if not sources:
        return sources
    if path.is_file():
        sources = {"audio" if path.name.lower() == LISTS["audio"] else "features"}
    folder = _folder(path)
    extras = {source for source in USUAL_FILES if _usual(folder, source)}
    return sources | extras | ({"transcript", "label"} if (folder / "text").is_file() else set())


def read(request: Request) -> Splits:
    request.offer(("audio", "features", "label", "transcript", "alignment", "ivector"))
    folder = _folder(request.path)
    settings = request.settings
    listing = _listing(request.path, "features" if request.wants("features") else "audio")
    audio = _recordings(_listing(request.path, "audio"), settings.base) if request.wants("audio") else {}
    stored = {"features": read_objects([listing], settings.base)} if request.wants("features") else {}
    if not (keys := list(stored.get("features", audio))):
        raise NervpyError(f"{listing}: lists no utterance")
    needed: dict[str, Mapping[str, Any]] = {"wav.scp": audio} if audio and stored else {}
    fields = {name: read_table(folder / file, name == "text") for name, file in _field_files(folder).items()}
    if request.wants("transcript") or (request.wants("label") and "label" not in fields):
        needed[str(folder / "text")] = fields["text"] if "text" in fields else read_table(folder / "text")
    speakers = fields.get("speaker", {})
    needed |= {str(folder / "utt2spk"): speakers} if speakers else {}
    for source, key in SETTINGS.items():
        if request.wants(source):
            files = matching(given) if (given := getattr(settings, key)) else _usual(folder, source)
            if not files:
                raise NervpyError(f"{folder}: has no {' or '.join(USUAL_FILES[source])}; set data.{key}")
            table = read_objects(files, settings.base, hold=source == "alignment")
            stored[source] = _by_utterance(table, speakers if source == "ivector" else {})
            needed[str(given or files[0])] = stored[source]
    if "features" in stored and (folder / "cmvn.scp").is_file():
        stored["cmvn"] = _by_utterance(read_objects([folder / "cmvn.scp"], settings.base), speakers)
        if stored["cmvn"].keys().isdisjoint(keys):
            terminal.say(f"{folder / 'cmvn.scp'} is not used, as no utt2spk leads from the utterances to its keys")
    for name, other in needed.items():
        report_join(keys, listing, other, name)
    fields = ({"label": fields["text"]} if "text" in fields else {}) | fields

    def utterance(key: str) -> Utterance:
        recording = audio.get(key)
        lacking = (f"has no entry in {name}" for name, k in needed.items() if key not in k)
        return Utterance(
            key,
            {name: " ".join(table.get(key, "").split()) for name, table in fields.items()},
            None if isinstance(recording, str) else recording,
            stored={source: table[key] for source, table in stored.items() if key in table},
            problem=recording if isinstance(recording, str) else next(lacking, None),
        )

    return request.divide(list(map(utterance, keys)))


def _folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _listing(path: Path, source: str) -> Path:
    if not path.is_dir():
        return path
    found = files_like(path, LISTS[source])
    if source == "features" and not found:
        found = files_like(path, "feats.ark")
    return found[-1] if found else path / LISTS[source]


def _is_kaldi(file: Path) -> bool:
    """HTK's lists are named .scp too, but have no keys."""
    if not file.is_file() or file.suffix.lower() != ".scp":
        return file.is_file() and ".ark" in map(str.lower, file.suffixes)
    line = first_line(file)
    is_named = file.name.lower() in LISTS.values() and len(line.split()) > 1 and not files_like(file.parent, "*.mlf")
    return is_named or bool(re.fullmatch(r"\S+\s.*(:\d+(\[.*\])?|\|)", line))


def _usual(folder: Path, source: str) -> list[Path]:
    return next((found for pattern in USUAL_FILES[source] if (found := files_like(folder, pattern))), [])


def _field_files(folder: Path) -> dict[str, str]:
    """Any utt2NAME gives the field NAME, apart from the tables of lengths."""
    names = {file.name[4:]: file.name for file in sorted(folder.glob("utt2*")) if file.name.isidentifier()}
    files = {{"spk": "speaker"}.get(k, k): file for k, file in names.items() if k not in ("dur", "num_frames")}
    return files | ({"text": "text"} if (folder / "text").is_file() else {})


def _by_utterance(table: dict[str, Stored], speakers: Mapping[str, str]) -> dict[str, Stored]:
    """From a table whose keys are utterances or speakers."""
    if not speakers.keys().isdisjoint(table):
        return table
    return {key: table[speaker] for key, speaker in speakers.items() if speaker in table} or table


def _recordings(listing: Path, base: Path | None) -> dict[str, AudioFile | str]:
    """Each utterance's audio, or why it has none."""
    resolve = Resolver(listing, base)
    whole: dict[str, AudioFile | str] = {}
    for key, text in read_table(listing).items():
        try:
            if text.endswith("|"):
                whole[key] = PipedAudio(base or Path.cwd(), command=text[:-1].strip())
            else:
                name, offset, _ = ark.parse_target(text)
                whole[key] = AudioFile(resolve(text if offset is None else name), offset=offset)
        except NervpyError as error:
            whole[key] = str(error)
    if not (segments := listing.with_name("segments")).is_file():
        return whole
    parts: dict[str, AudioFile | str] = {}
    for key, text in read_table(segments).items():
        with located(f"{segments}: {key}"):
            name, span, channel = _segment(text)
        recording = whole.get(name, f"its recording {name} has no entry in {listing}")
        parts[key] = recording if isinstance(recording, str) else replace(recording, span=span, channel=channel)
    return parts


def _segment(text: str) -> tuple[str, Span, int | None]:
    try:
        recording, start, end, *rest = text.split()
        (channel,) = map(int, rest) if rest else [None]
        return recording, Span(float(start), None if float(end) == -1 else float(end)), channel
    except ValueError:
        raise NervpyError(
            f"expected a recording, a start and an end in seconds, and perhaps a channel, not {text!r}"
        ) from None
