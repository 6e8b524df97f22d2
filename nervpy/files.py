"""Reading and writing users' files, with errors that name them."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nervpy.errors import NervpyError

PathLike = str | os.PathLike[str]
BOM, GZIP = b"\xef\xbb\xbf", b"\x1f\x8b"
MAX_UNPACKED_BYTES = 1 << 30


@contextmanager
def accessing(path: PathLike, kind: type[NervpyError] = NervpyError) -> Iterator[None]:
    """Report a missing file, a full disk and the like as a NervpyError."""
    try:
        yield
    except OSError as error:
        raise kind(f"{path}: {error.strerror or error}") from None


def read_text(path: Path) -> str:
    with _decoding(path), accessing(path):
        return path.read_text(encoding="utf-8-sig")


def is_gzipped(path: Path) -> bool:
    with accessing(path), path.open("rb") as file:
        return file.read(len(GZIP)) == GZIP


@contextmanager
def open_binary(path: Path) -> Iterator[BinaryIO]:
    """A file in which one can seek. A gzipped one is unpacked into memory."""
    with accessing(path), path.open("rb") as file:
        yield _unpacked(path, file) if file.peek(len(GZIP)).startswith(GZIP) else file


def read_listing(path: Path) -> str:
    """Text that may be gzipped."""
    with open_binary(path) as file, _decoding(path), io.TextIOWrapper(file, "utf-8-sig") as text:
        return text.read()


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Those that are not blank, stripped."""
    return [(k, text) for k, line in enumerate(read_listing(path).split("\n"), 1) if (text := line.strip())]


def first_line(path: Path) -> str:
    with open_binary(path) as file:
        return file.read(1 << 16).decode("utf-8-sig", "replace").strip().partition("\n")[0].strip()


def is_special(path: Path) -> bool:
    """A named pipe or a device, which is written to and never replaced."""
    return path.is_fifo() or path.is_char_device()


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise NervpyError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def _unpacked(path: Path, file: BinaryIO) -> BinaryIO:
    content = io.BytesIO()
    try:
        with gzip.open(file) as packed:
            while content.write(packed.read(1 << 22)):
                if content.tell() > MAX_UNPACKED_BYTES:
                    raise NervpyError(
                        f"{path}: unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; unpack it with gunzip first"
                    )
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise NervpyError(f"{path}, byte {file.tell()}: its gzip data is cut off or damaged ({error})") from None
    content.seek(0)
    return content
