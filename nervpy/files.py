"""Reading and writing users' files, with errors that name them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nervpy.errors import NervpyError

PathLike = str | os.PathLike[str]


@contextmanager
def accessing(path: PathLike) -> Iterator[None]:
    """Report a missing file, a full disk and the like as a NervpyError."""
    try:
        yield
    except OSError as error:
        raise NervpyError(f"{path}: {error.strerror or error}") from None


def read_text(path: Path) -> str:
    try:
        with accessing(path):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise NervpyError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds either all of its old content or all of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with accessing(path):
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
