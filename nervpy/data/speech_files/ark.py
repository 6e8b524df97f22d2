"""Kaldi archives: records of a key, a space, and a matrix, a vector or an alignment, in binary or text."""

import io
import re
import struct
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.cumat.matrix import kernels
from nervpy.errors import NervpyError
from nervpy.files import BOM, accessing, open_binary

HEAD_BYTES = 1024  # holds any key, and the header after it
BLOCK_BYTES = 1 << 18
OPEN_FILES = 64
OVERSHOOT = 3  # rows past the end that a range may name
KEY = re.compile(rb"\s*([^\s\0]{1,900})(?:[ \t]|(?=\r?\n))")
TOKEN = re.compile(rb"\0B(?:[FD][MV] |CM[23]? |\x04)")
RANGE = r"\s*(?:\d{1,9}:\d{1,9}|:)\s*"
RANGES = re.compile(rf"\[({RANGE}(?:,{RANGE})?)\]\Z")
ALIGNMENT = np.dtype([("size", "u1"), ("value", "<i4")])
MATRIX, VECTOR, COMPRESSED = struct.Struct("<bibi"), struct.Struct("<bi"), struct.Struct("<ffii")
# For each token: the header after it, and the type of a value.
KINDS: dict[bytes, tuple[struct.Struct, np.dtype[Any]]] = {
    b"\0BFM ": (MATRIX, np.dtype("<f4")),
    b"\0BDM ": (MATRIX, np.dtype("<f8")),
    b"\0BFV ": (VECTOR, np.dtype("<f4")),
    b"\0BDV ": (VECTOR, np.dtype("<f8")),
    b"\0B\x04": (struct.Struct("<i"), ALIGNMENT),
    b"\0BCM ": (COMPRESSED, np.dtype("u1")),
    b"\0BCM2 ": (COMPRESSED, np.dtype("<u2")),
    b"\0BCM3 ": (COMPRESSED, np.dtype("u1")),
}
NOTHING = np.empty((0, 0), np.float32)
_recently_opened: deque[weakref.ref["Archive"]] = deque()


class Archive:
    """The file may be gzipped. It is opened when first read, and threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._file: BinaryIO | None = None
        self._size, self._start, self._block = 0, 0, b""

    def records(self, with_values: bool = True) -> Iterator[tuple[str, int, Matrix]]:
        """Each key, the offset of its object, and the object. Without values, binary objects are passed over."""
        offset = len(BOM) * self._window(0, HEAD_BYTES)[0].startswith(BOM)
        while offset < self._size:
            block, at = self._window(offset, HEAD_BYTES)
            if found := KEY.match(block, at):
                key = found[1].decode(errors="surrogateescape")
                start = offset + found.end() - at
                value, offset = self._object(start, key, with_values)
                yield key, start, value
            elif (head := block[at : at + HEAD_BYTES])[:1].isspace():
                offset += len(head) - len(head.lstrip())
            else:
                raise NervpyError(f"{self.path}, byte {offset}: is cut off, or is not a Kaldi archive: no key is there")

    def at(self, offset: int) -> Matrix:
        with self._lock:
            return self._object(offset, "", True)[0]

    def close(self) -> None:
        self._stack.close()
        self._file, self._block = None, b""

    __del__ = close

    def _object(self, offset: int, key: str, with_values: bool) -> tuple[Matrix, int]:
        """The object, and where it ends."""
        block, at = self._window(offset, 32)
        try:
            if token := TOKEN.match(block, at):
                return self._binary(token[0], block, token.end(), offset - at, with_values)
            if block[at : at + 1] in (b"", b"\0"):
                raise NervpyError(
                    f"is cut off, or holds no matrix, vector or alignment; the file has {self._size} bytes"
                )
            return self._text(offset)
        except (NervpyError, struct.error) as error:
            cause = "is cut off in a header" if isinstance(error, struct.error) else error
            raise NervpyError(f"{self.path}, byte {offset}{key and f' ({key})'}: {cause}") from None

    def _binary(self, token: bytes, block: bytes, at: int, base: int, with_values: bool) -> tuple[Matrix, int]:
        header, dtype = KINDS[token]
        numbers = header.unpack_from(block, at)
        if header is MATRIX:
            shape = numbers[1::2] if numbers[::2] == (4, 4) else (-1, -1)
        else:
            shape = numbers[2:] if header is COMPRESSED else numbers[-1:]
        count = shape[0] * shape[1] if len(shape) == 2 else shape[0]
        if (count <= 0 and any(shape)) or shape[0] < 0:
            raise NervpyError(f"its header is damaged: it gives the size {' x '.join(map(str, shape))}")
        start = base + at + header.size
        size = count * dtype.itemsize + (8 * shape[1] if token == b"\0BCM " else 0)
        if start + size > self._size:
            values = f"{' x '.join(map(str, shape))} values would end at byte {start + size}"
            raise NervpyError(f"is cut off or damaged: its {values}, and the file has {self._size}")
        if not with_values:
            return NOTHING, start + size
        block, at = self._window(start, size)
        if at + size > len(block):
            raise NervpyError("was cut off while it was being read")
        if header is COMPRESSED:
            frames = np.empty(shape, np.float32)
            kernels("kaldi_matrix").decompressor()(frames, block, at, token[4], numbers[0], numbers[1])
            return frames, start + size
        if dtype is not ALIGNMENT:
            frames = np.ndarray(shape, dtype, block, at)
            return frames if size == len(block) else frames.copy(), start + size
        if block[at : at + size : 5].strip(b"\x04"):
            raise NervpyError("its alignment is damaged")
        return np.ndarray(shape, "<i4", block, at + bool(size), (5,)).copy(), start + size

    def _text(self, offset: int) -> tuple[Matrix, int]:
        assert self._file is not None
        self._file.seek(offset)
        lines = [self._file.readline()]
        is_bracketed = lines[0].lstrip().startswith(b"[")
        while is_bracketed and b"]" not in lines[-1]:
            if not (line := self._file.readline()):
                raise NervpyError("is cut off: its [ has no ]")
            lines.append(line)
        end = offset + sum(map(len, lines))
        text = b"".join(lines).strip()
        if not text and not lines[0].endswith(b"\n"):
            raise NervpyError("is cut off after its key")
        try:
            if not is_bracketed:
                return np.fromiter(map(int, text.split()), np.int32), end
            if not (rows := text[1:].removesuffix(b"]").decode("ascii").strip()):
                return NOTHING, end
            values = np.loadtxt(rows.splitlines(), np.float64, comments=None, ndmin=2)
        except (ValueError, OverflowError) as error:
            raise NervpyError(f"is not a text matrix, vector or alignment: {str(error)[:100]}") from None
        return values if len(lines) > 1 else values[0], end

    def _window(self, offset: int, size: int) -> tuple[bytes, int]:
        """A block that holds these bytes, as far as the file has them, and their place in it."""
        at = offset - self._start
        held = len(self._block)
        if at >= 0 and (at + size <= held or (at <= held and self._start + held == self._size and self._file)):
            return self._block, at
        is_in_order = (
            0 <= at <= held + HEAD_BYTES and size < BLOCK_BYTES // 2 and (held > HEAD_BYTES or size == HEAD_BYTES)
        )
        with accessing(self.path):
            (file := self._file or self._open()).seek(min(offset, self._size))
            self._start, self._block = offset, file.read(BLOCK_BYTES if is_in_order else size)
        return self._block, 0

    def _open(self) -> BinaryIO:
        oldest = _recently_opened.popleft()() if len(_recently_opened) >= OPEN_FILES else None
        if oldest and oldest._lock.acquire(False):
            oldest.close()
            oldest._lock.release()
        _recently_opened.append(weakref.ref(self))
        self._file = self._stack.enter_context(open_binary(self.path))
        self._size = self._file.seek(0, io.SEEK_END)
        return self._file


def read(path: Path) -> Iterator[tuple[str, Matrix]]:
    """Each key and object, in order."""
    return ((key, value) for key, _, value in Archive(path).records())


def matrix_header(key: str, shape: tuple[int, int]) -> bytes:
    """What comes before the values of a float32 matrix, in binary."""
    if not KEY.fullmatch(start := key.encode(errors="surrogateescape") + b" ") or key != key.strip():
        raise NervpyError(f"{key!r} cannot be a Kaldi key, which has no spaces")
    rows, columns = shape if all(shape) else (0, 0)
    return start + b"\0BFM " + MATRIX.pack(4, rows, 4, columns)


def record(key: str, values: Matrix) -> bytes:
    return matrix_header(key, (len(values), values.shape[1])) + values.astype("<f4").tobytes()


class Entry(NamedTuple):
    """Where an scp line points. The ranges are as written there, and include both ends."""

    archive: Archive
    offset: int = 0
    ranges: str = ""

    def read(self) -> Matrix:
        values = self.archive.at(self.offset)
        if not self.ranges:
            return values
        parts = []
        for text, size, slack in zip(self.ranges.split(","), values.shape, (OVERSHOOT, 0)):
            first, last = (0, size - 1) if text.strip() == ":" else map(int, text.split(":"))
            if not first <= last < size + slack or first >= size:
                place, shape = f"{self.archive.path}, byte {self.offset}", " x ".join(map(str, values.shape))
                raise NervpyError(f"{place}: [{self.ranges}] is outside its {shape} values")
            parts.append(slice(first, last + 1))
        return values[tuple(parts)].copy()


def parse_target(text: str) -> tuple[str, int | None, str]:
    """`path:offset[ranges]`."""
    ranges = ""
    if text[-1] == "]" and (found := RANGES.search(text)):
        text, ranges = text[: found.start()], found[1]
    path, _, offset = text.rpartition(":")
    return (path, int(offset), ranges) if path and offset.isdecimal() and len(offset) < 19 else (text, None, ranges)
