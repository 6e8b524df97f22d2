"""Writing a WAV file of any length, to a file or a pipe."""

import struct
from typing import BinaryIO

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.spool import Spool

PCM, FLOAT = 1, 3
OPEN_ENDED = 2**32 - 1


def write_wav(file: BinaryIO, samples: Spool, rate: int) -> None:
    """16-bit, unless that would clip."""
    length, channels = samples.shape
    clips = any(np.abs(piece).max() > 1 for piece in samples.pieces())
    encoding, width = (FLOAT, 4) if clips else (PCM, 2)
    frame = channels * width
    file.write(struct.pack("<4sI4s", b"RIFF", min(36 + length * frame, OPEN_ENDED), b"WAVE"))
    file.write(struct.pack("<4sIHHIIHH", b"fmt ", 16, encoding, channels, rate, rate * frame, frame, 8 * width))
    file.write(struct.pack("<4sI", b"data", min(length * frame, OPEN_ENDED)))
    for piece in samples.pieces():
        file.write(piece.tobytes() if clips else as_pcm(piece))


def as_pcm(samples: Matrix) -> bytes:
    return (samples * 32768).round().clip(-32768, 32767).astype("<i2").tobytes()
