"""From each frame's probabilities to timed segments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nervpy.core import Description
from nervpy.cumat import Matrix, Value, columns_of, equal, row_max, where
from nervpy.tasks.answers import Answer, Setting, first_column
from nervpy.tasks.reading.readings import Reading

HYSTERESIS = 0.7  # a segment goes on while its probability stays above this share of the threshold


@dataclass(frozen=True)
class SegmentSettings:
    classes: Sequence[str]  # the first has no segments
    frame_seconds: float
    first_seconds: float  # at which the time that the first frame stands for begins
    threshold: float
    min_segment_ms: float
    min_pause_ms: float
    pad_ms: float

    def frames(self, ms: float) -> int:
        return max(1, round(ms / 1000 / self.frame_seconds))


def _step(settings: SegmentSettings, choose: Callable[..., Any], threshold: Any, p: Any, is_on: Any, run: Any) -> Any:
    """The next `is_on`, and for how many frames in a row it has been contradicted. On numbers, or on traced values."""
    differs = choose(is_on, choose(p > HYSTERESIS * threshold, 0, 1), choose(p > threshold, 1, 0))
    needed = choose(is_on, settings.frames(settings.min_pause_ms), settings.frames(settings.min_segment_ms))
    is_enough = differs * (run + 1) + 1 > needed
    return choose(is_enough, 1 - is_on, is_on), choose(is_enough, 0, differs * (run + 1))


def _choose(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b


class Segmenter(Reading):
    """Each class has segments of its own. One begins or ends only if the change lasts for the least length."""

    has_result = True

    def __init__(self, settings: SegmentSettings, probabilities: Callable[[Matrix], Matrix]) -> None:
        self._settings, self._probabilities = settings, probabilities
        self._states = [(0, 0)] * len(settings.classes)
        self._open: dict[int, int] = {}  # each class that is on, with its first frame
        self._ends = [0.0] * len(settings.classes)  # of each class's latest segment
        self._closed: list[dict[str, Any]] = []
        self._frames = self._told = 0

    def push(self, output: Matrix) -> None:
        settings, closed = self._settings, []
        for number, column in enumerate(self._probabilities(output).T.tolist()[1:], 1):
            is_on, run = self._states[number]
            for frame, p in enumerate(column, self._frames):
                was_on, changed_at = is_on, frame - run
                is_on, run = _step(settings, _choose, settings.threshold, p, is_on, run)
                if is_on and not was_on:
                    self._open[number] = changed_at
                elif was_on and not is_on:
                    closed.append(segment := self._segment(number, self._open.pop(number), changed_at, frame + 1))
                    self._ends[number] = segment["end"]
            self._states[number] = is_on, run
        self._closed += sorted(closed, key=lambda segment: segment["end"])
        self._frames += len(output)

    def result(self) -> dict[str, Any]:
        """A segment that is still on ends where its class was last heard."""
        frames = self._frames
        going = [self._segment(k, first, frames - self._states[k][1], frames) for k, first in self._open.items()]
        return {"segments": sorted([*self._closed, *going], key=lambda segment: (segment["start"], segment["label"]))}

    def news(self) -> list[dict[str, Any]]:
        told, self._told = self._told, len(self._closed)
        return self._closed[told:]

    def _segment(self, number: int, first: int, end: int, heard: int) -> dict[str, Any]:
        settings, pad = self._settings, self._settings.pad_ms / 1000
        start, stop, latest = (settings.first_seconds + k * settings.frame_seconds for k in (first, end, heard))
        times = max(start - pad, self._ends[number]), min(stop + pad, latest)
        return {"start": round(times[0], 3), "end": round(times[1], 3), "label": settings.classes[number]}


def described_segments(d: Description, probabilities: Value, settings: SegmentSettings) -> list[Answer]:
    threshold, is_on, run = d.state(0, settings.threshold), d.state(probabilities.width), d.state(probabilities.width)
    now_on, *_ = map(d.carry, (is_on, run), _step(settings, where, threshold, probabilities, is_on, run))
    marked = where(columns_of(probabilities) > 0, now_on, 0)
    likeliest = row_max(where(marked, probabilities, -1))
    label = first_column(equal(where(marked, probabilities, -2), likeliest), probabilities)
    setting = Setting(
        "threshold", threshold, "the probability that begins a segment, which may be changed after $_reset"
    )
    return [
        Answer("speech", row_max(marked), "1 while a segment is on, and otherwise 0 or -1.", settings=[setting]),
        Answer("label", label, "The class of the segment that is on, or -1."),
    ]
