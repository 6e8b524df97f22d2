"""Any recording is read whole, from a file, a pipe or bytes, and one that is cut off is refused."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE, Unseekable, close, encode, flipped, tone
from hypothesis import given
from hypothesis import strategies as st

from nervpy import NervpyError
from nervpy.data.audio import AudioFormat, Span, decoding, read_audio
from nervpy.data.audio.conversion import Converter
from nervpy.data.audio.pipes import open_pipe
from nervpy.data.recordings import AudioFile

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # users would see it
SECONDS = 3
SOUND = tone(440, SECONDS, 16000)
CODECS = {
    "wav": "pcm_s24le",
    "flac": "flac",
    "mp3": "libmp3lame",
    "m4a": "aac",
    "aac": "aac",
    "webm": "libopus",
    "opus": "libopus",
    "caf": "pcm_s16be",
    "au": "pcm_s16be",
}


def through_a_pipe(content, raw_rate=None):
    with open_pipe(Unseekable(content), raw_rate) as sound:
        return np.concatenate(list(sound.blocks)), sound.rate


def assert_is_the_sound(samples, rate, copies=1):
    assert -0.01 < len(samples) / rate - copies * SECONDS < 0.2 * copies
    last_second = samples[-rate - rate // 4 : -rate // 4, 0]
    assert np.abs(np.fft.rfft(last_second)).argmax() == 440 and last_second.std() == pytest.approx(SOUND.std(), 0.1)


@pytest.mark.parametrize(
    ("suffix", "piped"),
    [(suffix, piped) for suffix in CODECS for piped in (False, True) if suffix != "m4a" or not piped],
)
def test_every_format_is_read_whole_by_every_route(suffix, piped):
    path = encode(f"a.{suffix}", CODECS[suffix], SOUND, 16000, piped=piped)
    samples, rate = read_audio(path)
    assert_is_the_sound(samples, rate)
    assert_is_the_sound(*through_a_pipe(path.read_bytes(), raw_rate=1234))
    assert np.array_equal(read_audio(path.read_bytes())[0], samples)
    assert np.array_equal(read_audio(path, Span(1.25, 2.5))[0], samples[rate * 5 // 4 : rate * 5 // 2])


@pytest.mark.parametrize("suffix", ["m4a", "mp3", "opus"])
def test_a_lossy_file_has_the_rate_and_length_that_were_recorded(suffix):
    if suffix == "mp3":  # not every version of PyAV's encoder notes its padding
        soundfile.write("a.mp3", SOUND, 16000)
    else:
        encode(f"a.{suffix}", CODECS[suffix], SOUND, 16000)
    samples, rate = read_audio(Path(f"a.{suffix}"))
    assert (len(samples), rate) == (len(SOUND), 16000)


@pytest.mark.parametrize(("suffix", "second_rate"), [("mp3", 16000), ("mp3", 44100), ("opus", 16000)])
def test_files_joined_end_to_end_are_read_whole(suffix, second_rate):
    first = encode(f"a.{suffix}", CODECS[suffix], SOUND, 16000).read_bytes()
    second = encode(f"b.{suffix}", CODECS[suffix], tone(440, SECONDS, second_rate), second_rate).read_bytes()
    assert_is_the_sound(*read_audio(first + second), copies=2)


@pytest.mark.parametrize(
    ("form", "subtype", "endian", "channels"),
    [
        *(("WAV", kind, "FILE", 2) for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *((form, "PCM_16", "FILE", 1) for form in ("FLAC", "NIST", "AIFF", "RF64", "W64", "AU", "CAF")),
        ("WAV", "PCM_16", "BIG", 1),
        ("WAVEX", "PCM_16", "FILE", 12),
    ],
)
def test_lossless_files_give_the_samples_that_libsndfile_does(form, subtype, endian, channels):
    soundfile.write("a", np.stack([tone(100 + 50 * k) for k in range(channels)], 1), RATE, subtype, endian, form)
    assert np.array_equal(read_audio(Path("a"))[0], soundfile.read("a", dtype="float32", always_2d=True)[0])


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 0x80000000])
def test_an_open_ended_wav_is_read_to_its_end(size):
    soundfile.write("a.wav", tone(440), RATE)
    content = Path("a.wav").read_bytes()
    piped = content[:40] + size.to_bytes(4, "little") + content[44:] + b"\0"
    for samples, _ in (read_audio(piped), through_a_pipe(piped)):
        assert np.array_equal(samples, read_audio(content)[0])


@pytest.mark.parametrize(
    "form", ["WAV", "WAVEX", "FLAC", "NIST", "AIFF", "RF64", "W64", "AU", "CAF", "OGG", "MP3", "m4a", "webm"]
)
def test_a_cut_off_file_is_refused_by_name(form):
    if form in CODECS:
        options = {"movflags": "faststart"} if form == "m4a" else {}
        whole = encode(f"a.{form}", CODECS[form], SOUND, 16000, **options).read_bytes()
    else:
        soundfile.write("a", SOUND, 16000, format=form)
        whole = Path("a").read_bytes()
    assert_is_the_sound(*read_audio(whole))
    for kept in (len(whole) * 2 // 3, len(whole) * 9 // 10):
        Path("cut").write_bytes(whole[:kept])
        with pytest.raises(NervpyError, match=r"^cut: .*cut off"):
            AudioFile(Path("cut")).read(AudioFormat(RATE))
        with pytest.raises(NervpyError, match="cut off"):
            through_a_pipe(whole[:kept])


@pytest.mark.parametrize("suffix", ["wav", "flac", "m4a", "opus"])
def test_a_damaged_header_gives_samples_or_a_message(suffix):
    content = encode(f"a.{suffix}", CODECS[suffix], SOUND[:2000], 16000).read_bytes()
    refused = 0
    for place in (*range(0, 90, 2), *range(-300, 0, 9)):
        try:
            AudioFormat(RATE).conform(*read_audio(flipped(content, place, 0x41)))
        except NervpyError:
            refused += 1
    assert refused


def test_tags_in_an_old_encoding_do_not_matter():
    with soundfile.SoundFile("a.wav", "w", 16000, 1) as file:
        file.title = "caf?"
        file.write(SOUND)
    assert_is_the_sound(*read_audio(Path("a.wav").read_bytes().replace(b"caf?", b"caf\xe9")))


def test_a_playlist_opens_no_other_file():
    soundfile.write("private.wav", tone(440), RATE)
    Path("list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(NervpyError, match="cannot be read"):
        read_audio(Path("list.wav"))


def test_the_segments_of_a_compressed_file_are_decoded_once(monkeypatch):
    path = encode("a.mp3", "libmp3lame", SOUND, 16000)
    decodings, decoded = [], decoding.Decoder.decoded
    monkeypatch.setattr(decoding.Decoder, "decoded", lambda self: decodings.append(1) or decoded(self))
    assert [len(read_audio(path, Span(k / 4, k / 4 + 0.5))[0]) for k in (7, 1, 4)] == [8000] * 3
    assert len(decodings) == 1


def test_raw_samples_that_begin_like_an_mp3_frame_stay_raw_and_an_mp3_may_begin_anywhere():
    raw = np.concatenate([[-1025, 144], 300 * tone(440, 1)]).astype("<i2")
    assert np.array_equal(through_a_pipe(raw.tobytes(), RATE)[0][:, 0] * 32768, raw)
    joined_late = encode("a.mp3", "libmp3lame", SOUND, 16000, piped=True).read_bytes()[301:]
    assert through_a_pipe(joined_late, RATE)[1] == 16000


@pytest.mark.parametrize(
    ("form", "codec"),
    [
        *[("ac3", "ac3"), ("mpeg", "mp2"), ("mpegts", "mp2"), ("nut", "pcm_s16le"), ("tta", "tta")],
        *[("voc", "pcm_s16le"), ("sox", "pcm_s32le"), ("ircam", "pcm_s16le")],
    ],
)
def test_no_format_on_a_pipe_is_taken_for_raw_samples(form, codec):
    content = encode("a", codec, tone(440, SECONDS, 32000), 32000, form=form).read_bytes()
    assert_is_the_sound(*through_a_pipe(content, raw_rate=1234))


@pytest.mark.parametrize("level", [0, -1, 0x47, 0x770B])
def test_constant_raw_samples_stay_raw(level):
    assert through_a_pipe(np.full(5000, level, "<i2").tobytes(), RATE)[0].tolist() == [[level / 32768]] * 5000


def test_ctrl_c_passes_through_the_decoder(capfd):
    class Interrupted(Unseekable):
        def read(self, size):
            if self.content.tell() > 9000:
                raise KeyboardInterrupt
            return super().read(size)

    content = encode("a.flac", "flac", SOUND, 16000).read_bytes()
    with pytest.raises(KeyboardInterrupt), open_pipe(Interrupted(content)) as sound:
        list(sound.blocks)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("other", ["zeros", "offset", "same", "inverted"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_dead_or_inverted_channel_changes_nothing(other, order):
    live = tone(440)
    second = {"zeros": 0 * live, "offset": 0 * live + 1e-3, "same": live, "inverted": -live}[other]
    mixed = AudioFormat(RATE).conform(np.stack([live, second][::order], 1), RATE)
    close(np.abs(mixed[50:]), np.abs(live[50:]), 2e-3)


def test_opposed_channels_do_not_cancel_beside_a_dead_one():
    mixed = AudioFormat(RATE).conform(np.stack([0 * tone(440), tone(440), -tone(440)], 1), RATE)
    close(mixed[50:], tone(440)[50:], 2e-3)


def test_a_speaker_on_each_channel_is_heard():
    left, right = np.pad(tone(300, 20), (0, RATE)), np.pad(tone(900, 1), (20 * RATE, 0))
    assert AudioFormat(RATE).conform(np.stack([left, right], 1), RATE)[-RATE:].std() > 0.45 * tone(900).std()


@given(st.lists(st.integers(0, 4000), max_size=6), st.sampled_from([RATE, 44100]))
def test_conversion_does_not_depend_on_the_cuts(cuts, rate):
    samples = np.stack([tone(300, 0.5) * np.linspace(0, 1, 4000, dtype=np.float32), tone(900, 0.5) / 5], 1)
    pieces = Converter(AudioFormat(RATE), rate, 2).all_of(np.split(samples, sorted(cuts)))
    close(np.concatenate(list(pieces))[:, 0], AudioFormat(RATE).conform(samples, rate), 1e-6)


def test_a_chosen_channel_and_a_fixed_rate_are_heeded():
    samples = np.stack([tone(100, 1, 16000), tone(1000, 1, 16000)], 1)
    assert np.abs(np.fft.rfft(AudioFormat(RATE, channel=1).conform(samples, 16000))).argmax() == 1000
    with pytest.raises(NervpyError, match="16000 Hz, not 8000 Hz"):
        AudioFormat(RATE, resample=False).conform(samples, 16000)
    with warnings.catch_warnings(action="error"):
        AudioFormat(RATE).warn_if_below(RATE, "a.wav")
