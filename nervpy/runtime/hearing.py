"""Takes one source to its result. A short one waits to be run in a batch, and a long recording is streamed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.audio.arrays import ArrayLayout
from nervpy.data.audio.conversion import Converter, Restorer
from nervpy.data.audio.decoding import Decoded
from nervpy.data.audio.reading import blocks_until, joined
from nervpy.data.frontend import Frontend, Item, Source, name_of
from nervpy.data.spool import Spool
from nervpy.errors import located
from nervpy.runtime.stream import Stream
from nervpy.tasks import Task

LONG_SECONDS = 60


class Hearing(Protocol):
    """What a Listener uses of its Model."""

    frontend: Frontend

    @property
    def task(self) -> Task: ...

    @property
    def streams_audio(self) -> bool: ...

    def stream(self) -> Stream: ...

    def outputs(self, items: Sequence[Item]) -> list[Matrix]: ...


class Clip(NamedTuple):
    items: list[Item]  # for an enhancer, one for each channel
    rate: int = 0  # that the audio came at,
    length: int = 0  # and its samples at that rate


class Outcome(NamedTuple):
    result: dict[str, Any]  # without what is spooled
    frames: Spool | None = None
    audio: Spool | None = None

    def with_arrays(self, layout: ArrayLayout | None = None) -> dict[str, Any]:
        """Audio is laid out as it came, or else as soundfile would read it."""
        if self.audio:
            samples = self.audio.whole()
            layout = layout or ArrayLayout(samples.shape[1], 1 if samples.shape[1] > 1 else None)
            return {"audio": layout.written(samples)} | self.result
        return self.result or {"frames": self.frames.whole() if self.frames else None}


class Listener:
    """`scores` names the kind of output frames to keep. Without it they are kept only where they are the result."""

    def __init__(self, model: Hearing, scores: str | None = None) -> None:
        self._model = model
        self._enhances = model.task.gives_audio
        self._keeps_frames = bool(scores) or not (self._enhances or model.task.reading().has_result)
        self._as_scores = model.task.scorer(scores or "posteriors")

    def result(self, source: Source, sample_rate: int | None) -> dict[str, Any]:
        taken = self.take_in(source, sample_rate)
        outcome = taken if isinstance(taken, Outcome) else self.conclude(taken, self._model.outputs(taken.items))
        is_array = self._enhances and isinstance(source, np.ndarray | list | tuple)
        return outcome.with_arrays(ArrayLayout.of(np.asarray(source)) if is_array else None)

    def take_in(self, source: Source, sample_rate: int | None = None) -> Clip | Outcome:
        frontend = self._model.frontend
        if not frontend.takes_audio():
            return Clip([frontend.read(source)])
        with located(name_of(source)), frontend.open(source, sample_rate) as sound:
            return self.hear(sound)

    def hear(self, sound: Decoded) -> Clip | Outcome:
        start = list(blocks_until(sound.blocks, LONG_SECONDS * sound.rate))
        blocks = itertools.chain(start, sound.blocks)
        if sum(map(len, start)) > LONG_SECONDS * sound.rate and self._model.streams_audio:
            return self._streamed(sound._replace(blocks=blocks))
        samples = joined(blocks)
        frontend = self._model.frontend
        converted = Converter(frontend.form, sound.rate, sound.channels, self._enhances).push(samples, True)
        return Clip([frontend.item(np.ascontiguousarray(channel)) for channel in converted.T], sound.rate, len(samples))

    def conclude(self, clip: Clip, outputs: Sequence[Matrix]) -> Outcome:
        task = self._model.task
        frames = self._frames()
        if frames:
            frames.add(self._as_scores(outputs[0]))
        results = [task.interpret(output, item.samples) for output, item in zip(outputs, clip.items)]
        if not self._enhances:
            return Outcome({key: value for key, value in results[0].items() if key != "frames"}, frames)
        restorer = Restorer(self._model.frontend.form.sample_rate, clip.rate, len(results))
        audio = Spool()
        audio.add(restorer.push(np.stack([each["audio"] for each in results], 1), clip.length, True))
        return Outcome({"sample_rate": clip.rate}, frames, audio)

    def _streamed(self, sound: Decoded) -> Outcome:
        stream = self._model.stream()
        frames = self._frames()
        audio = Spool() if self._enhances else None
        labels: list[str] = []
        for output, samples in stream.follow(sound):
            labels += self._model.task.frame_labels(output)
            if frames:
                frames.add(self._as_scores(output))
            if audio:
                audio.add(samples)
        result = {"sample_rate": sound.rate} if audio else stream.result()
        return Outcome(result | ({"labels": labels} if labels else {}), frames, audio)

    def _frames(self) -> Spool | None:
        return Spool() if self._keeps_frames else None
