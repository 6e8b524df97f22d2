"""From a keyword spotter's frames to timed events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.tasks.reading.readings import Reading


@dataclass(frozen=True)
class DetectorSettings:
    classes: Sequence[str]
    keywords: Sequence[str]
    frame_seconds: float
    smoothing_ms: float
    refractory_ms: float
    threshold: float


class Detector(Reading):
    """Fires when a keyword's probability, averaged over the smoothing time, rises above the threshold.

    It then stays quiet for the refractory time, and until that keyword has fallen below the threshold again.
    """

    has_result = True

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self._columns = [settings.classes.index(word) for word in settings.keywords]
        window = max(1, round(settings.smoothing_ms / 1000 / settings.frame_seconds))
        self._recent = np.zeros((window - 1, len(self._columns)))
        self._was_above = np.zeros((1, len(self._columns)), bool)
        self._frames = 0
        self._quiet_until = 0.0
        self._told = 0
        self.events: list[dict[str, Any]] = []

    def push(self, output: Matrix) -> None:
        joined = np.concatenate([self._recent, output[:, self._columns]])
        if len(output) and joined.max() > self._settings.threshold:
            self._detect(np.lib.stride_tricks.sliding_window_view(joined, len(self._recent) + 1, 0).mean(2))
        elif len(output):  # most of a stream, in which no mean can be above it either
            self._was_above = np.zeros_like(self._was_above)
        self._recent = joined[len(output) :]
        self._frames += len(output)

    def _detect(self, smoothed: Matrix) -> None:
        settings = self._settings
        above = np.concatenate([self._was_above, smoothed > settings.threshold])
        for frame, column in np.argwhere(above[1:] & ~above[:-1]).tolist():
            if (seconds := (self._frames + frame + 1) * settings.frame_seconds) >= self._quiet_until:
                self.events.append({"keyword": settings.keywords[column], "seconds": round(seconds, 3)})
                self._quiet_until = seconds + settings.refractory_ms / 1000
        self._was_above = above[-1:]

    def result(self) -> dict[str, Any]:
        return {"events": list(self.events)}

    def news(self) -> list[dict[str, Any]]:
        told, self._told = self._told, len(self.events)
        return self.events[told:]
