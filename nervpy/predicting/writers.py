"""Where `predict` puts its results: a file for each, or all in a Kaldi archive or `text`, an .npz or a CTM file."""

import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from nervpy.advice import either, option
from nervpy.data.audio.writing import write_wav
from nervpy.data.speech_files import ark
from nervpy.data.spool import Spool
from nervpy.errors import NervpyError
from nervpy.files import PathLike, is_special
from nervpy.outputs import Outputs
from nervpy.predicting import captions
from nervpy.runtime.hearing import Outcome

STDOUT = "-"
type Write = Callable[[int, Outcome], str]  # an input's number and its outcome -> where it went


class Named(NamedTuple):
    """An input of `predict`."""

    key: str
    file: Path | None  # if it is a whole file


def collected_form(out: PathLike) -> str | None:
    """The kind of file, if `out` is one that takes all the results."""
    if re.match(r"(ark|scp)(,\w+)+:|scp:|ark:\s*\|", name := os.fspath(out)) or name.lower().endswith(".gz"):
        advice = either("use -o - and pipe that", "write an .ark and pass that")
        raise NervpyError(f"{out}: nervpy writes plain binary archives; {advice} to copy-matrix or gzip")
    if name == STDOUT or name.startswith("ark:") or (is_special(Path(out)) and not Path(out).suffix):
        return ".ark"
    suffix = ".txt" if Path(out).name == "text" else Path(out).suffix.lower()
    return suffix if suffix in (".ark", ".npz", ".txt", ".ctm") and not Path(out).is_dir() else None


def is_stdout(out: PathLike | None) -> bool:
    return out is not None and os.fspath(out).removeprefix("ark:") in (STDOUT, "/dev/stdout")


@contextmanager
def collecting(out: PathLike, inputs: Sequence[Named], overwrite: bool, sources: Iterable[Path]) -> Iterator[Write]:
    form = collected_form(out)
    path = Path(os.fspath(out).removeprefix("ark:"))
    keys = [_as_text(each.key) if form == ".npz" else re.sub(r"\s", "_", each.key) for each in inputs]
    seen = set()
    for key in keys:
        if key in seen:
            raise NervpyError(f"{out}: two inputs would have the key {key}")
        seen.add(key)
    if is_stdout(out) and sys.stdout.isatty():
        raise NervpyError(f"an archive is binary; pipe it to a decoder, or name a file with {option('out')}")
    with ExitStack() as stack:
        file = sys.stdout.buffer
        if not is_stdout(out):
            outputs = stack.enter_context(Outputs([path], inputs=sources, overwrite=overwrite))
            file = stack.enter_context(outputs.open(path))
        archive = stack.enter_context(zipfile.ZipFile(file, "w")) if form == ".npz" else None

        def write(number: int, outcome: Outcome) -> str:
            if form == ".txt":
                file.write(_line(keys[number], outcome.result, path))
                return str(path)
            if form == ".ctm":
                file.write(captions.ctm(keys[number], _words(outcome.result, path)).encode(errors="surrogateescape"))
                return str(path)
            assert outcome.frames
            if archive:
                with archive.open(f"{keys[number]}.npy", "w", force_zip64=True) as member:
                    _write_npy(member, outcome.frames)
            else:
                file.write(ark.matrix_header(keys[number], outcome.frames.shape))
                file.writelines(piece.tobytes() for piece in outcome.frames.pieces())
            return str(path)

        yield write
        file.flush()


@contextmanager
def one_file_each(
    out: PathLike, inputs: Sequence[Named], suffix: str, overwrite: bool, sources: Iterable[Path]
) -> Iterator[Write]:
    targets = _targets(inputs, Path(out), suffix)
    with Outputs(targets, inputs=sources, overwrite=overwrite, make_folders=True) as outputs:

        def write(number: int, outcome: Outcome) -> str:
            with outputs.open(targets[number]) as file:
                if outcome.audio:
                    write_wav(file, outcome.audio, outcome.result["sample_rate"])
                elif suffix in captions.CAPTIONS:
                    words, joint = _words(outcome.result, out), " " * (" " in outcome.result.get("text", ""))
                    file.write(captions.CAPTIONS[suffix](words, joint).encode())
                else:
                    assert outcome.frames
                    _write_npy(file, outcome.frames)
            return str(targets[number])

        yield write


def _words(result: dict[str, Any], path: PathLike) -> captions.Words:
    if "words" not in result:
        raise NervpyError(f"{path}: this model gives no words; that takes a recogniser")
    return result["words"]  # type: ignore[no-any-return]


def _as_text(key: str) -> str:
    """A file's name need not be UTF-8, as a name in a zip file must."""
    return key.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _write_npy(file: IO[bytes], frames: Spool) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": frames.shape})
    file.writelines(piece.tobytes() for piece in frames.pieces())


def _line(key: str, result: dict[str, Any], path: Path) -> bytes:
    found = result.get("labels") or result.get("text", result.get("label"))
    if found is None:
        raise NervpyError(f"{path}: this model gives no text or label; write its frames to .ark or .npz")
    words = found.split() if isinstance(found, str) else found
    return " ".join([key, *words]).encode(errors="surrogateescape") + b"\n"


def _targets(inputs: Sequence[Named], out: Path, suffix: str) -> list[Path]:
    """Files in a folder keep their places relative to each other. A corpus's keys never lead out of the folder."""
    if len(inputs) == 1 and out.suffix and not out.is_dir():
        if out.suffix.lower() != suffix:
            raise NervpyError(f"{out}: this model's output is written as {suffix}, or into .ark, .npz or .txt")
        return [out]
    if suffix in captions.CAPTIONS and not out.is_dir():
        out = out.with_suffix("")  # the folder for several
    if out.suffix.lower() == suffix:
        raise NervpyError(f"{out}: several files need a folder to write into")
    return [out / ((key if file else re.sub(r"[/\\:\0]", "_", key)) + suffix) for key, file in inputs]
