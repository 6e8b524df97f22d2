"""The one rule for every file that nervpy writes.

An output is never an input, it replaces someone else's file only with `overwrite`, and of a set all appear or none.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Self

from nervpy.advice import flag
from nervpy.errors import NervpyError
from nervpy.files import PathLike, accessing, is_special

PARTIAL = ".*.partial"  # the names of files that are being written; only a killed process leaves any
type Recognizer = Callable[[Path], bool]


class OutputError(NervpyError):
    """A file may not or cannot be written. Unlike one bad input, this is a reason to give up the whole set."""


class Outputs:
    """Files that appear together when the `with` block ends well. If it does not, nothing has changed.

        with Outputs([model, notes], inputs=[checkpoint], overwrite=overwrite) as outputs:
            outputs.write(model, content)
            with outputs.open(notes) as file:
                ...

    Make it before the work, since it refuses at once what it would refuse at the end. A path that is never written
    stays as it was. `is_own` tells the caller's earlier output by its content, which is then replaced without
    `overwrite`. A named pipe or a device is written to at once, and never replaced.
    """

    def __init__(
        self,
        paths: Iterable[PathLike],
        *,
        inputs: Iterable[PathLike] = (),
        overwrite: bool = False,
        is_own: Recognizer | None = None,
        make_folders: bool = False,
    ) -> None:
        self._inputs = inputs
        self._overwrite = overwrite
        self._is_own = is_own
        self._make_folders = make_folders
        self._places: dict[Path, Path] = {}  # each path, with the links among its folders followed
        self._partials: dict[Path, Path] = {}  # for each path that is complete, where its content waits
        self._scraps: list[Path] = []
        self._new_folders: list[Path] = []
        claimed = set()
        for path in map(Path, paths):
            with accessing(path, OutputError):
                place = Path(os.path.realpath(path.parent), path.name)
                if place in claimed:
                    raise OutputError(f"{path}: two results would have this name; choose another place")
                claimed.add(place)
                self._places[path] = place
                if not is_special(path):
                    self._check_folder(path)
        self.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._commit()
        finally:
            self._tidy()

    def check(self) -> None:
        """Refuse what is in the way now."""
        for path in self._places:
            with accessing(path, OutputError):
                self._check_file(path)

    @contextmanager
    def open(self, path: PathLike) -> Iterator[BinaryIO]:
        """A file to write in pieces, seekable unless it is a pipe. An error inside drops this file alone."""
        path = Path(path)
        place = self._places[path]
        with accessing(path, OutputError):
            if is_special(path):
                with path.open("wb") as stream:
                    yield stream
                return
            self._make_folder(place.parent)
            partial = self._scrap_beside(place)
            try:
                with partial.open("x+b") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
            self._partials[path] = partial

    def write(self, path: PathLike, content: bytes) -> None:
        with self.open(path) as file:
            file.write(content)

    def _check_folder(self, path: Path) -> None:
        folder = self._places[path].parent
        while self._make_folders and not folder.exists():
            folder = folder.parent
        if not folder.exists():
            raise OutputError(f"{path.parent}: no such folder")
        if not folder.is_dir():
            raise OutputError(f"{path}: {folder} is not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise OutputError(f"{path}: no permission to write in {folder}")

    def _check_file(self, path: Path) -> None:
        place = self._places[path]
        if is_special(path) or not _is_taken(place):
            return
        if place.is_dir():
            raise OutputError(f"{path}: is a folder; give the name of a file")
        if place.exists() and _identity(place) in self._input_identities:
            raise OutputError(f"{path}: is one of the input files, which are never replaced; choose another name")
        if not (self._overwrite or self._recognizes(path)):
            raise OutputError(f"{path}: exists already; choose another name, or pass {flag('overwrite')}")

    def _recognizes(self, path: Path) -> bool:
        try:
            return self._is_own is not None and path.is_file() and self._is_own(path)
        except (NervpyError, OSError):
            return False

    @cached_property
    def _input_identities(self) -> set[tuple[int, int]]:
        """Looked up only if something is in the way, since a corpus may have a million files."""
        identities = set()
        for path in self._inputs:
            with suppress(OSError, ValueError):  # whoever reads a missing input reports it
                identities.add(_identity(Path(path)))
        return identities

    def _make_folder(self, folder: Path) -> None:
        if self._make_folders and not folder.exists():
            self._make_folder(folder.parent)
            self._new_folders.append(folder)
            folder.mkdir(exist_ok=True)

    def _scrap_beside(self, place: Path) -> Path:
        """A free name on the same disk, which is cleared away at the end."""
        self._scraps.append(place.with_name(PARTIAL.replace("*", secrets.token_hex(8))))
        return self._scraps[-1]

    def _commit(self) -> None:
        self.check()  # a file may have appeared during the work
        backups: dict[Path, Path] = {}
        try:
            for path, partial in self._partials.items():
                place = self._places[path]
                with accessing(path, OutputError):
                    with suppress(OSError):  # a private file stays private, where there is one and the disk has modes
                        shutil.copymode(place, partial)
                    if len(self._partials) > 1:
                        backups[path] = self._scrap_beside(place)
                        _back_up(place, backups[path])
                    partial.replace(place)
        except BaseException:
            self._roll_back(backups)
            raise

    def _roll_back(self, backups: dict[Path, Path]) -> None:
        """It goes by what is on the disk, since Ctrl-C may have come between any two steps."""
        for path, backup in backups.items():
            try:
                if os.path.lexists(backup):
                    backup.replace(self._places[path])
                elif not self._partials[path].exists():
                    self._places[path].unlink()
            except OSError:
                self._scraps.remove(backup)  # it is the only copy now

    def _tidy(self) -> None:
        for scrap in self._scraps:
            with suppress(OSError):
                scrap.unlink()
        for folder in reversed(self._new_folders):
            with suppress(OSError):  # it holds results
                folder.rmdir()


def write_file(path: PathLike, content: bytes, *, overwrite: bool = False, is_own: Recognizer | None = None) -> None:
    """A set of one."""
    with Outputs([path], overwrite=overwrite, is_own=is_own) as outputs:
        outputs.write(path, content)


def _is_taken(place: Path) -> bool:
    """Unlike `Path.exists`, it raises where the name cannot be looked up, as when it is too long."""
    try:
        place.lstat()
    except FileNotFoundError:
        return False
    return True


def _identity(path: Path) -> tuple[int, int]:
    """The same for every spelling of a path, and through links of both kinds."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _back_up(place: Path, backup: Path) -> None:
    """A second link, so that readers never find the file missing. Disks without links have it moved."""
    if os.path.lexists(place):
        try:
            os.link(place, backup, follow_symlinks=False)
        except (OSError, NotImplementedError):
            place.replace(backup)
