"""Decoded audio and features, kept from run to run. All of it can be made again, so a fault here stops nothing."""

import hashlib
import os
import sqlite3
import threading
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, NervpyWarning

DEFAULT_GB = 10
SCHEMA = """CREATE TABLE IF NOT EXISTS entries
    (name BLOB PRIMARY KEY, stamp BLOB, digest INT, own_rate INT, width INT, is_pcm INT, content BLOB)"""
PAGE_BYTES = 1 << 14
PCM_SCALE = np.float32(32768)


class Computed(NamedTuple):
    values: Matrix
    digest: int  # of what the values were made from
    own_rate: int = 0  # of the recording that they were made from

    @staticmethod
    def of(values: Matrix) -> "Computed":
        return Computed(values, zlib.crc32(np.ascontiguousarray(values).data))


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("NERVPY_CACHE") or platformdirs.user_cache_path("nervpy"))


def size_limit() -> int:
    text = os.environ.get("NERVPY_CACHE_GB") or str(DEFAULT_GB)
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9)
    raise NervpyError(f"NERVPY_CACHE_GB must be a number of gigabytes, not {text!r}")


class DiskCache:
    """One SQLite file for each corpus and set of settings. An entry is replaced when its recording's stamp changes.

    At the folder's limit, the files that were used longest ago go. One that fills it alone stops growing.
    """

    def __init__(self, settings: str) -> None:
        self._database: sqlite3.Connection | None = None
        self.path = cache_folder() / f"features-{hashlib.sha256(os.fsencode(settings)).hexdigest()[:24]}.sqlite"
        self._limit = size_limit()
        self._lock = threading.Lock()
        self._is_off = not self._limit

    def get(self, name: str, stamp: str) -> Computed | None:
        row = None
        with self._open() as database:
            query = "SELECT digest, own_rate, width, is_pcm, content FROM entries WHERE name = ? AND stamp = ?"
            row = database and database.execute(query, (os.fsencode(name), os.fsencode(stamp))).fetchone()
        if not row:
            return None
        digest, own_rate, width, is_pcm, content = row
        values = np.frombuffer(content, "<i2") / PCM_SCALE if is_pcm else np.frombuffer(bytearray(content), "<f4")
        return Computed(values.reshape(-1, width) if width else values, digest, own_rate)

    def put(self, entries: Sequence[tuple[str, str, Computed]]) -> None:
        rows = [
            (os.fsencode(name), os.fsencode(stamp), digest, own_rate, sum(values.shape[1:]), *_packed(values))
            for name, stamp, (values, digest, own_rate) in entries
        ]
        with self._open() as database:
            rows = [row for row in rows if len(row[-1]) < 1e9]  # SQLite's limit
            if database and self._make_room(sum(len(row[-1]) + PAGE_BYTES for row in rows)):
                with database:
                    database.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()

    __del__ = close

    def _make_room(self, wanted: int) -> bool:
        sizes = {}
        for file in self.path.parent.glob("features-*.sqlite"):
            with suppress(OSError):  # another process may be making room too
                status = file.stat()
                sizes[status.st_mtime_ns, file] = status.st_size
        for used, file in sorted(sizes):
            if sum(sizes.values()) + wanted > self._limit and file != self.path:
                with suppress(OSError):
                    file.unlink()
                    del sizes[used, file]
        return sum(sizes.values()) + wanted <= self._limit

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection | None]:
        with self._lock:
            if self._database is None and not self._is_off:
                with self._giving_up():
                    self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._database = sqlite3.connect(self.path, timeout=120, check_same_thread=False)
                    self._database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
                    self._database.execute(SCHEMA)
                    self.path.touch()
            with self._giving_up():
                yield None if self._is_off else self._database

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._is_off = True
            advice = "delete it, or set NERVPY_CACHE to another folder"
            cause = getattr(error, "strerror", None) or error
            message = f"{self.path.parent}: the cache cannot be used ({cause}), so this is slower; {advice}"
            warnings.warn(message, NervpyWarning, stacklevel=1)


def _packed(values: Matrix) -> tuple[bool, bytes]:
    """Most samples came from 16 bits, and go back into them with no loss."""
    if values.ndim == 1:
        whole = (values.clip(-1, 1) * PCM_SCALE).astype(np.int32).astype("<i2")
        if np.array_equal(whole / PCM_SCALE, values):
            return True, whole.tobytes()
    return False, values.astype("<f4").tobytes()
