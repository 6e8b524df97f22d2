import itertools
from collections import Counter

import numpy as np
import pytest
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

from nervpy.tasks.reading import decoders, metrics
from nervpy.tasks.reading.readings import PeakReading


def decode(decoder, probabilities):
    for piece in np.array_split(probabilities, 3):
        decoder.push(piece)
    return decoder.best()


def greedy(probabilities):
    return decode(decoders.Greedy(), probabilities)


def beam_search(probabilities, beam):
    return decode(decoders.BeamSearch(beam), probabilities)


def test_greedy_merges_repeats_and_drops_blanks():
    assert greedy(np.eye(3)[[1, 1, 0, 1, 2, 2, 0]]) == [1, 1, 2]


@given(st.integers(0, 10_000), st.integers(1, 6))
def test_a_wide_beam_finds_the_likeliest_sequence(seed, frames):
    probabilities, totals = np.random.default_rng(seed).dirichlet([1, 1, 1], frames), Counter()
    for path in itertools.product(range(3), repeat=frames):
        totals[tuple(k for k, _ in itertools.groupby(path) if k)] += probabilities[range(frames), path].prod()
    assert tuple(beam_search(probabilities, 200)) == totals.most_common(1)[0][0]


def test_beam_search_beats_greedy_and_does_not_underflow():
    probabilities = np.tile(np.float32([[0.6, 0.4], [0.6, 0.4]]), (1500, 1))
    assert greedy(probabilities[:2]) == [] and beam_search(probabilities[:2], 2) == [1]
    assert len(beam_search(probabilities, 4)) > 300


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
