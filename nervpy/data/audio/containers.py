"""What a file's own structure says of its size. FFmpeg plays these formats as far as they go, with no complaint."""

import re
from typing import BinaryIO, Literal, NamedTuple

from nervpy.errors import NervpyError

OGG_PAGE_BYTES = 1 << 16  # at most
OGG_HEADER_BYTES = 27
END_OF_STREAM = 4
# A program that writes to a pipe cannot know the size, and puts a number at or near one of these limits.
LIMITS = (2**31 - 2**24, 2**31, 2**32, 2**63, 2**64)
NEARLY = 1 << 16


class Chunks(NamedTuple):
    first: int  # the offset of the first chunk
    name_bytes: int
    size_bytes: int
    byte_order: Literal["little", "big"]
    alignment: int
    size_has_header: bool = False
    samples_name: bytes = b"data"


CHUNKED = {
    b"RIFF": Chunks(12, 4, 4, "little", 2),
    b"RIFX": Chunks(12, 4, 4, "big", 2),
    b"riff": Chunks(40, 16, 8, "little", 8, size_has_header=True),
    b"FORM": Chunks(12, 4, 4, "big", 2, samples_name=b"SSND"),
    b"caff": Chunks(8, 4, 8, "big", 1),
}


def promised_bytes(file: BinaryIO) -> int | None:
    """The least size of the whole file, if its header gives one."""
    file.seek(0)
    magic = file.read(4)
    return _end_of_data(file, CHUNKED[magic]) if magic in CHUNKED else _end_of_mp3(file)


def is_open_ended(file: BinaryIO) -> bool:
    """Whether its header has a place for the size, with no true size in it."""
    file.seek(0)
    return file.read(4) in CHUNKED and promised_bytes(file) is None


def check_whole(start: BinaryIO, ending: bytes, size: int) -> None:
    """`start` holds at least the header, and `ending` the last OGG_PAGE_BYTES of a file of that size."""
    if (promised := promised_bytes(start) or 0) > size:
        raise NervpyError(f"is cut off: its header promises {promised:,} bytes, and it holds {size:,}")
    start.seek(0)
    if start.read(4) == b"OggS" and not _ends_an_ogg_stream(ending):
        raise NervpyError("is cut off: its Ogg stream has no end; if that is all there is, convert it with FFmpeg")


def _end_of_data(file: BinaryIO, chunks: Chunks) -> int | None:
    header_bytes = chunks.name_bytes + chunks.size_bytes
    file.seek(chunks.first)
    while len(header := file.read(header_bytes)) == header_bytes:
        size = int.from_bytes(header[chunks.name_bytes :], chunks.byte_order)
        if any(abs(size - limit) <= NEARLY for limit in LIMITS):
            return None
        if chunks.size_has_header:
            size = max(0, size - header_bytes)
        if header.startswith(chunks.samples_name):
            return file.tell() + size if size else None
        if size > 2**32:
            return None
        file.seek(file.tell() + size + -size % chunks.alignment)
    return None


def _end_of_mp3(file: BinaryIO) -> int | None:
    """An encoder that could seek has counted the bytes into the first frame, which comes after any tag."""
    file.seek(0)
    tag = file.read(10)
    first = 10 + sum(byte << 7 * k for k, byte in enumerate(reversed(tag[6:]))) if tag.startswith(b"ID3") else 0
    file.seek(first)
    counts = re.match(rb"\xff.{12,37}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", file.read(64), re.DOTALL)
    return int.from_bytes(counts[1]) if counts else None  # without the tag, which some encoders count and some do not


def _ends_an_ogg_stream(ending: bytes) -> bool:
    """Whether the last page is all there, and is marked as the last."""
    page = ending[ending.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER_BYTES:
        return False
    flags, segments = page[5], page[OGG_HEADER_BYTES - 1]
    size = OGG_HEADER_BYTES + segments + sum(page[OGG_HEADER_BYTES:][:segments])
    return len(page) >= size and bool(flags & END_OF_STREAM)
