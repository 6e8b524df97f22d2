"""Audio from a pipe: raw 16-bit PCM, or a WAV stream such as `arecord` writes."""

import itertools
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedIOBase
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.errors import NervpyError, located
from nervpy.runtime.model import Model
from nervpy.runtime.streaming.features import RateConverter
from nervpy.runtime.tasks import Enhancement

BYTES_A_READ = 1 << 12
MAX_HEADER_CHUNK = 1 << 20
UNKNOWN_FROM = 0x7FFF0000
OTHER_CONTAINERS = b"fLaC", b"OggS", b"ID3", b"RF64", b"RIFX", b"riff", b"FORM", b".snd", b"NIST", b"caff"
PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
# For each WAV encoding and size: the type of a sample, its zero, and its full scale.
ENCODINGS = {
    (PCM, 8): ("u1", 128, 2**7),
    (PCM, 16): ("<i2", 0, 2**15),
    (PCM, 32): ("<i4", 0, 2**31),
    (FLOAT, 32): ("<f4", 0, 1),
}


def follow_pipe(model: Model, pipe: BufferedIOBase, raw_rate: int | None = None) -> Iterator[dict[str, Any]]:
    """Timed results as audio comes: each `keyword`, each new `label` or `text`, or pieces of `audio` or `frames`."""
    if not model.frontend.audio:
        raise NervpyError("only a model of audio can read from standard input")
    stream = model.stream()
    form = model.frontend.form
    heard = 0
    last = ""
    reported = 0
    for samples in itertools.chain(read_pipe(pipe, form, raw_rate), [None]):
        if samples is None and not all(each.analyzer.count(heard) * heard for each in model.frontend.audio.values()):
            raise NervpyError("standard input: held no audio, or less than one window")
        output = stream.finish() if samples is None else stream.push_audio(samples)
        heard += 0 if samples is None else len(samples)
        stamp = {"file": "-", "seconds": round(heard / form.sample_rate, 3), "final": samples is None}
        if "events" in (result := stream.result()):
            yield from (stamp | event | {"final": False} for event in result["events"][reported:])
            if samples is None:
                yield stamp | result
            reported = len(result["events"])
        elif result:
            before = last
            last = result.get("label", result.get("text", ""))
            if last != before or samples is None:
                yield stamp | result
        elif len(output) or samples is None:
            yield stamp | {"audio" if isinstance(model.task, Enhancement) else "frames": output}


def read_pipe(pipe: BufferedIOBase, form: AudioFormat, raw_rate: int | None = None) -> Iterator[Matrix]:
    """Mono samples at the model's rate, as soon as they come."""
    with located("standard input"):
        pending = pipe.read(4)
        encoding = (PCM, 16)
        channels = 1
        rate = raw_rate or form.sample_rate
        left = math.inf  # bytes of audio
        if pending.startswith(OTHER_CONTAINERS):
            raise NervpyError("is neither plain WAV nor raw PCM; give its file name instead, or decode it first")
        if pending == b"RIFF":
            encoding, channels, rate, left = _read_header(pipe)
            pending = b""
        if raw_rate not in (None, rate):
            raise NervpyError(f"its WAV header says {rate} Hz, and --rate says {raw_rate}")
        form.conform(np.zeros((0, channels), np.float32), rate)  # refuses before any sample has come
        dtype, zero, scale = ENCODINGS[encoding]
        unconverted = replace(form, sample_rate=rate)
        converter = RateConverter(form, rate)
        size = channels * encoding[1] // 8
        is_last = False
        while not is_last:
            is_last = not (more := pipe.read1(int(min(BYTES_A_READ, left))))
            left -= len(more)
            whole = len(pending := pending + more) // size * size
            values = np.frombuffer(pending[:whole], dtype).astype(np.float32)
            pending = pending[whole:]
            samples = unconverted.conform(((values - zero) / scale).reshape(-1, channels), rate)
            yield converter.push(samples, is_last)


def _read_header(pipe: BufferedIOBase) -> tuple[tuple[int, int], int, int, float]:
    """Up to the samples. A recorder cannot know their size, and writes zero or a huge number for it."""
    found = None
    pipe.read(8)
    while len(head := pipe.read(8)) == 8 and head[:4] != b"data":
        size = int.from_bytes(head[4:], "little")
        content = pipe.read(min(size + size % 2, MAX_HEADER_CHUNK))
        if head[:4] == b"fmt " and len(content) >= 16:
            kind, channels, rate, _, _, bits = struct.unpack("<HHIIHH", content[:16])
            found = (int.from_bytes(content[24:26], "little") if kind == EXTENSIBLE else kind, bits), channels, rate
    if not found or len(head) < 8 or found[0] not in ENCODINGS or 0 in found:
        raise NervpyError("its WAV header is damaged, or not for 8, 16 or 32-bit PCM or 32-bit floats")
    size = int.from_bytes(head[4:], "little")
    return *found, size if 0 < size < UNKNOWN_FROM else math.inf
