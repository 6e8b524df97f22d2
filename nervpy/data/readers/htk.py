"""HTK features, from an scp list or a folder, with labels from master label files."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.clips import find_files
from nervpy.data.paths import Resolver, files_like
from nervpy.data.readers import Request, Splits, kaldi
from nervpy.data.speech_files import htk, mlf
from nervpy.data.speech_files.tables import by_key, matching, report_join
from nervpy.data.splits import stem
from nervpy.data.utterance import Stored, Utterance
from nervpy.errors import NervpyError, abridge
from nervpy.files import numbered_lines

LINE = re.compile(r"(?:([^=]+)=)?(.+?)(?:\[\s*(\d{1,18})\s*,\s*(\d{1,18})\s*\])?")
USUAL_PERIOD = 100_000  # 10 ms


def offers(path: Path) -> set[str]:
    if not path.is_dir() and path.suffix.lower() != ".scp":
        return set()
    has_labels = bool(_label_files(path))
    if (path.is_dir() and not (has_labels and len(files_like(path, "*.scp")) <= 1)) or kaldi.offers(path):
        return set()
    return {"features", *(("label", "transcript", "alignment") * has_labels)}


def read(request: Request) -> Splits:
    request.offer(("features", "label", "transcript", "alignment"))
    entries = _entries(request.path, request.settings.base)
    files: list[Path] = []
    if request.wants("label", "transcript", "alignment"):
        files = matching(given) if (given := request.settings.mlf) else _label_files(request.path)
        if not files:
            raise NervpyError(f"{request.path}: has no .mlf file beside it; set data.mlf")
    as_written = request.settings.version == 1  # as such a model's classes are, whichever corpus it scores
    labels = _joined(list(entries), files, request.path, as_written) if files else {}

    def utterance(key: str, entry: htk.Entry | str) -> Utterance:
        found = labels.get(key)
        fields = dict.fromkeys(("text", "label"), " ".join(found.words) if found else "")
        if isinstance(entry, str):
            return Utterance(key, fields, problem=entry)
        if files and not found:
            return Utterance(key, fields, problem=f"has no entry in {abridge(files)}")
        stored: dict[str, Stored] = {"alignment": _Alignment(found, entry)} if found else {}
        return Utterance(key, fields, stored={"features": entry, **stored})

    return request.divide([utterance(*each) for each in entries.items()], keys_are_paths=True)


def with_frame_labels(splits: Splits, pattern: Path, corpus: Path) -> Splits:
    """A corpus of another format, with alignments from master label files."""
    files = matching(pattern)
    labels = _joined([stem(each.key) for split in splits.values() for each in split], files, corpus, False)

    def labelled(utterance: Utterance) -> Utterance:
        if found := labels.get(stem(utterance.key)):
            return replace(utterance, stored={**utterance.stored, "alignment": _Alignment(found)})
        return replace(utterance, problem=utterance.problem or f"has no entry in {abridge(files)}")

    return {name: list(map(labelled, split)) for name, split in splits.items()}


class _Alignment(NamedTuple):
    labels: mlf.Labels
    features: htk.Entry | None = None

    def read(self) -> Matrix:
        period = self.features.period() if self.features else USUAL_PERIOD
        return np.repeat(np.array(self.labels.names, object), self.labels.repeats(period))


def _label_files(path: Path) -> list[Path]:
    files = files_like(path if path.is_dir() else path.parent, "*.mlf")
    return [file for file in files if path.is_file() and file.stem == path.stem] or files


def _key(name: str) -> str:
    path = re.sub(r"\.[^./]*$", "", name.strip('"').replace("\\", "/"))
    return path.removeprefix("*/").removeprefix(".../").removeprefix("./")


def _entries(path: Path, base: Path | None) -> dict[str, htk.Entry | str]:
    """Each utterance's features, or why it has none."""
    lists = files_like(path, "*.scp") if path.is_dir() else [path]
    if len(lists) > 1:
        raise NervpyError(f"{path}: holds {abridge(file.name for file in lists)}; name one of them")
    if not lists:
        return by_key((_key(name), htk.Entry(path / name), str(path)) for name in find_files(path, htk.SUFFIXES))
    resolve = Resolver(lists[0], base)

    def entry(number: int, line: str) -> tuple[str, htk.Entry | str, str]:
        name, file, first, last = LINE.fullmatch(line).groups()  # type: ignore[union-attr]
        try:
            found: htk.Entry | str = htk.Entry(resolve(file.strip()), int(first or 0), int(last) if last else None)
        except NervpyError as error:
            found = str(error)
        return _key((name or file).strip()), found, f"{lists[0]}, line {number}"

    if not (entries := by_key(entry(*each) for each in numbered_lines(lists[0]))):
        raise NervpyError(f"{lists[0]}: lists no utterance")
    return entries


def _joined(keys: list[str], files: list[Path], listing: Path, as_written: bool) -> dict[str, mlf.Labels]:
    """A name in an MLF may leave out leading folders. Failing that, a base name serves if it is unique and does not
    lie in a folder of other utterances.
    """
    labels = by_key((_key(name), each, each.place) for file in files for name, each in mlf.read(file, as_written))
    counts = Counter(name.rpartition("/")[2] for name in labels)
    by_base = {base: name for name in labels if counts[base := name.rpartition("/")[2]] == 1}
    folders = {PurePosixPath(key).parent.name for key in keys} - {""}

    def match(key: str) -> str:
        parts = key.split("/")
        tails = ("/".join(parts[k:]) for k in range(len(parts)))
        namesake = by_base.get(parts[-1], key)
        is_anothers = PurePosixPath(namesake).parent.name in folders - set(parts[-2:-1])
        return next((tail for tail in tails if tail in labels), key if is_anothers else namesake)

    names = {key: match(key) for key in keys}
    uses = Counter(names.values())
    report_join(list(names.values()), listing, labels, abridge(files))
    return {key: labels[name] for key, name in names.items() if name in labels and (uses[name] == 1 or name == key)}
