import shutil
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import pytest
import soundfile
from helpers import close, shared, tone
from hypothesis import given
from hypothesis import strategies as st

from nervpy.data.audio import AudioFormat, read_audio
from nervpy.data.inputs import make_input
from nervpy.data.mel import MelAnalyzer, MelSettings
from nervpy.data.sequences import Sequences
from nervpy.data.stft import STFT

SAMPLES = "speech-files/audio"


def features(*signals, rate=16000, **settings):
    each = make_input("feats", {"source": "audio", "normalize": "none", **settings})
    each.set_sample_rate(rate)
    return each.finish(Sequences.pad(each.analyzer(signals))).unpad()


@pytest.mark.parametrize(
    ("suffix", "subtype"), [("wav", "PCM_16"), ("wav", "FLOAT"), ("flac", "PCM_16"), ("wav", "PCM_24")]
)
def test_every_encoding_gives_kaldis_numbers(suffix, subtype):
    soundfile.write(f"copy.{suffix}", read_audio(shared(f"{SAMPLES}/test.wav"))[0], 16000, subtype)
    samples = AudioFormat(16000).conform(*read_audio(Path(f"copy.{suffix}")))
    (fbank,), (mfcc,) = features(samples), features(samples, features="mfcc")
    assert fbank.shape == (142, 23) and mfcc.shape == (142, 13)
    close([*fbank[0, :3], fbank.mean()], [12.69699, 12.19387, 12.85030, 16.34899])
    close([*mfcc[0, :3], mfcc.mean()], [22.02295, -12.94397, -6.70563, -3.41685], 1e-4)


def test_sphere_named_wav_is_read_by_content():
    shutil.copy(shared(f"{SAMPLES}/stereo.sph"), "stereo.WAV")
    assert np.array_equal(read_audio(Path("stereo.WAV"))[0], read_audio(shared(f"{SAMPLES}/stereo.wav"))[0])


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
@pytest.mark.parametrize(("kind", "window"), [("fbank", "povey"), ("fbank", "hamming"), ("mfcc", "hanning")])
def test_features_equal_kaldi_native_fbank(rate, kind, window):
    options = knf.FbankOptions() if kind == "fbank" else knf.MfccOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither, options.frame_opts.window_type = rate, 0, window
    options.mel_opts.num_bins, options.mel_opts.high_freq = 40, -200
    signals = [tone(440, 0.3, rate), np.zeros(rate // 10, np.float32), tone(900, 6, rate) + np.float32(0.1)]
    for samples, found in zip(
        signals, features(*signals, rate=rate, features=kind, window=window, bins=40, high_hz=-200)
    ):
        online = (knf.OnlineFbank if kind == "fbank" else knf.OnlineMfcc)(options)
        online.accept_waveform(rate, (samples * 32768).tolist())
        close(found, np.stack([online.get_frame(k) for k in range(online.num_frames_ready)]), 2e-3)


def test_deltas_are_kaldis_filters_over_repeated_edges():
    found, _ = features(tone(440, 0.2, 16000), tone(440, 1, 16000), deltas=2)
    padded, taps = np.pad(found[:, :23], ((4, 4), (0, 0)), "edge"), np.array([4, 4, 1, -4, -10, -4, 1, 4, 4]) / 100
    close(found[:, 23:46], sum(k * padded[4 + k :][: len(found)] for k in (-2, -1, 1, 2)) / 10)
    close(found[:, 46:], sum(tap * padded[k:][: len(found)] for k, tap in enumerate(taps)))


@pytest.mark.parametrize("rate", [400, 8000, 22050])
@pytest.mark.parametrize("options", [{}, {"remove_dc": False, "preemphasis": 0, "window": "hamming", "window_ms": 40}])
def test_the_filterbank_kernel_gives_the_same_frames(rate, options):
    analyzer = MelAnalyzer(MelSettings(bins=3 if rate < 8000 else 30, **options), rate)
    signals = [tone(90, 0.31, rate) + np.float32(0.1), np.zeros(rate // 10, np.float32), tone(150, 0.05, rate)]
    for found, wanted in zip(analyzer(signals, in_bulk=True), analyzer(signals), strict=True):
        close(found, wanted, 1e-4)


@pytest.mark.parametrize("kind", ["fbank", "mfcc"])
def test_the_floor_is_that_of_hiss_and_touches_nothing_louder(kind):
    hiss = np.float32(np.random.default_rng(0).standard_normal(160_000))
    zeros, faint, loud = features(0 * hiss, 1e-6 * hiss, hiss / 10, features=kind, floor_db=-80)
    assert np.array_equal(zeros, faint)
    close(loud, features(hiss / 10, features=kind)[0], 1e-4)
    if kind == "fbank":
        close(zeros[0], np.log(np.exp(features(1e-4 * hiss)[0]).mean(0)), 0.1)


@given(st.integers(2, 300), st.floats(0.1, 0.5), st.integers(1, 2000))
def test_overlap_add_reconstructs_every_sample(size, overlap, length):
    stft, samples = STFT(size, max(1, int(size * overlap))), np.random.default_rng(0).uniform(-1, 1, length)
    assert len(stft.forward(samples)) == stft.count(length)
    close(stft.inverse(stft.forward(samples), length), samples, 2e-6)
