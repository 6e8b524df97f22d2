import numpy as np
import pytest
from helpers import close

from nervpy.tasks.reading import metrics
from nervpy.tasks.reading.readings import PeakReading


def test_error_rates():
    assert metrics.error_rate([(["a", "b", "c"], ["a", "x", "c", "d"]), ([], ["y"]), (["z"], ["z"])]) == 0.75
    assert metrics.error_rate([("kitten", "sitting")]) == 0.5


def test_si_sdr_ignores_scale():
    clean, noise = np.tile([1.0, 1, -1, -1], 50), np.tile([0.1, -0.1], 100)
    close([metrics.si_sdr(gain * (clean + noise), clean) for gain in (1, 0.01)], [20, 20])


@pytest.mark.parametrize("size", [1, 7, 5000])
def test_a_long_pause_does_not_outvote_a_word(size):
    pause, word = [0.1, 0.0, 0.9], [0.1, 0.8, 0.1]
    frames = np.array([pause] * 2000 + [word] * 40 + [pause] * 500)
    reading = PeakReading(["six", "two", "-"], lambda output: output, "-")
    for first in range(0, len(frames), size):
        reading.push(frames[first : first + size])
    assert reading.result() == {"label": "two", "probability": 0.8}
