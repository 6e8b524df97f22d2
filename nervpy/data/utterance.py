"""One item of a corpus, before any audio is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.files import accessing

SPLITS = ("train", "valid", "test")


class Recording(Protocol):
    @property
    def name(self) -> str:
        """Tells it from every other recording on this machine."""

    @property
    def first_file(self) -> Path | None: ...

    def stamp(self) -> str:
        """Changes when the audio does."""

    def read(self, form: AudioFormat) -> Matrix: ...


@dataclass(frozen=True, eq=False)
class AudioFile:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def first_file(self) -> Path:
        return self.path

    def stamp(self) -> str:
        with accessing(self.path):
            status = self.path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    def read(self, form: AudioFormat) -> Matrix:
        return form.read(self.path)


@dataclass(frozen=True, eq=False)
class Utterance:
    key: str
    fields: Mapping[str, Any] = field(default_factory=dict)  # label, speaker, text, and what split rules may name
    audio: Recording | None = None
    clean: Recording | None = None
    arrays: Mapping[str, Matrix] = field(default_factory=dict)  # by the name of the input that they feed
