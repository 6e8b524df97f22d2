"""`Model.stream()`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nervpy.core import DAGLayer, GConf, ParamRepo
from nervpy.cumat import Matrix, to_host
from nervpy.cumat.device import FLOAT32
from nervpy.data.inputs.base import FrameInput
from nervpy.errors import NervpyError
from nervpy.runtime.readings import Reading
from nervpy.runtime.streaming.features import FeatureStream, RateConverter, Resynthesis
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
        self._is_read = type(self._reading) is not Reading
        self._features: list[FeatureStream] = []
        self._waiting: list[Matrix] = []
        self._resynthesis: Resynthesis | None = None
        first, *others = self._model.frontend.inputs.values()
        self._ready_width = first.width if isinstance(first, FrameInput) and not others else None
        self._is_finished = False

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
        """Returns the frames that are ready or, from an enhancer, the audio. The rate is the model's unless given."""
        if not self._features:
            self._start_features(sample_rate)
        if sample_rate not in (None, self._converter.rate):
            raise NervpyError(f"the stream began at {self._converter.rate} Hz; call reset() before {sample_rate} Hz")
        return self._advance_audio(self._model.frontend.conformed(samples), False)

    def finish(self) -> Matrix:
        """End the utterance. Returns what was waiting for frames ahead."""
        if self._features:
            return self._advance_audio(np.empty(0, np.float32), True)
        return self._end([np.empty((0, self._model.inputs[name].width), np.float32) for name in self._names])

    def result(self) -> dict[str, Any]:
        """The `label`, `text` or `events` so far, as `Model.predict` gives them. Empty for other models."""
        return self._reading.result()

    def _checked(self, inputs: Sequence[ArrayLike]) -> Sequence[Matrix]:
        if self._is_finished:
            raise NervpyError("the stream is finished; call reset() to begin another utterance")
        frames = self._model.checked_frames(inputs)
        if len(set(map(len, frames))) > 1:
            raise NervpyError(f"a stream takes equally many frames at each input, not {list(map(len, frames))}")
        return frames

    def _end(self, inputs: Sequence[Matrix]) -> Matrix:
        output = self._pipeline.push(self._checked(inputs), True)
        self._reading.push(output)
        self._is_finished = True
        self._ready_width = None
        return output

    def _advance_audio(self, samples: Matrix, is_last: bool) -> Matrix:
        samples = self._converter.push(samples, is_last)
        frames = [each.push(samples, is_last) for each in self._features]
        if len(frames) > 1:  # one may look further ahead than another
            frames = [np.concatenate(pair) for pair in zip(self._waiting, frames)]
            ready = max(map(len, frames)) if is_last else min(map(len, frames))
            frames, self._waiting = [each[:ready] for each in frames], [each[ready:] for each in frames]
        output = self._end(frames) if is_last else self.push(*frames)
        return self._resynthesis.push(samples, output, is_last) if self._resynthesis else output

    def _start_features(self, rate: int | None) -> None:
        audio, task = self._model.frontend.audio, self._model.task
        if len(audio) < len(self._names):
            raise NervpyError(f"the model takes {', '.join(self._names)}, which audio alone does not give; use push")
        for name in (name for name, each in audio.items() if math.isinf(each.look_ahead)):
            kind = audio[name].settings.normalize
            raise NervpyError(f'cannot stream audio: the input {name} has normalize = "{kind}"; train with "running"')
        form = self._model.frontend.form
        self._converter: RateConverter = RateConverter(form, rate or form.sample_rate)
        self._features = [FeatureStream(each) for each in audio.values()]
        self._waiting = [np.empty((0, each.width), np.float32) for each in audio.values()]
        if isinstance(task, Enhancement):
            self._resynthesis = Resynthesis(task.target, task.target.analyzer, task.cleaned)
