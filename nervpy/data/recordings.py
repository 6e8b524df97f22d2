"""Where an utterance's audio comes from: a file, a part of one, or a command that the user has allowed."""

import io
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from nervpy.cumat import Matrix
from nervpy.cumat.device import setting
from nervpy.data.audio import AudioFormat, Span, decode_audio, read_audio
from nervpy.errors import NervpyError, located
from nervpy.files import accessing

_pipes_allowed = ContextVar("pipes_allowed", default=False)


@contextmanager
def allow_pipes(allowed: bool = True) -> Iterator[None]:
    """Inside, the commands in a corpus's wav.scp or Lhotse manifest are run by the shell. Trust the corpus first."""
    with setting(_pipes_allowed, allowed):
        yield


class Recording(Protocol):
    @property
    def name(self) -> str:
        """Tells it from every other recording on this machine."""

    def native(self) -> tuple[int, int] | None:
        """Its own sample rate and the channels to choose from, unless it is generated."""

    def stamp(self) -> str:
        """Changes when the audio does."""

    def read(self, form: AudioFormat) -> Matrix: ...


@dataclass(frozen=True, eq=False)
class AudioFile:
    path: Path
    span: Span | None = None
    channel: int | None = None  # as the corpus says, in place of the recipe's
    offset: int | None = None  # of a WAV inside a Kaldi archive

    @property
    def name(self) -> str:
        offset = "" if self.offset is None else f":{self.offset}"
        span = f" {self.span}" if self.span else ""
        channel = "" if self.channel is None else f" channel {self.channel}"
        return self._source() + offset + span + channel

    def native(self) -> tuple[int, int]:
        samples, rate = self._load()
        return rate, samples.shape[1] if self.channel is None else 1

    def stamp(self) -> str:
        return _stamp(self.path)

    def read(self, form: AudioFormat) -> Matrix:
        samples, rate = self._load()
        with located(self._source()):
            return (form if self.channel is None else replace(form, channel=self.channel)).conform(samples, rate)

    def _source(self) -> str:
        return str(self.path)

    def _load(self) -> tuple[Matrix, int]:
        if self.offset is None:
            return read_audio(self.path, self.span)
        with accessing(self.path), self.path.open("rb") as file, located(f"{self.path}, byte {self.offset}"):
            left = file.seek(0, io.SEEK_END) - file.seek(self.offset)
            head = file.read(8)
            if head[:4] != b"RIFF":
                raise NervpyError("no WAV file begins there")
            return decode_audio(io.BytesIO(head + file.read(min(int.from_bytes(head[4:], "little"), left))), self.span)


@dataclass(frozen=True, eq=False)
class PipedAudio(AudioFile):
    """`path` is the folder to run the command in."""

    command: str = ""
    is_allowed: bool = field(default_factory=_pipes_allowed.get)

    def stamp(self) -> str:
        self._require_consent()  # so that features in the cache do not hide the refusal
        files = (self.path / word.strip("'\"") for word in self.command.split())
        return " ".join([str(self.path), *(_stamp(file) for file in files if os.path.isfile(file))])  # noqa: PTH113

    def _source(self) -> str:
        return f"the command `{self.command}`"

    def _load(self) -> tuple[Matrix, int]:
        with located(self._source()):
            return decode_audio(io.BytesIO(_output(self.command, self.path, self.stamp())), self.span)

    def _require_consent(self) -> None:
        if not self.is_allowed:
            advice = "if you trust this corpus, pass --allow-pipes (in Python, use `with nervpy.allow_pipes():`)"
            raise NervpyError(f"its audio comes from a command, which was not run; {advice}")


@lru_cache(8)  # a recording's segments come one after another
def _output(command: str, folder: Path, stamp: str) -> bytes:
    with accessing(folder):
        done = subprocess.run(command, shell=True, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise NervpyError(f"exited with {done.returncode}: {done.stderr.decode(errors='replace').strip()[-200:]}")
    return done.stdout


def _stamp(path: Path) -> str:
    with accessing(path):
        status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
