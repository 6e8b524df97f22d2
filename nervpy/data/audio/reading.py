"""Reading a recording, or a segment of one, from a file, a pipe or bytes."""

import io
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import decoding, pipes
from nervpy.data.audio.decoding import Decoded
from nervpy.errors import NervpyError
from nervpy.files import accessing

# What is taken for audio in a folder. A file that is named by itself may have any suffix.
SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".m4a", ".ogg", ".oga", ".opus", ".webm", ".sph", ".aif", ".aiff", ".aifc", ".au"),
    *(".caf", ".w64", ".rf64", ".aac", ".mp4", ".m4b", ".mka", ".weba", ".wma", ".amr", ".3gp", ".wv", ".mp2", ".ac3"),
)
MAX_SAMPLES = 2**31  # in memory at once
OVERSHOOT_SECONDS = 0.5  # a segment may end this far past its recording, as in Kaldi

type Encoded = Path | bytes | BinaryIO
_unpacking = threading.Lock()


@dataclass(frozen=True)
class Span:
    """A part of a recording, in seconds or samples. The end is not a part of it."""

    start: float
    end: float | None = None
    in_samples: bool = False

    def __str__(self) -> str:
        end = "the end" if self.end is None else f"{self.end:.10g}"
        return f"from {self.start:.10g} to {end} (in {'samples' if self.in_samples else 'seconds'})"

    def samples(self, length: int, rate: int) -> range:
        scale = 1 if self.in_samples else rate
        first = self.start * scale + 0.5
        last = length if self.end is None else self.end * scale + 0.5
        if not 0.5 <= first < min(last, length) or last > length + OVERSHOOT_SECONDS * rate + 0.5:
            raise NervpyError(f"has {length} samples ({length / rate:g} s), so no segment {self}")
        return range(int(first), min(int(last), length))


@contextmanager
def open_audio(source: Encoded) -> Iterator[Decoded]:
    """Errors do not name the source."""
    with _opened(source) as file:
        if file.seekable():
            with decoding.open_file(file) as decoder:
                yield decoder.decoded()
        else:
            with pipes.open_pipe(file) as decoded:
                yield decoded


def read_audio(source: Path | bytes, span: Span | None = None) -> tuple[Matrix, int]:
    """Samples x channels, and the sample rate. Errors do not name the source."""
    if span:
        return _segment(source, span)
    with open_audio(source) as decoded:
        return joined(decoded.blocks), decoded.rate


def joined(blocks: Iterator[Matrix]) -> Matrix:
    kept = []
    values = 0
    for block in blocks:
        kept.append(block)
        if (values := values + block.size) > MAX_SAMPLES:
            raise NervpyError(f"is longer than the limit of {MAX_SAMPLES:,} samples")
    return kept[0] if len(kept) == 1 else np.concatenate(kept)


def blocks_until(blocks: Iterator[Matrix], samples: float) -> Iterator[Matrix]:
    """As many as it takes to pass that many samples. The rest are left unread."""
    while samples >= 0 and (block := next(blocks, None)) is not None:
        samples -= len(block)
        yield block


def stamp_of(path: Path) -> str:
    """Changes when the file does, and when another takes its name, whatever their sizes and dates."""
    with accessing(path):
        status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


@contextmanager
def _opened(source: Encoded) -> Iterator[Any]:
    if isinstance(source, io.TextIOBase):
        raise NervpyError('was opened as text; open it with "rb"')
    if not isinstance(source, os.PathLike):
        yield io.BytesIO(source) if isinstance(source, bytes) else source
        return
    try:
        file = source.open("rb")
    except OSError as error:
        raise NervpyError(error.strerror) from None
    with file:
        yield file


def _segment(source: Path | bytes, span: Span) -> tuple[Matrix, int]:
    with _opened(source) as file, decoding.open_file(file) as decoder:
        if found := decoder.seekable_length():
            return decoder.excerpt(span.samples(*found)), found[1]
    with _unpacking:
        samples, rate = _unpacked(source, stamp_of(source) if isinstance(source, Path) else "")
    wanted = span.samples(len(samples), rate)
    return np.array(samples[wanted.start : wanted.stop]), rate


@lru_cache(4)  # a recording's segments come one after another
def _unpacked(source: Path | bytes, stamp: str) -> tuple[Matrix, int]:
    """Compressed audio cannot be entered at an exact sample, so it is decoded once, onto the disk."""
    with open_audio(source) as decoded, accessing(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        for block in decoded.blocks:
            file.write(block.tobytes())
        file.flush()
        return np.memmap(file, np.float32, "r").reshape(-1, decoded.channels), decoded.rate
