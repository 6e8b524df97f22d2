import numpy as np
import pytest

from nervpy.program import interpreter
from nervpy.program.description import Description
from nervpy.program.program import input_value
from nervpy.tasks.reading.segments import Segmenter, SegmentSettings, described_segments

SETTINGS = SegmentSettings(["none", "speech"], 0.1, 0, 0.5, min_segment_ms=200, min_pause_ms=300, pad_ms=50)
#           a blip   a segment, through a dip and a short pause      its end     one that is still on
SPEECH = [0, 0.9, 0, 0.6, 0.9, 0.4, 0.4, 0.4, 0.9, 0.1, 0.1, 0.9, 0, 0, 0.3, 0.4, 0.9, 0.9, 0.9, 0.1]
FRAMES = np.float32([1 - np.array(SPEECH), SPEECH]).T


@pytest.mark.parametrize("piece", [1, 3, 100])
def test_hysteresis_least_lengths_and_padding_however_the_frames_come(piece):
    reading, news = Segmenter(SETTINGS, np.asarray), []
    for first in range(0, len(FRAMES), piece):
        reading.push(FRAMES[first : first + piece])
        news += reading.news()
    wanted = [{"start": 0.25, "end": 1.25, "label": "speech"}, {"start": 1.55, "end": 1.95, "label": "speech"}]
    assert reading.result() == {"segments": wanted} and news == wanted[:1]


def test_an_export_tells_when_a_segment_is_on():
    d, p = Description(), input_value("p", 2)
    speech, label = interpreter.run(d.program([p], [k.value for k in described_segments(d, p, SETTINGS)]), FRAMES)
    assert speech[:, 0].tolist() == [0] * 4 + [1] * 10 + [0] * 3 + [1] * 3
    assert np.array_equal(label, 2 * speech - 1)
