import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from helpers import KWS_ON_CLIPS, PITCHES, RATE, close, forward, make_layer, tone

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.tasks.reading.detector import Detector, DetectorSettings
from nervpy.tasks.wake import best_threshold


@pytest.mark.parametrize("size", [1, 4, 100])
def test_the_detector_smooths_and_rests(size):
    #                  a spike  a word     an echo  a long word
    peaks = np.array([0, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0.0])
    detector = Detector(
        DetectorSettings(["other", "go"], ["go"], 0.1, smoothing_ms=200, refractory_ms=450, threshold=0.6)
    )
    for first in range(0, len(peaks), size):
        detector.push(np.stack([1 - peaks, peaks], 1)[first : first + size])
    assert detector.events == [{"keyword": "go", "seconds": 0.6}, {"keyword": "go", "seconds": 1.4}]


def test_the_loss_ignores_background_peaks_and_weighs_classes():
    layer = make_layer("spotting_ce", [4, 1], class_weights=[1, 1, 3])
    (loss,) = forward(layer, [[0.9, 0.9, 0.1, 0.8], [0.9, 0.5, 0.6, 0.2]], [[3], [1]])
    close(loss[:, 0], [-3 * np.log(0.8 * 0.9), -np.log(0.5 * 0.4 * 0.8)], 1e-4)
    assert layer.statistics()["correct"] == 1


def test_the_threshold_is_the_middle_of_the_best():
    curve = [{"threshold": k, "misses": misses, "false_alarms": 0} for k, misses in enumerate([3, 1, 1, 1, 2])]
    assert best_threshold(curve) == 2


@pytest.mark.slow
def test_a_spotter_from_recipe_to_timed_events(trained):
    changes = {
        "root": trained / "tones",
        "keywords": ["high"],
        "hidden": 16,
        "gconf.batch_size": 4,
        "gconf.epochs": 100,
    }
    changes |= {"data.name": "{speaker}_{take:d}", "data.test": "take == 0", "data.valid": "take == 1"}
    result = nervpy.train(KWS_ON_CLIPS, set=changes)
    assert [result["test"][key] for key in ("keywords", "found", "false_alarms")] == [2, 1, 0]
    assert nervpy.eval(result["model"]) == result["test"]
    assert nervpy.quantize(result["model"], "int8.safetensors")["int8"]["found"] == 1

    audio = np.concatenate([np.pad(tone(PITCHES[word], 0.25), RATE) for word in ("high", "low", "high")]) / 7
    soundfile.write("long.wav", audio + 0.005 * np.random.default_rng(0).standard_normal(len(audio)), RATE)
    events = nervpy.load(result["model"]).predict("long.wav")["events"]
    close([event["seconds"] for event in events], [1.3, 5.8], 0.2)
    piped = CliRunner().invoke(main, ["predict", result["model"], "-", "--json"], input=Path("long.wav").read_bytes())
    *fired, last = map(json.loads, piped.stdout.splitlines())
    assert (
        [k["seconds"] for k in fired] == [k["seconds"] for k in events] and last["final"] and last["events"] == events
    )

    Path("long.txt").write_bytes(b"\xef\xbb\xbf1,0\t1,25\tHigh\r\n\r\n3.25\t3.5\thigh\r\n")  # the second is wrong
    scored = nervpy.eval(result["model"], data="long.wav")
    assert [scored[key] for key in ("keywords", "misses", "false_alarms")] == [2, 1, 1]
    close(scored["false_alarms_per_hour"], 3600 / 6.75)
    for text, message in (("1 1250 high", "line 1: the times are not seconds"), ("1 2 hi", "none of hi is a keyword")):
        Path("long.txt").write_text(text)
        with pytest.raises(NervpyError, match=message):
            nervpy.eval(result["model"], data="long.wav")
