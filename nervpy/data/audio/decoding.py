"""From an encoded file or pipe to blocks of samples, through FFmpeg's libraries."""

import io
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import containers
from nervpy.data.audio.conversion import AudioFormat, Converter
from nervpy.errors import NervpyError

BLOCK_VALUES = 1 << 17
OPTIONS = {
    "protocol_whitelist": "none",  # or else a playlist could open other files, or the network
    "max_probe_packets": "1",  # a WAV file is not searched for compressed audio, which takes longer than reading it
}
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
ANY_TAGS = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
# For each of FFmpeg's sample formats: the type, its zero and its full scale.
SAMPLE_FORMATS = {
    "u8": (np.uint8, 128, 2**7),
    "s16": (np.int16, 0, 2**15),
    "s32": (np.int32, 0, 2**31),
    "s64": (np.int64, 0, 2**63),
    "flt": (np.float32, 0, 1),
    "dbl": (np.float64, 0, 1),
}
# The formats whose duration FFmpeg takes from the header rather than estimates, and the seconds it may be out by.
STATED_DURATIONS = {"flac": 0, "aiff": 0, "au": 0, "nistsphere": 0, "wv": 0, "wav": 0, "mov": 0.15, "matroska": 0.15}
EXACT_SEEKING = ("wav", "w64", "aiff", "au", "caf", "nistsphere", "flac")


class Decoded(NamedTuple):
    rate: int
    channels: int
    blocks: Iterator[Matrix]  # float32, samples x channels. A fault comes as a NervpyError where it is met


class Decoder:
    """A file's main audio stream. Whoever makes one checks `containers.check_whole` too."""

    def __init__(self, container: Any, has_length: bool, block_values: int, is_rifx: bool) -> None:
        self._container = container
        self._has_length = has_length
        self._block_values = block_values
        self._format = container.format.name.partition(",")[0]
        self._stream = container.streams.best("audio")
        if self._stream is None or self._stream.codec_context is None:
            raise NervpyError("holds no audio that can be decoded")
        self._codec = self._stream.codec_context
        self._rate = self._codec.sample_rate
        self._is_compressed = not self._codec.name.startswith("pcm_")
        if is_rifx and self._codec.name.endswith("le"):  # FFmpeg overlooks that such a WAV file is big-endian
            self._codec = av.CodecContext.create(self._codec.name.removesuffix("le") + "be", "r")
            self._codec.sample_rate, self._codec.layout = self._rate, self._stream.codec_context.layout

    def decoded(self) -> Decoded:
        frames = self._frames()
        if (first := next(frames, None)) is None:
            self._check_length(0)
            raise NervpyError("has no samples")
        blocks = self._blocks(itertools.chain([first], frames), first)
        whole = Decoded(first.sample_rate, first.layout.nb_channels, self._checked(blocks, first.sample_rate))
        return self._as_recorded(whole)

    def seekable_length(self) -> tuple[int, int] | None:
        """The samples and their rate, if `excerpt` can be used."""
        is_exact = self._format in EXACT_SEEKING and (self._format == "flac" or not self._is_compressed)
        seconds = self._stated_seconds()
        return (round(seconds * self._rate), self._rate) if is_exact and seconds else None

    def excerpt(self, wanted: range) -> Matrix:
        stream = self._stream
        with _reporting():
            self._container.seek(int(wanted.start / self._rate / stream.time_base), stream=stream)
        pieces = []
        for frame in self._frames():
            first = round(frame.pts * stream.time_base * self._rate)
            pieces.append(_samples(frame)[max(0, wanted.start - first) : max(0, wanted.stop - first)])
            if first + frame.samples >= wanted.stop:
                break
        if sum(map(len, pieces)) != len(wanted):
            raise NervpyError("is cut off: it ends before this segment does")
        return np.concatenate(pieces)

    def _frames(self) -> Iterator[Any]:
        with _reporting():
            for packet in self._container.demux(self._stream):
                try:
                    yield from self._codec.decode(packet)
                except av.InvalidDataError:
                    is_half_a_sample = not self._is_compressed and packet.size < 8 * self._codec.layout.nb_channels
                    if not (is_half_a_sample or self._format == "mp3"):  # whose tags lie among its frames
                        raise

    def _blocks(self, frames: Iterable[Any], first: Any) -> Iterator[Matrix]:
        pieces: list[Matrix] = []
        values = 0
        for frame in _alike(frames, first):
            if values >= self._block_values > 0:  # so that the last block is never empty
                yield np.concatenate(pieces)
                pieces, values = [], 0
            if self._block_values:
                pieces.append(_samples(frame))
                values += pieces[-1].size
            else:
                yield _samples(frame)
        if pieces:
            yield np.concatenate(pieces)

    def _checked(self, blocks: Iterator[Matrix], rate: int) -> Iterator[Matrix]:
        """MP4 gives the true length, to which the codec's last frame is cut."""
        end = round(self._stated_seconds() * rate) if self._format == "mov" else 0
        samples = 0
        for block in blocks:
            has_padding = samples < end < samples + len(block) < end + self._codec.frame_size
            yield block[: end - samples] if has_padding else block
            samples += len(block)
        self._check_length((samples + 1) / rate)

    def _check_length(self, seconds: float) -> None:
        if seconds + STATED_DURATIONS.get(self._format, 0) < (stated := self._stated_seconds()):
            raise NervpyError(f"is cut off: its header promises {stated:.3f} s, and it holds {seconds:.3f}")

    def _stated_seconds(self) -> float:
        stream, container = self._stream, self._container
        is_estimate = self._format == "wav" and self._is_compressed
        if self._format not in STATED_DURATIONS or is_estimate or not self._has_length:
            return 0
        if self._format != "matroska":
            return float((stream.duration or 0) * stream.time_base)
        if len(container.streams) > 1:  # the duration is that of the longest
            return 0
        return float(((container.duration or 0) - max(container.start_time or 0, 0)) / av.time_base)

    def _as_recorded(self, decoded: Decoded) -> Decoded:
        """Opus always decodes at 48 kHz. An Ogg file's header has the rate that was recorded."""
        header = self._codec.extradata or b""
        is_opus = self._format == "ogg" and header.startswith(b"OpusHead")
        if not (is_opus and 8000 <= (rate := int.from_bytes(header[12:16], "little")) < decoded.rate):
            return decoded
        converter = Converter(AudioFormat(rate), decoded.rate, decoded.channels, keeps_channels=True)
        return Decoded(rate, decoded.channels, converter.all_of(decoded.blocks))


@contextmanager
def open_decoder(source: Any, start: BinaryIO, is_live: bool = False, searches: bool = False) -> Iterator[Decoder]:
    """`source` has a `read`, and `start` holds its header.

    If it `is_live`, each frame is a block of its own, and only if it `searches` is more than the header read at first.
    """
    is_open_ended = containers.is_open_ended(start)
    start.seek(0)
    magic = start.read(12)
    start.seek(0)
    options = dict(OPTIONS)
    if is_wav := magic.endswith(b"WAVE"):
        options["ignore_length"] = str(int(is_open_ended))
    if is_wav or magic.startswith(b"riff"):
        options["max_size"] = "1024" if is_live else "16384"
    if is_live and not searches:
        options["probesize"] = "32"
    with _reporting():
        container = av.open(source, "r", container_options=options, **ANY_TAGS)
    with container:
        yield Decoder(container, not is_open_ended, 0 if is_live else BLOCK_VALUES, magic.startswith(b"RIFX"))


@contextmanager
def open_file(file: BinaryIO) -> Iterator[Decoder]:
    """For a file that can seek."""
    if not (size := file.seek(0, io.SEEK_END)):
        raise NervpyError("cannot be read as audio: it is empty")
    file.seek(max(0, size - containers.OGG_PAGE_BYTES))
    containers.check_whole(file, file.read(), size)
    with open_decoder(file, file) as decoder:
        yield decoder


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, ValueError, OverflowError) as error:  # a damaged file makes FFmpeg seek anywhere
        cause = getattr(error, "strerror", None) or error
        raise NervpyError(f"cannot be read as audio; it is cut off, damaged, or not audio ({cause})") from None


def _alike(frames: Iterable[Any], first: Any) -> Iterator[Any]:
    """Files that were joined end to end may change their rate or channels on the way."""

    def form(frame: Any) -> tuple[int, int]:
        return frame.sample_rate, frame.layout.nb_channels

    for found, run in itertools.groupby(frames, form):
        if found == form(first):
            yield from run
            continue
        converter = av.AudioResampler("flt", first.layout, first.sample_rate)
        with _reporting():
            for frame in itertools.chain(run, [None]):
                yield from converter.resample(frame)


def _samples(frame: Any) -> Matrix:
    name, channels = frame.format.name, frame.layout.nb_channels
    dtype, zero, scale = SAMPLE_FORMATS[name.removesuffix("p")]
    if name.endswith("p"):
        values = np.empty((frame.samples, channels), np.float32)
        for channel in range(channels):
            values[:, channel] = np.frombuffer(av.audio.plane.AudioPlane(frame, channel), dtype, frame.samples)
    else:
        packed = np.frombuffer(av.audio.plane.AudioPlane(frame, 0), dtype, frame.samples * channels)
        values = packed.reshape(-1, channels).astype(np.float32)
    return values if scale == 1 else (values - zero) * np.float32(1 / scale)
