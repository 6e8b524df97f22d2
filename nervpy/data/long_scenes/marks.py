"""What a clean recording holds at each tick of 10 ms, from its loudness alone."""

import numpy as np

from nervpy.cumat import Matrix

TICKS_A_SECOND = 100
UNSURE = -1  # in place of a class: no loss counts such a frame

LOUD_DB = 25  # below the peak; these ticks give a recording its level
SPEECH_DB = 28  # below the peak nearby
OVER_FLOOR_DB = 8
NEARBY_TICKS = 500
SHORTEST_PAUSE = 20  # ticks
TAIL = 4  # ticks of a word's fading end, which is too quiet to be told from its background
WORD_GAP = 25  # ticks


def powers(samples: Matrix, rate: int) -> Matrix:
    """At least one. Each is a variance, which leaves out an offset and most of a rumble."""
    count = max(1, len(samples) * TICKS_A_SECOND // rate)
    edges = np.arange(count) * rate // TICKS_A_SECOND
    sizes = np.diff(edges, append=len(samples))
    means = np.add.reduceat(samples, edges) / sizes
    return np.asarray(np.maximum(np.add.reduceat(samples * samples, edges) / sizes - means**2, 0))


def loud_level(power: Matrix) -> float:
    """The RMS of the loud part."""
    return float(np.sqrt(power[power >= power.max() * _share(LOUD_DB)].mean()))


def speech(power: Matrix) -> Matrix:
    """Whether each tick is speech. Pauses under 0.2 s count as speech."""
    peaks = np.maximum.reduceat(power, np.arange(0, len(power), NEARBY_TICKS))
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(peaks, 1), 3).max(1).repeat(NEARBY_TICKS)[: len(power)]
    peak = np.maximum(nearby, power.max() * _share(LOUD_DB - 10))  # or a long pause would have a peak of its own
    starts, ends = _runs(power > _threshold(power, peak, SPEECH_DB), SHORTEST_PAUSE)
    is_speech = np.zeros(len(power), bool)
    for start, end in zip(starts.tolist(), ends.tolist()):
        is_speech[max(start - 1, 0) : end + TAIL] = True
    return is_speech


def word(power: Matrix, longest: float = np.inf) -> range:
    """The ticks of the loudest stretch of sound. One of more than `longest` has noise in it, and is narrowed."""
    for decibels in range(LOUD_DB, 0, -4):
        starts, ends = _runs(power > _threshold(power, power.max(), decibels), WORD_GAP)
        if not len(starts):
            break
        loudest = int(np.argmax([np.sqrt(power[start:end]).sum() for start, end in zip(starts, ends)]))
        if ends[loudest] - starts[loudest] <= longest:
            return range(starts[loudest], ends[loudest])
    return range(len(power))


def _threshold(power: Matrix, peak: Matrix | float, decibels: float) -> Matrix:
    """It stays above the recording's own background, unless it has no quiet part to show that."""
    over_floor = np.percentile(power, 10) / _share(OVER_FLOOR_DB)
    return np.asarray(np.maximum(peak * _share(decibels), np.minimum(over_floor, peak * _share(15))))


def _runs(is_on: Matrix, least_gap: int) -> tuple[Matrix, Matrix]:
    starts, ends = np.flatnonzero(np.diff(is_on, prepend=False, append=False)).reshape(-1, 2).T
    is_gap = starts[1:] - ends[:-1] >= least_gap
    return np.append(starts[:1], starts[1:][is_gap]), np.append(ends[:-1][is_gap], ends[-1:])


def _share(decibels: float) -> float:
    return float(10 ** (-decibels / 10))
