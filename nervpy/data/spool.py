"""Rows that come in pieces, where a file's header needs their number first."""

import tempfile
from collections.abc import Iterator

import numpy as np

from nervpy.cumat import Matrix
from nervpy.files import accessing

MEMORY_BYTES = 1 << 22


class Spool:
    """float32 rows, which move to a temporary file once there are many."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self.shape = (0, 0)

    def __del__(self) -> None:
        self._file.close()

    def add(self, rows: Matrix) -> None:
        with accessing("a temporary file"):
            self._file.write(rows.astype("<f4").tobytes())
        self.shape = (self.shape[0] + len(rows), rows.shape[1])

    def pieces(self) -> Iterator[Matrix]:
        """Its values in order, with no regard to rows."""
        self._file.seek(0)
        while content := self._file.read(MEMORY_BYTES):
            yield np.frombuffer(content, "<f4")

    def whole(self) -> Matrix:
        return np.concatenate([np.empty(0, np.float32), *self.pieces()]).reshape(self.shape)
