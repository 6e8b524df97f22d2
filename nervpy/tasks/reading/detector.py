"""From a keyword spotter's frames to timed events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Matrix, Value, maximum, where
from nervpy.tasks.answers import NO_CLASS, Answer, Setting, first_column
from nervpy.tasks.reading.readings import Reading


@dataclass(frozen=True)
class DetectorSettings:
    classes: Sequence[str]
    keywords: Sequence[str]
    frame_seconds: float
    smoothing_ms: float
    refractory_ms: float
    threshold: float

    @property
    def smoothing_frames(self) -> int:
        return max(1, round(self.smoothing_ms / 1000 / self.frame_seconds))

    @property
    def refractory_frames(self) -> int:
        """From one event to the earliest next."""
        return math.ceil(round(self.refractory_ms / 1000 / self.frame_seconds, 6))


class Detector(Reading):
    """Fires when a keyword's probability, averaged over the smoothing time, rises above the threshold.

    It then stays quiet for the refractory time, and until that keyword has fallen below the threshold again.
    """

    has_result = True

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self._columns = [settings.classes.index(word) for word in settings.keywords]
        self._recent = np.zeros((settings.smoothing_frames - 1, len(self._columns)))
        self._was_above = np.zeros((1, len(self._columns)), bool)
        self._frames = 0
        self._quiet_until = 0
        self._told = 0
        self.events: list[dict[str, Any]] = []

    def push(self, output: Matrix) -> None:
        joined = np.concatenate([self._recent, output[:, self._columns]])
        if len(output) and joined.max() > self._settings.threshold:
            self._detect(_means(joined, self._settings.smoothing_frames))
        elif len(output):  # most of a stream, in which no mean can be above it either
            self._was_above = np.zeros_like(self._was_above)
        self._recent = joined[len(output) :]
        self._frames += len(output)

    def _detect(self, smoothed: Matrix) -> None:
        settings = self._settings
        above = np.concatenate([self._was_above, smoothed > settings.threshold])
        for frame, column in np.argwhere(above[1:] & ~above[:-1]).tolist():
            if (end := self._frames + frame + 1) >= self._quiet_until:
                self.events.append(
                    {"keyword": settings.keywords[column], "seconds": round(end * settings.frame_seconds, 3)}
                )
                self._quiet_until = end + settings.refractory_frames
        self._was_above = above[-1:]

    def result(self) -> dict[str, Any]:
        return {"events": list(self.events)}

    def news(self) -> list[dict[str, Any]]:
        told, self._told = self._told, len(self.events)
        return self.events[told:]


def smoothed_keywords(output: Matrix, settings: DetectorSettings) -> Matrix:
    """Frames x keywords: what a detector holds against its threshold."""
    own = output[:, [settings.classes.index(word) for word in settings.keywords]]
    return _means(np.pad(own, ((settings.smoothing_frames - 1, 0), (0, 0))), settings.smoothing_frames)


def _means(rows: Matrix, frames: int) -> Matrix:
    return np.asarray(np.lib.stride_tricks.sliding_window_view(rows, frames, 0).mean(2))


def described_detector(d: Description, output: Value, settings: DetectorSettings) -> Answer:
    frames, is_keyword = settings.smoothing_frames, np.isin(settings.classes, settings.keywords).astype(np.float32)
    smoothed = d.filter(d.window(output, range(1 - frames, 1)), np.tile(is_keyword / frames, (frames, 1)))
    threshold, was_above, quiet_frames = d.state(0, settings.threshold), d.state(output.width), d.state(0)
    is_above = d.carry(was_above, where(smoothed > threshold, 1, 0))
    keyword = where(quiet_frames > 0, NO_CLASS, first_column(is_above > was_above, output))
    d.carry(quiet_frames, where(keyword > NO_CLASS, settings.refractory_frames - 1, maximum(quiet_frames - 1, 0)))
    setting = Setting("threshold", threshold, "the detector's threshold, which may be changed after $_reset")
    return Answer(
        "keyword", keyword, "The class that fired at the last step, or -1.", is_event=True, settings=[setting]
    )
