import shutil
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import pytest
import soundfile
from helpers import RATE, close, shared, tone
from hypothesis import given
from hypothesis import strategies as st

from nervpy import NervpyError
from nervpy.data.audio import AudioFormat, read_audio
from nervpy.data.inputs import make_input
from nervpy.data.sequences import Sequences
from nervpy.data.stft import STFT

SAMPLES = "oracles/speech-files/audio"


def features(*signals, rate=16000, **settings):
    each = make_input("feats", {"source": "audio", "normalize": "none", **settings})
    each.set_sample_rate(rate)
    return each.finish(Sequences.pad(each.analyzer(signals))).unpad()


@pytest.mark.parametrize(
    ("suffix", "subtype"), [("wav", "PCM_16"), ("wav", "FLOAT"), ("flac", "PCM_16"), ("wav", "PCM_24")]
)
def test_every_encoding_gives_kaldis_numbers(suffix, subtype):
    soundfile.write(f"copy.{suffix}", read_audio(shared(f"{SAMPLES}/test.wav"))[0], 16000, subtype)
    samples = AudioFormat(16000).read(Path(f"copy.{suffix}"))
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


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "FLAC", "NIST", "AIFF", "RF64", "W64", "AU", "OGG"])
def test_a_cut_off_file_is_refused_by_name(form):
    soundfile.write("whole", tone(440, 4), RATE, format=form)
    assert len(read_audio(Path("whole"))[0]) == 4 * RATE
    Path("cut").write_bytes(Path("whole").read_bytes()[: Path("whole").stat().st_size * 2 // 3])
    with pytest.raises(NervpyError, match=r"^cut: "):
        read_audio(Path("cut"))


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_a_piped_wav_is_read_to_its_end(size):
    soundfile.write("a.wav", tone(440), RATE)
    content = Path("a.wav").read_bytes()
    Path("piped.wav").write_bytes(content[:40] + size.to_bytes(4, "little") + content[44:])
    assert np.array_equal(read_audio(Path("piped.wav"))[0], read_audio(Path("a.wav"))[0])


def test_rates_and_channels_need_permission():
    soundfile.write("a.wav", np.stack([tone(100, 1, 16000), tone(1000, 1, 16000)], 1), 16000)
    with pytest.raises(NervpyError, match=r"a\.wav: has 2 channels"):
        AudioFormat(16000).read(Path("a.wav"))
    with pytest.raises(NervpyError, match="16000 Hz, not 8000 Hz"):
        AudioFormat(RATE, channel=1).read(Path("a.wav"))
    samples = AudioFormat(RATE, resample=True, channel=1).read(Path("a.wav"))
    assert len(samples) == RATE and np.abs(np.fft.rfft(samples)).argmax() == 1000


@given(st.integers(2, 300), st.floats(0.1, 0.5), st.integers(1, 2000))
def test_overlap_add_reconstructs_every_sample(size, overlap, length):
    stft, samples = STFT(size, max(1, int(size * overlap))), np.random.default_rng(0).uniform(-1, 1, length)
    assert len(stft.forward(samples)) == stft.count(length)
    close(stft.inverse(stft.forward(samples), length), samples, 2e-6)
