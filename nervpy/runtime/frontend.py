"""From what a user hands to `predict` to the decode graph's inputs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio import AudioFormat
from nervpy.data.inputs import Input
from nervpy.data.inputs.audio import AudioInput
from nervpy.data.inputs.base import FrameInput
from nervpy.data.inputs.symbols import TextInput
from nervpy.data.readers import arrays
from nervpy.data.sequences import Batch, Sequences
from nervpy.data.settings import DataSettings
from nervpy.data.speech_files import htk
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError, located
from nervpy.files import PathLike

LOUDEST = 16  # mixing may pass 1, but this is a 16-bit sample held as a float

Source = PathLike | Matrix | Mapping[str, Any]


class Item(NamedTuple):
    samples: Matrix | None
    encoded: Mapping[str, Matrix]

    @property
    def size(self) -> int:
        """About how many frames it makes."""
        return max(map(len, self.encoded.values())) if self.samples is None else 1 + len(self.samples) // 100


class Frontend:
    def __init__(self, inputs: Mapping[str, Input], settings: DataSettings) -> None:
        self.inputs, self.settings = inputs, settings
        self.audio = {name: each for name, each in inputs.items() if isinstance(each, AudioInput)}

    def read(self, source: Source, sample_rate: int | None = None) -> Item:
        """A file, samples or an array; for several arrays, an .npz file or a mapping by input name."""
        if any(isinstance(each, TextInput) for each in self.inputs.values()):
            raise NervpyError("this is a language model; use `nervpy sample` to generate text, or `eval` to score it")
        if self.audio and len(self.audio) < len(self.inputs):
            raise NervpyError(
                f"the decode graph needs {', '.join(self.inputs)}, and audio alone does not give them; name a corpus"
            )
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if self.audio:
            return Item(self._samples(path, source, sample_rate), {})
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

    def conformed(self, samples: Any, rate: int | None = None) -> Matrix:
        """Samples from Python, as a file's would be read."""
        given = np.asarray(samples)
        if given.ndim not in (1, 2) or not (given.dtype.kind == "f" or given.dtype == np.int16):
            raise NervpyError(f"samples are floats in [-1, 1] or int16, not {given.dtype} of shape {given.shape}")
        scaled = given / np.float32(32768) if given.dtype == np.int16 else given
        with located("the audio"):
            if (peak := np.abs(scaled).max(initial=0)) > LOUDEST:
                raise NervpyError(f"reaches {peak:g}; floats must be within [-1, 1], so divide them by 32768")
            return self.form.conform(scaled[:, None] if given.ndim == 1 else scaled, rate or self.form.sample_rate)

    def _samples(self, path: Path | None, source: Source, rate: int | None) -> Matrix:
        samples = self.form.read(path) if path else self.conformed(source, rate)
        with located(path or "the audio"):
            for each in self.audio.values():
                each.analyzer.check(samples)
        return samples
