"""What is computed from each recording: in memory while there is room, and on disk from run to run."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nervpy import terminal
from nervpy.cumat import Matrix, threads
from nervpy.data.utterance import Recording
from nervpy.errors import NervpyError

MEMORY_BYTES = 256 << 20
GROUP = 64  # recordings that a thread computes at once
SCHEMA = "CREATE TABLE IF NOT EXISTS features (name BLOB PRIMARY KEY, stamp TEXT, width INT, content BLOB)"

# From recordings to a float32 matrix for each, or the reason why there is none.
Compute = Callable[[Sequence[Recording]], Sequence[Matrix | NervpyError]]


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("NERVPY_CACHE") or platformdirs.user_cache_path("nervpy"))


class DiskCache:
    """One SQLite file for each set of feature settings. A row is replaced when its file's size or time changes."""

    def __init__(self, settings: str) -> None:
        self.path = cache_folder() / f"features-{hashlib.sha256(settings.encode()).hexdigest()[:24]}.sqlite"
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def get(self, recording: Recording, stamp: str) -> Matrix | None:
        with self._open() as database:
            query = "SELECT width, content FROM features WHERE name = ? AND stamp = ?"
            row = database.execute(query, (os.fsencode(recording.name), stamp)).fetchone()
        return row and np.frombuffer(row[1], "<f4").reshape(-1, row[0])

    def put(self, entries: Sequence[tuple[Recording, str, Matrix]]) -> None:
        rows = [(os.fsencode(r.name), stamp, m.shape[1], m.astype("<f4").tobytes()) for r, stamp, m in entries]
        with self._open() as database, database:
            database.executemany("REPLACE INTO features VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()

    __del__ = close

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._database is None:
                    self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._database = sqlite3.connect(self.path, timeout=120, check_same_thread=False)
                    self._database.execute(SCHEMA)
                yield self._database
        except (sqlite3.Error, OSError) as error:
            advice = "delete it, or set NERVPY_CACHE to another folder"
            raise NervpyError(f"{self.path}: the feature cache cannot be used ({error}); {advice}") from None


class RecordingStore:
    def __init__(self, compute: Compute, disk: DiskCache | None = None) -> None:
        self._compute, self._disk = compute, disk
        self._memory: dict[Recording, Matrix] = {}
        self._room = MEMORY_BYTES
        self.lengths: dict[Recording, int] = {}

    def prepare(self, recordings: Sequence[Recording]) -> dict[Recording, NervpyError]:
        """Compute, in parallel, whatever is not cached. Returns what went wrong."""
        pending = [recording for recording in dict.fromkeys(recordings) if recording not in self.lengths]
        failures: dict[Recording, NervpyError] = {}
        chunk = 8 * GROUP * threads.available()
        with terminal.progress_bar("reading audio") as advance:
            for first in range(0, len(pending), chunk):
                failures |= self._prepare(pending[first : first + chunk])
                advance((first + chunk) / len(pending))
        return failures

    def __getitem__(self, recording: Recording) -> Matrix:
        found: Matrix | NervpyError | None = self._memory.get(recording)
        if found is None and self._disk:
            found = self._disk.get(recording, recording.stamp())
        if found is None:
            found = self._compute([recording])[0]
        if isinstance(found, NervpyError):
            raise found
        return found

    def _prepare(self, recordings: Sequence[Recording]) -> dict[Recording, NervpyError]:
        failures, stamps = {}, {}
        for recording in recordings:
            try:
                stamp = recording.stamp()
            except NervpyError as error:
                failures[recording] = error
                continue
            if self._disk and (cached := self._disk.get(recording, stamp)) is not None:
                self._hold(recording, cached)
            else:
                stamps[recording] = stamp
        missing, computed = list(stamps), []
        groups = [missing[first : first + GROUP] for first in range(0, len(missing), GROUP)]
        for group, results in zip(groups, threads.parallel_map(self._compute, groups)):
            for recording, result in zip(group, results):
                if isinstance(result, NervpyError):
                    failures[recording] = result
                else:
                    self._hold(recording, result)
                    computed.append((recording, stamps[recording], result))
        if self._disk and computed:
            self._disk.put(computed)
        return failures

    def _hold(self, recording: Recording, matrix: Matrix) -> None:
        self.lengths[recording] = len(matrix)
        self._room -= matrix.nbytes
        if self._room >= 0:
            self._memory[recording] = matrix
