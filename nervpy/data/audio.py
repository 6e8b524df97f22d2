"""Reading and writing audio files. A damaged file is refused, never read short."""

import io
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError, located
from nervpy.files import accessing, write_atomically

# libsndfile cannot read the second kind, but such a file must be reported and not passed over.
UNREADABLE = (".m4a", ".aac", ".mp4", ".webm", ".wma", ".amr", ".3gp")
SUFFIXES = (
    ".wav",
    ".flac",
    ".sph",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".aif",
    ".aiff",
    ".au",
    ".caf",
    ".w64",
    *UNREADABLE,
)
UNKNOWN_SIZES = (0, 0xFFFFFFFF, 0x7FFFF000, 0x7FFFFFFF)  # what programs put in a WAV header when writing to a pipe
MAX_SAMPLES = 2**31
OVERSHOOT_SECONDS = 0.5  # a segment may end this far past its recording, as in Kaldi
RATE_ADVICE = "resample it, or set resample = true under [data] (for predict, pass --resample)"


@dataclass(frozen=True)
class AudioFormat:
    """What files must be like, and what to do about those that are not."""

    sample_rate: int
    resample: bool = False
    channel: int | None = None

    def read(self, path: Path) -> Matrix:
        """Mono float32 samples in [-1, 1]."""
        samples, rate = read_audio(path)
        with located(path):
            return self.conform(samples, rate)

    def conform(self, samples: Matrix, rate: int) -> Matrix:
        channels = samples.shape[1]
        if channels > 1 and self.channel is None:
            raise NervpyError(
                f"has {channels} channels; pick one with channel = 0 under [data] (for predict, --channel)"
            )
        if channels > 1 and not 0 <= (self.channel or 0) < channels:
            raise NervpyError(f"has no channel {self.channel}; its {channels} channels count from 0")
        mono = np.ascontiguousarray(samples[:, self.channel or 0 if channels > 1 else 0], np.float32)
        if not np.isfinite(mono).all():
            raise NervpyError("holds samples that are NaN or infinite")
        if rate != self.sample_rate and not self.resample:
            raise NervpyError(f"its sample rate is {rate} Hz, not {self.sample_rate} Hz; {RATE_ADVICE}")
        return mono if rate == self.sample_rate else resample(mono, rate, self.sample_rate)


def resample(samples: Matrix, rate: float, new_rate: float, quality: str = "HQ") -> Matrix:
    import soxr

    return np.asarray(soxr.resample(samples, rate, new_rate, quality))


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


def read_audio(path: Path, span: Span | None = None) -> tuple[Matrix, int]:
    """Samples x channels, and the sample rate."""
    with accessing(path), path.open("rb", buffering=0) as file, located(path):
        return decode_audio(file, span, path.suffix.lower())


def decode_audio(file: BinaryIO, span: Span | None = None, suffix: str = "") -> tuple[Matrix, int]:
    start = file.read(1024)
    source = _checked_wav(file) if start[:4] == b"RIFF" and start[8:12] == b"WAVE" else None
    if start.startswith(b"NIST_1A") and b"shorten" in start:
        raise NervpyError("is SPHERE compressed with shorten; convert it with sph2pipe first")
    file.seek(0)
    try:
        source_file = source or (file if isinstance(file, io.BytesIO) else file.fileno())
        with soundfile.SoundFile(source_file, closefd=False) as sound:
            wanted = span.samples(sound.frames, sound.samplerate) if span else range(sound.frames)
            if len(wanted) * sound.channels > MAX_SAMPLES:
                raise NervpyError(f"is cut off, or longer than the limit of {MAX_SAMPLES} samples")
            if wanted.start:
                sound.seek(wanted.start)
            samples = sound.read(len(wanted), dtype="float32", always_2d=True)
            _check_complete(sound, start, sound.frames - len(wanted) + len(samples))
            return samples, sound.samplerate
    except soundfile.LibsndfileError as error:
        if suffix in UNREADABLE:
            raise NervpyError("is in a format that cannot be read; convert it to WAV or FLAC") from None
        raise NervpyError(f"cannot be read as audio: {error.error_string if start else 'it is empty'}") from None


def write_wav(path: Path, samples: Matrix, rate: int) -> None:
    """16-bit, unless that would clip."""
    content = io.BytesIO()
    soundfile.write(content, samples, rate, "PCM_16" if np.abs(samples).max(initial=0) <= 1 else "FLOAT", format="WAV")
    write_atomically(path, content.getvalue())


def _checked_wav(file: BinaryIO) -> BinaryIO | None:
    """Compare the data's declared size with the file's. Returns a mended copy if the size was left open."""
    end = file.seek(0, io.SEEK_END)
    offset = 12
    while offset + 8 <= end:
        file.seek(offset)
        name, size = struct.unpack("<4sI", file.read(8))
        offset += 8
        if name == b"data" and size in UNKNOWN_SIZES:
            file.seek(0)
            content = bytearray(file.read())
            content[offset - 4 : offset] = struct.pack("<I", min(end - offset, 0xFFFFFFFF))
            return io.BytesIO(content)
        if name == b"data" and size > end - offset:
            raise NervpyError(f"is cut off: its header promises {size} bytes of audio, and it holds {end - offset}")
        if name == b"data":
            break
        offset += size + size % 2
    return None


def _check_complete(sound: soundfile.SoundFile, start: bytes, samples: int) -> None:
    """libsndfile shortens a cut-off file's length to fit, and says so only in its log."""
    if sound.format in ("WAV", "WAVEX") and start.startswith(b"RIFF"):
        return
    declared = re.search(rb"sample_count -i (\d+)", start) if sound.format == "NIST" else None
    sizes = re.findall(r"(\d+) \(should be (\d+)\)", sound.extra_info)
    if "lacks an end-of-stream" in sound.extra_info:
        raise NervpyError("is cut off: its Ogg stream has no end")
    is_short = sound.format != "MP3" and samples < (int(declared[1]) if declared else sound.frames)
    lacks_bytes = any(int(promised) > int(held) + 8 and int(promised) not in UNKNOWN_SIZES for promised, held in sizes)
    if is_short or lacks_bytes:
        raise NervpyError(f"is cut off: its header promises more than the {samples} samples that it holds")
