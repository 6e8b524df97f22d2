"""`Model.stream()`."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nervpy.cumat import Matrix
from nervpy.data.audio.arrays import ArrayLayout, as_floats, checked_rate
from nervpy.data.audio.decoding import Decoded
from nervpy.data.frontend import Frontend
from nervpy.data.inputs.base import FrameInput
from nervpy.devices.device import FLOAT32
from nervpy.errors import NervpyError, located
from nervpy.program.program import Program
from nervpy.runtime import programs
from nervpy.runtime.audio_stream import AudioPath, AudioPlan, Piece
from nervpy.tasks import Task

if TYPE_CHECKING:
    from nervpy.kernels.streaming.pipeline import Pipeline


class Plans:
    """What a model's streams share."""

    def __init__(self, program: Program, frontend: Frontend, task: Task) -> None:
        from nervpy.kernels.streaming.pipeline import Plan  # it loads Numba

        self.frontend, self.task, self.program = frontend, task, program
        self.frames = Plan(program)

    @cached_property
    def audio(self) -> AudioPlan:
        return AudioPlan(self._from_samples(), in_bulk=False)

    @cached_property
    def recordings(self) -> AudioPlan:
        return AudioPlan(self._from_samples(), in_bulk=True)

    def _from_samples(self) -> Program:
        if not self.frontend.needs_only_audio:
            names = ", ".join(self.frontend.inputs)
            raise NervpyError(f"the model takes {names}, which audio alone does not give; use push")
        for name, each in self.frontend.audio.items():
            if math.isinf(each.look_ahead):
                cause = f'the input {name} has normalize = "{each.settings.normalize}"'
                raise NervpyError(f'cannot stream audio: {cause}; train with "global"')
        return programs.from_samples(self.program, self.frontend, self.task)


class Stream:
    """Gives the frames that `Model.run` would, as soon as each is known, however the input is cut.

    After pooling, each frame is the result so far, so the last is `run`'s. Streams are independent of each other,
    and one stream belongs to one thread at a time.
    """

    def __init__(self, plans: Plans) -> None:
        self._plans, self._frontend, self._width = plans, plans.frontend, plans.program.outputs[0].width
        self._pipeline: Pipeline | None = None
        self.reset()

    def reset(self) -> None:
        """Forget everything, to begin another utterance."""
        if self._pipeline:
            self._pipeline.reset()
        self._reading = self._plans.task.reading()
        self._is_read = self._reading.has_result
        self._audio: AudioPath | None = None
        self._ready_width: int | None = None  # of frames that can go straight in
        self._has_frames = self.is_finished = False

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
                output = self._ready(output, frames)
        else:
            output = self._checked_push(inputs, False)
        if self._is_read:
            self._read(output)
        return output

    def push_audio(self, samples: ArrayLike, sample_rate: int | None = None) -> Matrix:
        """Returns the frames that are ready or, from an enhancer, audio at the same rate and in the same channels.

        The first samples set the channels and the rate, which is the model's unless given.
        """
        given = as_floats(samples)
        if not self._audio:
            plan = self._plans.audio
            if given.shape == (0,):  # it says nothing of the channels
                return given if self._plans.task.gives_audio else np.empty((0, self._width), FLOAT32)
            self._layout = ArrayLayout.of(given)
            rate = checked_rate(sample_rate) or self._frontend.form.sample_rate
            self._frontend.note_rate(rate, "the audio")
            with located("the audio"):
                self._audio = AudioPath(plan, self._frontend.form, rate, self._layout.channels)
        if sample_rate not in (None, self._audio.rate):
            raise NervpyError(f"the stream began at {self._audio.rate} Hz; call reset() before {sample_rate} Hz")
        return self._as_given(self._audio, given, False)

    def finish(self) -> Matrix:
        """End the utterance. Returns what was waiting for frames ahead."""
        if self._audio:
            return self._as_given(self._audio, np.empty(0, np.float32), True)
        output = self._checked_push(
            [np.empty((0, each.width), FLOAT32) for each in self._frontend.inputs.values()], True
        )
        self._read(output)
        self.is_finished, self._ready_width = True, None
        return output

    def follow(self, sound: Decoded) -> Iterator[Piece]:
        """All of a recording, from a new stream: what each block gives, and then what the end does."""
        self._audio = AudioPath(self._plans.recordings, self._frontend.form, sound.rate, sound.channels)
        for block in sound.blocks:
            yield self._hear(self._audio, block, False)
        yield self._hear(self._audio, np.empty((0, sound.channels), np.float32), True)

    @property
    def seconds(self) -> float:
        """Of audio so far."""
        return self._audio.samples / self._audio.rate if self._audio else 0

    def news(self) -> list[dict[str, Any]]:
        """What has changed since the last call. Unlike `result`, it does not grow with the stream."""
        return self._reading.news()

    def require_audio(self) -> None:
        """Refuse a model whose features cannot be made as audio comes."""
        _ = self._plans.audio

    def result(self) -> dict[str, Any]:
        """The `label`, `text` or `events` so far, as `Model.predict` gives them. Empty for other models."""
        return self._reading.result()

    def _checked_push(self, inputs: Sequence[ArrayLike], is_last: bool) -> Matrix:
        self._require_open(is_mixed=self._audio is not None)
        frames = self._frontend.checked_frames(inputs)
        if len(set(map(len, frames))) > 1:
            raise NervpyError(f"a stream takes equally many frames at each input, not {list(map(len, frames))}")
        self._pipeline = self._pipeline or self._plans.frames.start()
        self._run, self._ready, self._has_frames = self._pipeline.run, self._pipeline.ready, True
        first, *others = self._frontend.inputs.values()
        self._ready_width = first.width if isinstance(first, FrameInput) and not others else None
        return self._pipeline.push(frames, is_last)

    def _as_given(self, path: AudioPath, samples: Matrix, is_last: bool) -> Matrix:
        self._require_open(is_mixed=self._has_frames)
        with located("the audio"):
            piece = self._hear(path, self._layout.read(samples), is_last)
        return self._layout.written(piece.audio) if self._plans.task.gives_audio else piece.frames

    def _hear(self, path: AudioPath, samples: Matrix, is_last: bool) -> Piece:
        piece = path.push(samples, is_last)
        self.is_finished = is_last
        if self._is_read:
            self._reading.hear(path.latest)
            self._read(piece.frames)
        return piece

    def _read(self, output: Matrix) -> None:
        if self._is_read and not np.isfinite(output).all():
            raise NervpyError("the output is NaN or infinite; call reset() before going on")
        self._reading.push(output)

    def _require_open(self, is_mixed: bool) -> None:
        if self.is_finished:
            raise NervpyError("the stream is finished; call reset() to begin another utterance")
        if is_mixed:
            raise NervpyError("an utterance is either frames or audio; call reset() before the other")
