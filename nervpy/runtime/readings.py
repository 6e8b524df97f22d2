"""Turn an utterance's output frames into a label or a text, whether the frames come at once or as a stream."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.inputs.symbols import TranscriptInput
from nervpy.runtime import decoders

Probabilities = Callable[[Matrix], Matrix]


class Reading:
    """This one makes nothing of the frames."""

    def push(self, output: Matrix) -> None:
        pass

    def result(self) -> dict[str, Any]:
        return {}


class LabelReading(Reading):
    """The class with the highest mean probability or, if the model `pools`, in the latest frame."""

    def __init__(self, classes: Sequence[str], probabilities: Probabilities, pools: bool) -> None:
        self._classes, self._probabilities, self._pools = classes, probabilities, pools
        self._total, self._frames = np.zeros(len(classes)), 0

    def push(self, output: Matrix) -> None:
        if len(output) and self._pools:
            self._total, self._frames = self._probabilities(output[-1:])[0], 1
        elif len(output):
            self._total, self._frames = self._total + self._probabilities(output).sum(0), self._frames + len(output)

    def result(self) -> dict[str, Any]:
        if not self._frames:
            return {}
        best = int(self._total.argmax())
        return {"label": self._classes[best], "probability": round(float(self._total[best]) / self._frames, 4)}


class TextReading(Reading):
    def __init__(self, target: TranscriptInput, probabilities: Probabilities, beam: int) -> None:
        self._target, self._probabilities = target, probabilities
        self._decoder = decoders.Greedy() if beam == 1 else decoders.BeamSearch(beam)

    def push(self, output: Matrix) -> None:
        self._decoder.push(self._probabilities(output))

    def result(self) -> dict[str, Any]:
        return {"text": self._target.text(self._target.classes[k] for k in self._decoder.best())}
