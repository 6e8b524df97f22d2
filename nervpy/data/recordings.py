"""Where an utterance's audio comes from: a file, a part of one, or a command that the user has allowed."""

import io
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

from nervpy.advice import either
from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat, Span, read_audio
from nervpy.data.audio.decoding import Decoded
from nervpy.data.audio.reading import open_audio, stamp_of
from nervpy.errors import NervpyError, located
from nervpy.files import accessing

_pipes_allowed = ContextVar("pipes_allowed", default=False)


@contextmanager
def allow_pipes(allowed: bool = True) -> Iterator[None]:
    """Inside, the commands in a corpus's wav.scp or Lhotse manifest are run by the shell. Trust the corpus first."""
    token = _pipes_allowed.set(allowed)
    try:
        yield
    finally:
        _pipes_allowed.reset(token)


class Conformed(NamedTuple):
    samples: Matrix
    own_rate: int  # before it was converted


class Recording(Protocol):
    @property
    def name(self) -> str:
        """Tells it from every other recording on this machine."""

    def native_rate(self) -> int | None:
        """Its own sample rate, unless it is generated."""

    def stamp(self) -> str:
        """Changes when the audio does."""

    def load(self, form: AudioFormat) -> Conformed: ...

    def read(self, form: AudioFormat) -> Matrix:
        return self.load(form).samples


@dataclass(frozen=True, eq=False)
class AudioFile(Recording):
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

    @cached_property
    def seconds_in_file(self) -> Span | None:
        """None if a path and two times cannot name it."""
        if self.offset is not None or self.channel is not None:
            return None
        span = self.span or Span(0)
        rate = self.native_rate() if span.in_samples else 1
        return Span(span.start / rate, span.end and span.end / rate)

    def native_rate(self) -> int:
        with located(self._source()), open_audio(self._encoded()) as decoded:
            return decoded.rate

    def stamp(self) -> str:
        return stamp_of(self.path)

    def load(self, form: AudioFormat) -> Conformed:
        with located(self._source()):
            samples, rate = self._samples()
            chosen = form if self.channel is None else replace(form, channel=self.channel)
            return Conformed(chosen.conform(samples, rate), rate)

    @contextmanager
    def open(self) -> Iterator[Decoded]:
        """At its own rate, with the channels that the corpus leaves it."""
        with located(self._source()):
            samples, rate = self._samples()
            if self.channel is not None:
                samples = AudioFormat(rate, channel=self.channel).conform(samples, rate)[:, None]
            yield Decoded(rate, samples.shape[1], iter([samples]))

    def _samples(self) -> tuple[Matrix, int]:
        return read_audio(self._encoded(), self.span)

    def _source(self) -> str:
        return str(self.path)

    def _encoded(self) -> Path | bytes:
        if self.offset is None:
            return self.path
        with accessing(f"byte {self.offset}"), self.path.open("rb") as file:
            left = file.seek(0, io.SEEK_END) - file.seek(self.offset)
            head = file.read(8)
            if head[:4] != b"RIFF":
                raise NervpyError(f"byte {self.offset}: no WAV file begins there")
            return head + file.read(min(int.from_bytes(head[4:], "little"), left))


@dataclass(frozen=True, eq=False)
class PipedAudio(AudioFile):
    """`path` is the folder to run the command in."""

    command: str = ""
    is_allowed: bool = field(default_factory=_pipes_allowed.get)
    seconds_in_file = None

    def stamp(self) -> str:
        self._require_consent()  # so that features in the cache do not hide the refusal
        return " ".join([str(self.path), *map(stamp_of, self.files())])

    def files(self) -> list[Path]:
        """Those that the command names."""
        named = (self.path / word.strip("'\"") for word in self.command.split())
        return list(filter(os.path.isfile, named))

    def _source(self) -> str:
        return f"the command `{self.command}`"

    def _encoded(self) -> bytes:
        return _output(self.command, self.path, self.stamp())

    def _require_consent(self) -> None:
        if not self.is_allowed:
            advice = f"if you trust this corpus, {either('pass --allow-pipes', 'use `with nervpy.allow_pipes():`')}"
            raise NervpyError(f"its audio comes from a command, which was not run; {advice}")


@lru_cache(8)  # a recording's segments come one after another
def _output(command: str, folder: Path, stamp: str) -> bytes:
    with accessing(folder):
        done = subprocess.run(command, shell=True, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise NervpyError(f"exited with {done.returncode}: {done.stderr.decode(errors='replace').strip()[-200:]}")
    return done.stdout
