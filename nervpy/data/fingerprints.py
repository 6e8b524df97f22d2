"""Digests of what a model was trained on. They go by content, so a copy under any name or in any corpus is known."""

import base64
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.audio.conversion import Converter
from nervpy.data.audio.reading import open_audio
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.audio import AudioInput
from nervpy.data.inputs.base import FrameInput
from nervpy.data.inputs.symbols import TextInput
from nervpy.data.recordings import Recording
from nervpy.errors import located

PASSAGE = 64  # characters
PASSAGE_EVERY = 251  # characters, on average


class Fingerprints:
    """A set of CRC-32s. An unrelated utterance matches by chance once in 2**32 / len(self) times."""

    def __init__(self, packed: str) -> None:
        self.packed = packed  # as a checkpoint keeps it

    @staticmethod
    def of(digests: Iterable[int]) -> "Fingerprints":
        """The gaps between sorted digests are small, so their high bytes, laid side by side, compress away."""
        gaps = np.diff(np.unique(np.fromiter(digests, np.int64)), prepend=0).astype("<u4")
        return Fingerprints(base64.b85encode(zlib.compress(gaps.view(np.uint8).reshape(-1, 4).T.tobytes())).decode())

    @cached_property
    def digests(self) -> Matrix:
        planes = np.frombuffer(zlib.decompress(base64.b85decode(self.packed)), np.uint8).reshape(4, -1)
        return np.cumsum(np.ascontiguousarray(planes.T).view("<u4").ravel(), dtype=np.int64)

    def matches(self, utterances: Sequence[Sequence[int]]) -> list[int]:
        """The indices of those that are among them, wholly or in part. Each is given by its digests."""
        known = set(self.digests.tolist())
        return [k for k, digests in enumerate(utterances) if not known.isdisjoint(digests)]


def fingerprints_of(data: Dataset, earlier: Fingerprints | None = None) -> Fingerprints:
    digests = [digest for each in digests_of(data) for digest in each]
    return Fingerprints.of([*digests, *(earlier.digests.tolist() if earlier else ())])


def digests_of(data: Dataset) -> list[Sequence[int]]:
    """For each utterance: its samples', or each word's that it is made of, its frames', or some of its passages'."""
    if any(isinstance(each, TextInput) for each in data.inputs.values()):
        return [_passages(str(utterance.fields["text"])) for utterance in data.utterances]
    frames = [name for name, each in data.inputs.items() if isinstance(each, FrameInput) and not each.follows_frames]
    heard = [name for name in frames if data.inputs[name].source in ("audio", "features")]
    name = (heard or frames or list(data.inputs))[0]
    words: dict[int, list[Recording]] = {}
    if isinstance(data.inputs[name], AudioInput):
        words = {k: list(_words(u.audio)) for k, u in enumerate(data.utterances) if u.audio and _is_made(u.audio)}
    found = data.sounds.digests_of([word for each in words.values() for word in each])
    return [[found[word] for word in words[k]] if k in words else [data.digest(name, k)] for k in range(len(data))]


def _is_made(recording: Recording) -> bool:
    return hasattr(recording, "parts")


def _words(recording: Recording) -> Iterator[Recording]:
    if not _is_made(recording):
        yield recording
    for part in getattr(recording, "parts", ()):
        yield from _words(part)


def samples_digest(form: AudioFormat, file: Path) -> int:
    """A block at a time, since the file may hold hours."""
    digest = 0
    with located(file), open_audio(file) as sound:
        for block in Converter(form, sound.rate, sound.channels).all_of(sound.blocks):
            digest = zlib.crc32(np.ascontiguousarray(block).tobytes(), digest)
    return digest


def _passages(text: str) -> list[int]:
    """The text itself chooses where they start, so it does not matter how it was cut into pieces."""
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
    count = max(len(codes) - PASSAGE + 1, 0)
    mixed = np.zeros(count, np.uint32)
    for offset in range(8):
        mixed = mixed * np.uint32(31) + codes[offset : offset + count]
    return [zlib.crc32(codes[k : k + PASSAGE].data) for k in np.flatnonzero(mixed % PASSAGE_EVERY == 0)]
