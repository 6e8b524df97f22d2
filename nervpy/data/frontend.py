"""From what a user hands to `predict` to the decode graph's inputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nervpy.advice import command
from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.audio.arrays import ArrayLayout, as_floats, checked_rate
from nervpy.data.audio.decoding import BLOCK_VALUES, Decoded
from nervpy.data.audio.reading import joined, open_audio
from nervpy.data.inputs import Input
from nervpy.data.inputs.audio import AudioInput
from nervpy.data.inputs.base import FrameInput
from nervpy.data.inputs.symbols import SymbolInput, TextInput
from nervpy.data.readers import arrays
from nervpy.data.sequences import Batch, Sequences
from nervpy.data.settings import DataSettings
from nervpy.data.speech_files import htk
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, located
from nervpy.files import PathLike

type Source = PathLike | bytes | BinaryIO | Matrix | Mapping[str, Any]


def name_of(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the audio"


class Item(NamedTuple):
    samples: Matrix | None
    encoded: Mapping[str, Matrix]

    @property
    def size(self) -> int:
        """About how many frames it makes."""
        return max(map(len, self.encoded.values())) if self.samples is None else 1 + len(self.samples) // 100

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.encoded.values()) if self.samples is None else self.samples.nbytes


class Frontend:
    def __init__(self, inputs: Mapping[str, Input], settings: DataSettings) -> None:
        self.inputs, self.settings = inputs, settings
        self.audio = {name: each for name, each in inputs.items() if isinstance(each, AudioInput)}
        self._rates_seen: set[int] = set()  # so that the user is told of each once

    @property
    def needs_only_audio(self) -> bool:
        return len(self.audio) == len(self.inputs)

    def checked_frames(self, inputs: Sequence[ArrayLike]) -> list[Matrix]:
        wanted = self.inputs
        checked = []
        if len(inputs) != len(wanted):
            raise NervpyError(f"the model takes {len(wanted)} array(s), for {', '.join(wanted)}, not {len(inputs)}")
        for each, values in zip(wanted.values(), inputs):
            frames = np.asarray(values)
            if frames.dtype.kind not in "biuf":
                raise NervpyError(f"frames are arrays of numbers, not {type(values).__name__}; predict takes files")
            if frames.ndim == 1 and (each.width == 1 or isinstance(each, SymbolInput) or not len(frames)):
                frames = frames.reshape(-1, 1 if isinstance(each, SymbolInput) else each.width)
            if not np.isfinite(frames).all():
                raise NervpyError(f"{each.name} holds values that are NaN or infinite")
            if isinstance(each, SymbolInput) and frames.shape[1:] == (1,):
                if not np.isin(frames, np.arange(len(each.classes))).all():
                    raise NervpyError(f"{each.name} must hold class numbers from 0 to {len(each.classes) - 1}")
                frames = each.as_frames(frames)
            if frames.ndim != 2 or frames.shape[1] != each.width:
                raise NervpyError(f"{each.name} must be frames x {each.width}, not {frames.shape}")
            checked.append(frames.astype(np.float32, copy=False))
        return checked

    def takes_audio(self) -> bool:
        """Or else arrays. A model that takes neither is refused."""
        if any(isinstance(each, TextInput) for each in self.inputs.values()):
            advice = f"use {command('sample')} to generate text, or {command('eval')} to score it"
            raise NervpyError(f"this is a language model; {advice}")
        if self.audio and len(self.audio) < len(self.inputs):
            raise NervpyError(
                f"the decode graph needs {', '.join(self.inputs)}, and audio alone does not give them; name a corpus"
            )
        return bool(self.audio)

    def read(self, source: Source, sample_rate: int | None = None) -> Item:
        """All of a file, samples or an array; for several arrays, an .npz file or a mapping by input name."""
        if self.takes_audio():
            with located(name_of(source)), self.open(source, sample_rate) as sound:
                return self.item(self.form.conform(joined(sound.blocks), sound.rate))
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        loaded = self._load(path) if path else source
        given: Mapping[str, Any] = loaded if isinstance(loaded, Mapping) else {"": loaded}
        if len(given) == len(self.inputs) == 1:
            given = dict(zip(self.inputs, given.values()))
        with located(path):
            if missing := self.inputs.keys() - given.keys():
                raise NervpyError(f"no array is named {missing.pop()!r}, like the model's input")
            utterance = Utterance("it", arrays={name: np.asarray(array) for name, array in given.items()})
            encoded = {name: each.encode(utterance) for name, each in self.inputs.items()}
        frames = max(len(encoded[name]) for name, each in self.inputs.items() if not each.follows_frames)
        for name, each in self.inputs.items():
            if each.follows_frames:
                encoded[name] = each.fitted(encoded[name], frames)
        return Item(None, encoded)

    def _load(self, path: Path) -> Mapping[str, Matrix]:
        is_htk = self.array_suffixes != arrays.SUFFIXES and path.suffix.lower() not in arrays.SUFFIXES
        return {"": htk.Entry(path).read()} if is_htk else arrays.load(path)

    @property
    def array_suffixes(self) -> tuple[str, ...]:
        return arrays.SUFFIXES + htk.SUFFIXES * any(each.source == "features" for each in self.inputs.values())

    def batch(self, items: Sequence[Item]) -> Batch:
        signals = [item.samples for item in items if item.samples is not None]
        encoded = {name: each.analyzer(signals) for name, each in self.audio.items()}
        encoded |= {name: [item.encoded[name] for item in items] for name in items[0].encoded}
        for name, each in self.inputs.items():
            if isinstance(each, FrameInput):
                encoded[name] = list(map(each.as_own_speaker, encoded[name]))
        return Batch({name: each.finish(Sequences.pad(encoded[name])) for name, each in self.inputs.items()})

    @property
    def form(self) -> AudioFormat:
        return AudioFormat(next(iter(self.audio.values())).sample_rate, self.settings.resample, self.settings.channel)

    @contextmanager
    def open(self, source: Any, sample_rate: int | None = None) -> Iterator[Decoded]:
        """A file, its content, or samples, which are at the model's rate unless another is given."""
        with ExitStack() as stack:
            if isinstance(source, str | os.PathLike):
                sound = stack.enter_context(open_audio(Path(source)))
            elif isinstance(source, bytes | bytearray | memoryview):
                sound = stack.enter_context(open_audio(bytes(source)))
            elif hasattr(source, "read"):
                sound = stack.enter_context(open_audio(source))
            else:
                sound = _in_blocks(as_floats(source), checked_rate(sample_rate) or self.form.sample_rate)
            self.note_rate(sound.rate, name_of(source))
            yield sound

    def note_rate(self, rate: int, what: str) -> None:
        if rate not in self._rates_seen and self.form.resample:
            self._rates_seen.add(rate)
            self.form.warn_if_below(rate, what)

    def item(self, samples: Matrix) -> Item:
        """From mono samples at the model's rate."""
        for each in self.audio.values():
            each.analyzer.check(samples)
        return Item(samples, {})


def _in_blocks(samples: Matrix, rate: int) -> Decoded:
    columns = ArrayLayout.of(samples).read(samples)
    return Decoded(rate, columns.shape[1], iter(np.array_split(columns, 1 + columns.size // BLOCK_VALUES)))
