"""A keyword spotter's misses and false alarms, each traced to its recording."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.keywords import UNKNOWN
from nervpy.data.timed_labels import Timed
from nervpy.data.utterance import Placed
from nervpy.tasks.reading.detector import DetectorSettings, smoothed_keywords
from nervpy.tasks.reading.long_audio import LATE_SECONDS
from nervpy.tasks.reading.mistakes import BACKGROUND, Mistake

MARGIN_SECONDS = 0.3  # around a missed word, and after a false alarm
CAUSE_SECONDS = 2.0  # before a false alarm


def spotting_mistakes(
    settings: DetectorSettings,
    outputs: Sequence[Matrix],
    words: Sequence[Timed],
    placed: Sequence[Placed],
    missed: Sequence[Timed],
    false_alarms: Sequence[dict[str, Any]],
) -> Iterator[Mistake]:
    """A mistake's confidence is the keyword's highest probability there, or for a miss the rest of that."""
    smoothed = smoothed_keywords(np.concatenate(outputs), settings)
    length, ends = len(smoothed) * settings.frame_seconds, sorted(word.end for word in words)
    starts = sorted(word.start for word in words)

    def peak(keyword: str, start: float, end: float) -> float:
        frames = slice(*(max(0, round(time / settings.frame_seconds) - 1) for time in (start, end)))
        return float(smoothed[frames, settings.keywords.index(keyword)].max(initial=0))

    for start, end, keyword in missed:
        confidence, part = 1 - peak(keyword, start, end + LATE_SECONDS), (start - MARGIN_SECONDS, end + MARGIN_SECONDS)
        mistake = Mistake(BACKGROUND, keyword, "", (confidence,), start, confidence=confidence, label=keyword)
        yield mistake._replace(part=(part[0], min(part[1], length))).traced_to(placed)
    for event in false_alarms:
        keyword, time = event["keyword"], event["seconds"]
        confidence = peak(keyword, time, time + LATE_SECONDS)
        part = time - CAUSE_SECONDS, min(time + MARGIN_SECONDS, length)
        holds_a_keyword = bisect(starts, part[1]) > bisect(ends, part[0])  # then training must not take it for other
        mistake = Mistake(BACKGROUND, "", keyword, (confidence,), time, confidence=confidence, part=part)
        yield mistake._replace(label=None if holds_a_keyword else UNKNOWN).traced_to(placed, LATE_SECONDS)
