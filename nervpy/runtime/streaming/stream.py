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
from nervpy.runtime.streaming.features import FeatureStream, Resynthesis
from nervpy.runtime.streaming.plan import Pipeline, plan
from nervpy.runtime.tasks import Enhancement

if TYPE_CHECKING:
    from nervpy.runtime.model import Model


class Streamable:
    """What a model's streams share: its weights on the CPU, and its kernels."""

    def __init__(self, model: Model) -> None:
        tensors, listing = model.params.to_tensors()
        self._params = ParamRepo.from_tensors({id: to_host(matrix) for id, matrix in tensors.items()}, listing)
        self._graph, self._widths = model.graphs["decode"], model.widths
        self._dag = self._build()
        self._stages = plan(self._dag)

    def start(self) -> Pipeline:
        return Pipeline(self._stages, self._build() if any(k.needs_layer for k in self._stages) else self._dag)

    def _build(self) -> DAGLayer:
        dag = self._graph.build(self._widths, self._params, GConf())
        dag.set_training(False)
        return dag


class Stream:
    """Gives the frames that `Model.run` would, as soon as each is known, however the input is cut.

    After pooling, each frame is the result so far, so the last is `run`'s. Streams are independent of each other,
    and one stream belongs to one thread at a time.
    """

    def __init__(self, model: Model, streamable: Streamable) -> None:
        self._model, self._streamable = model, streamable
        self._names = model.graphs["decode"].inputs
        self.reset()

    def reset(self) -> None:
        """Forget everything, to begin another utterance."""
        self._pipeline, self._reading = self._streamable.start(), self._model.task.reading()
        self._is_read = type(self._reading) is not Reading
        self._features: list[FeatureStream] = []
        self._resynthesis: Resynthesis | None = None
        first, *others = self._model.frontend.inputs.values()
        self._ready_width = first.width if isinstance(first, FrameInput) and not others else None
        self._is_finished = False

    def push(self, *inputs: ArrayLike) -> Matrix:
        """Frames x inputs, as `Model.run` takes. Returns the output frames that are ready, perhaps none."""
        x: Any = inputs[0] if len(inputs) == 1 else None
        # The usual case is told at a glance, since the full check takes as long as a small model.
        is_ready = type(x) is np.ndarray and x.dtype is FLOAT32 and x.ndim == 2 and x.shape[1] == self._ready_width
        output = self._pipeline.push((x,) if is_ready else self._checked(inputs), False)
        if self._is_read:
            if not np.isfinite(output).all():
                raise NervpyError("the output is NaN or infinite, so some frame was; call reset() before going on")
            self._reading.push(output)
        return output

    def push_audio(self, samples: ArrayLike) -> Matrix:
        """Samples at the model's rate. Returns the frames that are ready or, from an enhancer, the audio."""
        if not self._features:
            self._start_features()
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
        return self._model.checked_frames(inputs)

    def _end(self, inputs: Sequence[Matrix]) -> Matrix:
        output = self._pipeline.push(self._checked(inputs), True)
        self._reading.push(output)
        self._is_finished, self._ready_width = True, None
        return output

    def _advance_audio(self, samples: Matrix, is_last: bool) -> Matrix:
        frames = [each.push(samples, is_last) for each in self._features]
        output = self._end(frames) if is_last else self.push(*frames)
        return self._resynthesis.push(samples, output, is_last) if self._resynthesis else output

    def _start_features(self) -> None:
        audio, task = self._model.frontend.audio, self._model.task
        if len(audio) < len(self._names):
            raise NervpyError(f"the model takes {', '.join(self._names)}, which audio alone does not give; use push")
        for name in (name for name, each in audio.items() if math.isinf(each.look_ahead)):
            raise NervpyError(
                f'cannot stream audio: the input {name} has normalize = "utterance"; train with "running"'
            )
        self._features = [FeatureStream(each) for each in audio.values()]
        if isinstance(task, Enhancement):
            self._resynthesis = Resynthesis(task.target, task.target.analyzer, task.cleaned)
