"""`Model.stream()`."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nervpy.core import DAGLayer, GConf, ParamRepo
from nervpy.cumat import Matrix, to_host
from nervpy.data.audio.arrays import ArrayLayout, as_floats, checked_rate
from nervpy.data.audio.decoding import Decoded
from nervpy.data.inputs.base import FrameInput
from nervpy.devices.device import FLOAT32
from nervpy.errors import NervpyError, located
from nervpy.runtime.streaming.audio import AudioPath, Piece
from nervpy.runtime.streaming.plan import Pipeline, Plan
from nervpy.runtime.tasks import Enhancement

if TYPE_CHECKING:
    from nervpy.runtime.model import Model


def plan_for(model: Model) -> Plan:
    """With the model's weights as they are now, on the CPU."""
    tensors, listing = model.params.to_tensors()
    params = ParamRepo.from_tensors({id: to_host(matrix).copy() for id, matrix in tensors.items()}, listing)

    def build() -> DAGLayer:
        dag = model.graphs["decode"].build(model.widths, params, GConf())
        dag.set_training(False)
        return dag

    return Plan(build)


class Stream:
    """Gives the frames that `Model.run` would, as soon as each is known, however the input is cut.

    After pooling, each frame is the result so far, so the last is `run`'s. Streams are independent of each other,
    and one stream belongs to one thread at a time.
    """

    def __init__(self, model: Model, plan: Plan) -> None:
        self._model, self._plan = model, plan
        self._names = model.graphs["decode"].inputs
        self.reset()

    def reset(self) -> None:
        """Forget everything, to begin another utterance."""
        self._pipeline = Pipeline(self._plan)
        self._reading = self._model.task.reading()
        self._run, self._width = self._pipeline.run, self._pipeline.width
        self._is_read = self._reading.has_result
        self._audio: AudioPath | None = None
        first, *others = self._model.frontend.inputs.values()
        self._ready_width = first.width if isinstance(first, FrameInput) and not others else None
        self.is_finished = False

    def push(self, *inputs: ArrayLike) -> Matrix:
        """Frames x inputs, as `Model.run` takes. Returns the output frames that are ready, perhaps none."""
        x: Any = inputs[0] if len(inputs) == 1 else None
        # The usual case is told at a glance, since the full check takes as long as a small model.
        if (
            type(x) is np.ndarray
            and x.dtype is FLOAT32
            and len(shape := x.shape) == 2
            and shape[1] == self._ready_width
        ):
            output = np.empty((shape[0], self._width), FLOAT32)
            if (frames := self._run(x, output, False)) != shape[0]:
                output = Pipeline.ready(output, frames)
        else:
            output = self._pipeline.push(self._checked(inputs), False)
        if self._is_read:
            if not np.isfinite(output).all():
                raise NervpyError("the output is NaN or infinite; call reset() before going on")
            self._reading.push(output)
        return output

    def push_audio(self, samples: ArrayLike, sample_rate: int | None = None) -> Matrix:
        """Returns the frames that are ready or, from an enhancer, audio at the same rate and in the same channels.

        The first samples set the channels and the rate, which is the model's unless given.
        """
        given = as_floats(samples)
        if not self._audio:
            self.require_audio()
            if given.shape == (0,):  # it says nothing of the channels
                return given if isinstance(self._model.task, Enhancement) else np.empty((0, self._width), FLOAT32)
            self._layout = ArrayLayout.of(given)
            rate = checked_rate(sample_rate) or self._model.frontend.form.sample_rate
            self._model.frontend.note_rate(rate, "the audio")
            with located("the audio"):
                self._audio = self._path_for(rate, self._layout.channels)
        if sample_rate not in (None, self._audio.rate):
            raise NervpyError(f"the stream began at {self._audio.rate} Hz; call reset() before {sample_rate} Hz")
        return self._advance_audio(self._audio, given, False)

    def finish(self) -> Matrix:
        """End the utterance. Returns what was waiting for frames ahead."""
        if self._audio:
            return self._advance_audio(self._audio, np.empty(0, np.float32), True)
        return self._advance([np.empty((0, self._model.inputs[name].width), np.float32) for name in self._names], True)

    def follow(self, sound: Decoded) -> Iterator[Piece]:
        """All of a recording, from a new stream: what each block gives, and then what the end does."""
        self._audio = self._path_for(sound.rate, sound.channels)
        for block in sound.blocks:
            yield self._audio.push(block, False)
        yield self._audio.push(np.empty((0, sound.channels), np.float32), True)

    @property
    def seconds(self) -> float:
        """Of audio so far."""
        return self._audio.samples / self._audio.rate if self._audio else 0

    def news(self) -> list[dict[str, Any]]:
        """What has changed since the last call. Unlike `result`, it does not grow with the stream."""
        return self._reading.news()

    def require_audio(self) -> None:
        """Refuse a model whose features cannot be made as audio comes."""
        audio = self._model.frontend.audio
        if len(audio) < len(self._names):
            raise NervpyError(f"the model takes {', '.join(self._names)}, which audio alone does not give; use push")
        for name, each in audio.items():
            if math.isinf(each.look_ahead):
                cause = f'the input {name} has normalize = "{each.settings.normalize}"'
                raise NervpyError(f'cannot stream audio: {cause}; train with "global"')

    def result(self) -> dict[str, Any]:
        """The `label`, `text` or `events` so far, as `Model.predict` gives them. Empty for other models."""
        return self._reading.result()

    def _checked(self, inputs: Sequence[ArrayLike]) -> Sequence[Matrix]:
        self._refuse_if_finished()
        frames = self._model.checked_frames(inputs)
        if len(set(map(len, frames))) > 1:
            raise NervpyError(f"a stream takes equally many frames at each input, not {list(map(len, frames))}")
        return frames

    def _advance(self, inputs: Sequence[Matrix], is_last: bool) -> Matrix:
        if not is_last:
            return self.push(*inputs)
        output = self._pipeline.push(self._checked(inputs), True)
        self._reading.push(output)
        self.is_finished = True
        self._ready_width = None
        return output

    def _advance_audio(self, path: AudioPath, samples: Matrix, is_last: bool) -> Matrix:
        self._refuse_if_finished()
        with located("the audio"):
            piece = path.push(self._layout.read(samples), is_last)
        return self._layout.written(piece.audio) if isinstance(self._model.task, Enhancement) else piece.frames

    def _path_for(self, rate: int, channels: int) -> AudioPath:
        model, plan = self._model, self._plan
        owner = weakref.proxy(self)  # in a cycle, the resampler would outlive its library, which complains at exit
        return AudioPath(
            model.frontend,
            model.task,
            rate,
            channels,
            lambda frames, is_last: owner._advance(frames, is_last),
            lambda: Stream(model, plan)._advance,
        )

    def _refuse_if_finished(self) -> None:
        if self.is_finished:
            raise NervpyError("the stream is finished; call reset() to begin another utterance")
