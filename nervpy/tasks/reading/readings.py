"""Turn an utterance's output frames into a label or a text, whether the frames come at once or as a stream."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Matrix, Value, maximum, row_max, where
from nervpy.tasks.answers import Answer, largest_column

type Probabilities = Callable[[Matrix], Matrix]

WORD_FRAMES = 30


class Reading:
    """This one makes nothing of the frames."""

    has_result = False

    def hear(self, samples: Matrix) -> None:
        """The audio, where there is any, at the model's rate. It comes before the frames that it gives."""

    def push(self, output: Matrix) -> None:
        pass

    def result(self) -> dict[str, Any]:
        return {}

    def news(self) -> list[dict[str, Any]]:
        """What has changed since the last call, in a size that does not grow with all that came before."""
        return []


class LabelReading(Reading):
    """The class with the highest mean probability or, if the model `pools`, in the latest frame."""

    has_result = True

    def __init__(self, classes: Sequence[str], probabilities: Probabilities, pools: bool) -> None:
        self._classes, self._probabilities, self._pools = classes, probabilities, pools
        self._total, self._frames = np.zeros(len(classes)), 0
        self._told: str | None = None

    def push(self, output: Matrix) -> None:
        if len(output) and self._pools:
            self._total, self._frames = self._probabilities(output[-1:])[0], 1
        elif len(output):
            self._total, self._frames = self._total + self._probabilities(output).sum(0), self._frames + len(output)

    def described(self, d: Description, probabilities: Value) -> list[Answer]:
        scores = self._described_scores(d, probabilities)
        return [
            Answer("label", largest_column(scores), "The utterance's class so far, or -1 before the first frame."),
            Answer("probability", row_max(scores), "Of that class.", is_class=False),
        ]

    def _described_scores(self, d: Description, probabilities: Value) -> Value:
        if self._pools:
            return probabilities
        frames, mean = d.state(0), d.state(probabilities.width)
        return d.carry(mean, mean + (probabilities - mean) / d.carry(frames, frames + 1))

    def result(self) -> dict[str, Any]:
        if not self._frames:
            return {}
        best = int(self._total.argmax())
        return {"label": self._classes[best], "probability": round(float(self._total[best]) / self._frames, 4)}

    def news(self) -> list[dict[str, Any]]:
        result = self.result()
        told, self._told = self._told, result.get("label")
        return [] if told == self._told else [result]


class PeakReading(LabelReading):
    """The class other than `pause` with the highest mean probability over any stretch as long as a word.

    A mean over all frames would let a long pause add up what little it gives to each class.
    """

    def __init__(self, classes: Sequence[str], probabilities: Probabilities, pause: str) -> None:
        super().__init__(classes, probabilities, pools=False)
        self._is_spoken = np.array(classes) != pause
        self._recent = np.zeros((WORD_FRAMES, len(classes)))

    def push(self, output: Matrix) -> None:
        frames = np.concatenate([self._recent, self._probabilities(output) * self._is_spoken])
        sums = frames.cumsum(0)
        self._total = np.maximum(self._total, (sums[WORD_FRAMES:] - sums[:-WORD_FRAMES]).max(0, initial=0))
        self._frames = min(self._frames + len(output), WORD_FRAMES)
        self._recent = frames[-WORD_FRAMES:]

    def _described_scores(self, d: Description, probabilities: Value) -> Value:
        frames, peaks = d.state(0), d.state(probabilities.width)
        spoken = np.tile(self._is_spoken.astype(np.float32), (WORD_FRAMES, 1))
        sums = d.filter(d.window(probabilities, range(1 - WORD_FRAMES, 1)), spoken)
        return d.carry(peaks, maximum(peaks, sums)) / d.carry(frames, where(frames < WORD_FRAMES, frames + 1, frames))
