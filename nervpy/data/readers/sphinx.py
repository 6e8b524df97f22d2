"""CMU Sphinx's layout: etc/NAME_SET.fileids and .transcription, with the audio below wav/. Or one of those lists."""

import re
from pathlib import Path

from nervpy.data.clips import find_files
from nervpy.data.paths import files_like
from nervpy.data.readers import Request, Splits
from nervpy.data.recordings import AudioFile
from nervpy.data.splits import stem
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError
from nervpy.files import numbered_lines

LINE = re.compile(r"(.*)\(([^()]+)\)")  # the words, then the file's name
NOT_WORDS = re.compile(r"</?s>|<sil>|\+\+\S+\+\+|(?<=\S)\(\d+\)")  # sentence marks, fillers, pronunciations' numbers


def offers(path: Path) -> set[str]:
    return {"audio", "transcript", "label"} if _lists(path) else set()


def read(request: Request) -> Splits:
    request.offer(("audio", "transcript", "label"))
    if not (lists := _lists(request.path)):
        raise NervpyError(f"{request.path}: has no etc/NAME.fileids")
    root = request.settings.base or lists[0].absolute().parent.parent / "wav"
    files = {stem(name): AudioFile(root / name) for name in find_files(root)}
    needs_text, utterances = request.wants("transcript", "label"), dict[str, Utterance]()
    for listing in lists:
        texts = _texts(transcription := listing.with_suffix(".transcription")) if needs_text else {}
        for number, line in numbered_lines(listing):
            *folders, name = (key := stem(line.replace("\\", "/"))).split("/")
            fields = {"split": listing.stem.rpartition("_")[2]} | ({"speaker": folders[-1]} if folders else {})
            problem = None if key in files else f"{listing}, line {number}: {root} has no audio file {key}"
            if key in utterances:
                raise NervpyError(f"{listing}, line {number}: {key} is listed twice")
            if name in texts:
                fields["text"] = fields["label"] = texts[name]
            elif needs_text:
                problem = f"has no entry in {transcription}"
            utterances[key] = Utterance(key, fields, files.get(key), problem=problem)
    return request.divide(list(utterances.values()))


def _lists(path: Path) -> list[Path]:
    return [path] if path.suffix.lower() == ".fileids" else files_like(path / "etc", "*.fileids")


def _texts(file: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    for number, line in numbered_lines(file):
        if not (found := LINE.fullmatch(line)):
            raise NervpyError(f"{file}, line {number}: expected the words, then the file's name in brackets")
        if (name := stem(found[2].strip().rpartition("/")[2])) in texts:
            raise NervpyError(f"{file}, line {number}: {name} has a transcript already")
        texts[name] = " ".join(NOT_WORDS.sub("", found[1]).split())
    return texts
