"""HTK's feature files."""

import io
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, located
from nervpy.files import accessing

HEADER_BYTES = 12
KIND_BITS = 0o77
COMPRESSED = 0o2000
CHECKSUM = 0o10000
QUANTIZED = 0o40000
INTEGER_KINDS = {0: "WAVEFORM", 5: "IREFC", 10: "DISCRETE"}
LAST_KIND = 12
SUFFIXES = (".htk", ".mfc", ".mfcc", ".fbank", ".fbk", ".plp", ".fea", ".feat")
SCALE_FRAMES = 4  # a compressed file's two float vectors take the room of this many frames


class Header(NamedTuple):
    order: str
    frames: int
    period: int  # in 100 ns
    frame_bytes: int
    kind: int

    @property
    def file_bytes(self) -> int:
        return HEADER_BYTES + self.frames * self.frame_bytes + 2 * bool(self.kind & CHECKSUM)


class Entry(NamedTuple):
    """A file, or its frames from `first` to `last`, both included."""

    path: Path
    first: int = 0
    last: int | None = None

    def period(self) -> int:
        with accessing(self.path), self.path.open("rb") as file, located(self.path):
            return _header(file).period

    def read(self) -> Matrix:
        with accessing(self.path), self.path.open("rb") as file, located(self.path):
            order, frames, _, size, kind = _header(file)
            is_compressed = bool(kind & COMPRESSED)
            frames -= SCALE_FRAMES * is_compressed
            last = frames - 1 if self.last is None else self.last
            if not self.first <= last < frames:
                raise NervpyError(f"has {max(frames, 0)} frames, so not frames {self.first} to {last}")
            scales = np.frombuffer(file.read(SCALE_FRAMES * size * is_compressed), f"{order}f4")
            file.seek(self.first * size, io.SEEK_CUR)
            count = last + 1 - self.first
            stored = np.frombuffer(file.read(count * size), order + ("i2" if is_compressed else "f4"))
        with np.errstate(all="ignore"):  # the caller refuses what is not finite
            values = stored.reshape(count, -1).astype(np.float32)
            return (values + scales[size // 2 :]) / scales[: size // 2] if is_compressed else values


def _header(file: BinaryIO) -> Header:
    """In the byte order that explains the file's size."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = file.read(HEADER_BYTES)
    if size < HEADER_BYTES:
        raise NervpyError(f"is cut off at byte {size}, within its HTK header")
    headers = [Header(order, *struct.unpack(f"{order}iihH", start)) for order in "><"]
    sane = [k for k in headers if min(k.frames + 1, k.period, k.frame_bytes) > 0 and k.kind & KIND_BITS <= LAST_KIND]
    if not (header := next((k for k in sane if k.file_bytes == size), None)):
        if not sane:
            raise NervpyError("is not an HTK file: its header, at byte 0, makes sense in neither byte order")
        promised = min((k.file_bytes for k in sane), key=lambda promised: abs(promised - size))
        raise NervpyError(f"is cut off or is not an HTK file: it ends at byte {size}, and its header says {promised}")
    if name := INTEGER_KINDS.get(header.kind & KIND_BITS, "vector-quantised" * bool(header.kind & QUANTIZED)):
        raise NervpyError(f"holds {name} data, which are integers and not features")
    if header.frame_bytes % (2 if header.kind & COMPRESSED else 4):
        raise NervpyError(f"is damaged at byte 8: a frame cannot have {header.frame_bytes} bytes")
    return header
