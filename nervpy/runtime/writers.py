"""Where `predict` puts its results: a file for each, or all in a Kaldi archive, an .npz file or a Kaldi `text`."""

import io
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import write_wav
from nervpy.data.speech_files import ark
from nervpy.errors import NervpyError
from nervpy.files import PathLike, accessing, is_special, write_atomically, writing_atomically

STDOUT = "-"
Write = Callable[[int, dict[str, Any], Matrix], str]  # an input's number, its result and its frames -> where they went


class Named(NamedTuple):
    """An input of `predict`."""

    key: str
    file: Path | None  # if it is a whole file


def collected_form(out: PathLike) -> str | None:
    """The kind of file, if `out` is one that takes all the results."""
    if re.match(r"(ark|scp)(,\w+)+:|scp:|ark:\s*\|", name := os.fspath(out)) or name.lower().endswith(".gz"):
        raise NervpyError(f"{out}: nervpy writes plain binary archives; use -o - and pipe that to copy-matrix or gzip")
    if name == STDOUT or name.startswith("ark:") or (is_special(Path(out)) and not Path(out).suffix):
        return ".ark"
    suffix = ".txt" if Path(out).name == "text" else Path(out).suffix.lower()
    return suffix if suffix in (".ark", ".npz", ".txt") and not Path(out).is_dir() else None


def is_stdout(out: PathLike | None) -> bool:
    return out is not None and os.fspath(out).removeprefix("ark:") in (STDOUT, "/dev/stdout")


@contextmanager
def collecting(out: PathLike, inputs: Sequence[Named], overwrite: bool, sources: Iterable[Path]) -> Iterator[Write]:
    """A file appears only if all goes well, and never in place of one of the `sources`."""
    form = collected_form(out)
    path = Path(os.fspath(out).removeprefix("ark:"))
    keys = [each.key if form == ".npz" else re.sub(r"\s", "_", each.key) for each in inputs]
    seen = set()
    for key in keys:
        if key in seen:
            raise NervpyError(f"{out}: two inputs would have the key {key}")
        seen.add(key)
    if is_stdout(out) and sys.stdout.isatty():
        raise NervpyError("an archive is binary; pipe it to a decoder, or name a file with -o")
    if not is_stdout(out) and path.is_file():
        if any(source.exists() and source.samefile(path) for source in sources):
            raise NervpyError(f"{path}: is one of the input files; choose another name")
        if not overwrite:
            raise NervpyError(f"{path}: exists already; choose another name, or pass --overwrite")
    with ExitStack() as stack:
        file = sys.stdout.buffer if is_stdout(out) else stack.enter_context(writing_atomically(path))
        archive = stack.enter_context(zipfile.ZipFile(file, "w")) if form == ".npz" else None

        def write(number: int, result: dict[str, Any], frames: Matrix) -> str:
            if archive:
                with archive.open(f"{keys[number]}.npy", "w", force_zip64=True) as member:
                    np.save(member, frames)
            else:
                file.write(ark.record(keys[number], frames) if form == ".ark" else _line(keys[number], result, path))
            return str(path)

        yield write
        file.flush()


def _line(key: str, result: dict[str, Any], path: Path) -> bytes:
    found = result.get("labels") or result.get("text", result.get("label"))
    if found is None:
        raise NervpyError(f"{path}: this model gives no text or label; write its frames to .ark or .npz")
    words = found.split() if isinstance(found, str) else found
    return " ".join([key, *words]).encode(errors="surrogateescape") + b"\n"


def one_file_each(out: PathLike, inputs: Sequence[Named], suffix: str, overwrite: bool) -> Write:
    targets = _targets(inputs, Path(out), suffix, overwrite)

    def write(number: int, result: dict[str, Any], frames: Matrix) -> str:
        with accessing((target := targets[number]).parent):
            target.parent.mkdir(parents=True, exist_ok=True)
        if "audio" in result:
            write_wav(target, result["audio"], result["sample_rate"])
        else:
            np.save(content := io.BytesIO(), frames)
            write_atomically(target, content.getvalue())
        return str(target)

    return write


def _targets(inputs: Sequence[Named], out: Path, suffix: str, overwrite: bool) -> list[Path]:
    """Files in a folder keep their places relative to each other. A corpus's keys never lead out of the folder."""
    if len(inputs) == 1 and out.suffix and not out.is_dir():
        if out.suffix.lower() != suffix:
            raise NervpyError(f"{out}: this model's output is written as {suffix}, or into .ark, .npz or .txt")
        targets = [out]
        overwrite = True
    elif out.suffix.lower() == suffix:
        raise NervpyError(f"{out}: several files need a folder to write into")
    else:
        targets = [out / ((key if file else re.sub(r"[/\\:\0]", "_", key)) + suffix) for key, file in inputs]
    sources = {file.resolve() for _, file in inputs if file}
    claimed: dict[Path, Named] = {}
    for source, target in zip(inputs, targets):
        if target.resolve() in sources or claimed.setdefault(target, source) != source:
            raise NervpyError(f"{target}: would overwrite an input file or another result; choose another place")
        if target.exists() and not overwrite:
            raise NervpyError(f"{target}: exists already; choose another folder, or pass --overwrite")
    return targets
