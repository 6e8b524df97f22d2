"""Audio from a pipe, as it comes: in any format that has a header or frames, and else raw 16-bit mono PCM."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import av
import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import containers, decoding
from nervpy.data.audio.decoding import Decoded

BYTES_A_READ = 1 << 12
KEPT_BYTES = 1 << 20  # of the start, for its header
STREAMED = (
    *(b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"OggS", b".snd", b"NIST_1A", b"#!AMR", b"FLV\1"),
    *(b"ID3\2", b"ID3\3", b"ID3\4", b"\x1aE\xdf\xa3", b"0&\xb2u"),  # MP3 with tags, WebM and WMA
    *(b"nut/multimedia", b"Creative Voice", b".SoX", b"XoS."),
    *(b"d\xa3%c\0" % machine for machine in range(1, 5)),  # IRCAM
)
# Like MP4, these may keep at the end what it takes to read the start.
INDEXED = (b"caff", b"FORM", b"MAC ", b"wvpk", b"TTA1")
PROGRAM_STREAM = b"\0\0\1\xba"
TRANSPORT_PACKET_BYTES = 188
AC3_FRAME = b"\x0b\x77"


class Pipe:
    """What FFmpeg reads from. It keeps the start and the end, which show whether all has come."""

    def __init__(self, source: Any) -> None:
        self._read = getattr(source, "read1", source.read)
        self.start = bytearray()
        self.ending = b""
        self.size = 0
        self._waiting = b""
        self._interruption: BaseException | None = None
        while len(self.start) < BYTES_A_READ and self._fetch(BYTES_A_READ):
            pass
        self._waiting = bytes(self.start)

    def read(self, size: int) -> bytes:
        """What has come, without waiting for more."""
        if self._waiting:
            content, self._waiting = self._waiting[:size], self._waiting[size:]
            return content
        try:
            return b"" if self._interruption else self._fetch(size)
        except BaseException as error:  # Ctrl-C cannot pass through FFmpeg
            self._interruption = error
            return b""

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._interruption:
                raise self._interruption

    def _fetch(self, size: int) -> bytes:
        content: bytes = self._read(size)
        if len(self.start) < KEPT_BYTES:
            self.start += content
        self.ending = (self.ending + content)[-containers.OGG_PAGE_BYTES :]
        self.size += len(content)
        return content


@contextmanager
def open_pipe(source: Any, raw_rate: int | None = None) -> Iterator[Decoded]:
    """Without `raw_rate`, it must not be raw."""
    pipe = Pipe(source)
    start = bytes(pipe.start)
    with pipe.interruptible():
        if start.startswith(INDEXED) or start[4:8] == b"ftyp":
            with tempfile.TemporaryFile() as copy:
                while content := pipe.read(KEPT_BYTES):
                    copy.write(content)
                with decoding.open_file(copy) as decoder:
                    yield decoder.decoded()
        elif raw_rate and not (start.startswith(STREAMED) or _is_multiplexed(start) or _has_frames(start)):
            yield Decoded(raw_rate, 1, _raw(pipe))
        else:
            with decoding.open_decoder(pipe, io.BytesIO(start), True, searches=_is_multiplexed(start)) as decoder:
                decoded = decoder.decoded()
                yield decoded._replace(blocks=_to_the_end(decoded.blocks, pipe))


def _to_the_end(blocks: Iterator[Matrix], pipe: Pipe) -> Iterator[Matrix]:
    yield from blocks
    with pipe.interruptible():
        while pipe.read(KEPT_BYTES):
            pass
    containers.check_whole(io.BytesIO(pipe.start), pipe.ending, pipe.size)


def _raw(pipe: Pipe) -> Iterator[Matrix]:
    pending = b""
    with pipe.interruptible():
        while content := pipe.read(16 * BYTES_A_READ):
            pending += content
            samples = np.frombuffer(pending, "<i2", len(pending) // 2)
            pending = pending[samples.nbytes :]
            yield samples[:, None] / np.float32(32768)


def _is_multiplexed(start: bytes) -> bool:
    """MPEG's program and transport streams, whose audio may begin well after the video."""
    is_transport = set(start[::TRANSPORT_PACKET_BYTES]) == {0x47} and len(set(start[::2])) > 2
    return is_transport or (start.startswith(PROGRAM_STREAM) and b"\0\0\1\xbb" in start[:32])


def _has_frames(start: bytes) -> bool:
    """MP3 and its like have no header. Raw audio may look like one of their frames, but not like three in a row."""
    enough = 1 if start.startswith(AC3_FRAME) else 3  # one of AC-3's may fill the whole start
    options = decoding.OPTIONS | {"format_whitelist": "mp3,aac,ac3,eac3"}
    in_a_row = 0
    with (
        suppress(av.FFmpegError, IndexError, ValueError),
        av.open(io.BytesIO(start), container_options=options) as found,
    ):
        for packet in found.demux(found.streams.audio[0]):
            try:
                in_a_row += len(packet.decode())
            except av.InvalidDataError:
                in_a_row = 0
            if in_a_row >= enough:
                return True
    return False
