from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE, close, tone

from nervpy.data.audio import AudioFormat
from nervpy.data.augment import AugmentSettings, FeatureAugmenter, ReverbSettings, WaveformAugmenter
from nervpy.data.mel import MelAnalyzer, MelSettings, with_deltas
from nervpy.data.noise import Noise, NoiseSettings
from nervpy.data.normalize import Normalizer
from nervpy.data.sequences import Sequences

FORM, SPEECH = AudioFormat(RATE), tone(500, 1)
ANALYZER = MelAnalyzer(MelSettings(), RATE)
rng = np.random.default_rng(0)


def augmented(**settings):
    return WaveformAugmenter(AugmentSettings(**settings), FORM)(SPEECH, SPEECH, rng)


def on_features(**settings):
    return (
        FeatureAugmenter(AugmentSettings(**settings), 1, rng).on_log_mel(Sequences.pad(ANALYZER([SPEECH]))).unpad()[0]
    )


def folder_with(samples, rate=RATE):
    Path("clips").mkdir()
    soundfile.write("clips/a.wav", samples, rate, "FLOAT")
    return Path("clips")


def test_speed_changes_length_and_pitch_of_both_signals():
    audio, clean = augmented(speed=(1.25, 1.25))
    assert len(audio) == 6400 and np.abs(np.fft.rfft(audio, RATE)).argmax() == 625 and np.array_equal(audio, clean)


def test_a_shift_loses_no_speech():
    audio, _ = augmented(shift_ms=100)
    assert RATE < len(audio) <= RATE + 800 and np.array_equal(np.trim_zeros(audio), SPEECH)


@pytest.mark.parametrize("source", ["white", "pink", "brown", "hum", "folder"])
def test_noise_comes_at_the_stated_ratio(source):
    chosen = {"path": folder_with(tone(2000, 0.3, 16000), 16000)} if source == "folder" else {"colors": (source,)}
    audio, clean = Noise(NoiseSettings(snr=(7, 7), level_change=5, **chosen), FORM, rng).added_to(SPEECH, rng), SPEECH
    close(10 * np.log10(np.sum(clean**2) / np.sum((audio - clean) ** 2)), 7, 1e-3)


@pytest.mark.parametrize(("color", "per_octave"), [("white", 0), ("pink", -3), ("brown", -6)])
def test_noise_has_its_colour(color, per_octave):
    ones = np.ones(20 * RATE, np.float32)
    power = np.abs(np.fft.rfft(Noise(NoiseSettings(colors=(color,)), FORM, rng).added_to(ones, rng) - 1)) ** 2
    assert abs(10 * np.log10(power[20000:40000].mean() / power[10000:20000].mean()) - per_octave) < 0.3


@pytest.mark.parametrize("size", [4000, 12_000])
def test_hum_is_eight_harmonics_of_the_mains(size):
    ones = np.ones(size, np.float32)
    hum = Noise(NoiseSettings(colors=("hum",)), FORM, rng).added_to(ones, rng) - 1
    power = np.abs(np.fft.rfft(hum * np.blackman(size), 10 * RATE)) ** 2
    mains = power[:700].argmax() / 10
    distances = np.abs(np.arange(len(power))[:, None] / 10 - mains * np.arange(1, 9))
    assert min(abs(mains - 50), abs(mains - 60)) < 0.7
    assert power[distances.min(1) > 8].sum() < 1e-4 * power.sum() < (power @ (distances <= 8)).min()


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_kernel_gives_the_same_deltas(order):
    batch = Sequences.pad([rng.standard_normal((length, 19), np.float32) for length in (30, 1, 0, 4)])
    close(*(with_deltas(batch, order, in_bulk).values[batch.live()] for in_bulk in (True, False)))


def test_reverberation_keeps_the_direct_sound_in_place():
    audio, _ = augmented(reverb=ReverbSettings(path=folder_with([0, 0, 0, 0.8, 0, 0.4]), probability=1))
    wanted = SPEECH + 0.5 * np.pad(SPEECH, (2, 0))[:RATE]
    close(audio, wanted * np.linalg.norm(SPEECH) / np.linalg.norm(wanted))


def test_gain_on_features_equals_gain_on_the_waveform():
    close(on_features(gain=(-20, -20)), ANALYZER([SPEECH / 10])[0], 1e-4)


def test_tempo_warp_and_equalizer():
    plain = on_features()
    close(on_features(tempo=(2, 2)), plain[::2])
    shifts = {on_features(warp=3).mean(0)[:-1].argmax() - plain.mean(0)[:-1].argmax() for _ in range(30)}
    assert {-1, 0, 1} <= shifts <= set(range(-3, 4))
    change = on_features(equalize=6) - plain
    assert np.ptp(change, 0).max() < 1e-4 < np.ptp(change[0])


def test_bend_moves_two_formants_by_different_amounts():
    values = np.zeros((1, 200, 41), np.float32)
    values[..., [15, 30]] = 1

    def gaps(**settings):
        moved = FeatureAugmenter(AugmentSettings(**settings), 200, rng).on_log_mel(Sequences(values, np.ones(200, int)))
        return np.subtract(*(first + moved.values[0, :, first:][:, :15].argmax(1) for first in (23, 8)))

    assert set(gaps(warp=3)) <= {14, 15} and {13, 15, 17} <= set(gaps(bend=1))


def test_pace_keeps_each_length_its_ends_and_its_labels_whatever_the_share_of_the_batch():
    items = [np.arange(length, dtype=np.float32)[:, None] for length in (300, 1, 80, 2)]

    def paced(share):
        augmenter = FeatureAugmenter(AugmentSettings(pace=0.35), 4, np.random.default_rng(0), share)
        frames = Sequences.pad(items[share])
        return augmenter.at_changing_pace([frames, frames._replace(values=-frames.values)])

    frames, labels = paced(slice(None))
    assert np.array_equal(frames.values, -labels.values)
    assert [(len(k), k[0, 0], k[-1, 0]) for k in frames.unpad()] == [(len(k), 0, len(k) - 1) for k in items]
    assert {0, 1, 2} <= set(np.diff(frames.values[:, 0, 0])) <= {0, 1, 2, 3}
    assert np.array_equal(paced(slice(2, 4))[0].unpad()[0], frames.unpad()[2])


def test_masks_are_bands_inside_each_utterance():
    batch = Sequences(np.ones((100, 50, 20), np.float32), np.full(50, 20))
    settings = AugmentSettings(frequency_masks=1, frequency_mask_bins=3, time_masks=1, time_mask_frames=50)
    FeatureAugmenter(settings, 50, rng).mask(batch, bins=10)
    times, bins = ~batch.values.any(2), ~batch.values.any(0)
    assert times.sum(0).max() == 4 and not times[20:].any()
    assert bins.sum(1).max() == 6 and np.array_equal(bins[:, :10], bins[:, 10:])


@pytest.mark.parametrize("kind", ["global", "utterance", "running"])
@pytest.mark.parametrize("in_bulk", [False, True])
def test_normalisation_ignores_padding_and_neighbours(kind, in_bulk):
    items = [np.float32(1000 + rng.standard_normal((length, 3)) * [1, 5, 0]) for length in [4, 400] + [9] * 8]
    batch, normalizer = Sequences.pad(items), Normalizer(kind, prior_frames=2)
    batch.values[~batch.live()] = 1e6
    normalizer.fit([batch])
    x, mean = items[0], np.concatenate(items).mean(0, np.float64)
    removed = {"global": mean, "utterance": x.mean(0), "running": (2 * mean + x.cumsum(0)) / np.arange(3, 7)[:, None]}
    close(normalizer.deviation, [1, 5, 1], 0.1)
    close(normalizer(batch, in_bulk).unpad()[0], (x - removed[kind]) / normalizer.deviation, 1e-3)
    close(normalizer(batch, in_bulk).unpad()[0], normalizer(Sequences.pad([x])).unpad()[0])
