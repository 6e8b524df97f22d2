"""`predict` and streams on audio as it comes: any rate, any channels, any length, from anywhere."""

import io
import os
import shutil
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from corpora import write_table
from helpers import ENHANCE_ON_CLIPS, RATE, Unseekable, close, encode, tone

import nervpy
from nervpy import NervpyError, NervpyWarning
from nervpy.cli import main
from nervpy.predicting.pipe import follow_pipe
from nervpy.runtime import hearing

STEREO = np.stack([tone(900, 0.5, 44100)[:-7], tone(300, 0.5, 44100)[:-7]], 1)


def run(*words, **options):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **options)


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


@pytest.fixture(scope="module")
def enhancer(trained):
    changes = {"root": trained / "tones", "data.name": "{speaker}_{take:d}", "hidden": 8, "gconf.epochs": 2}
    changes |= {"data.test": "take == 0", "data.valid": "take == 1"}
    return Path(nervpy.train(ENHANCE_ON_CLIPS, out=trained / "enhancer", set=changes, progress=False)["model"])


@pytest.fixture(scope="module")
def labeller(trained):
    """It labels each frame."""
    Path(trained, "kaldi").mkdir()
    files = {f"u{k:02}": file for k, file in enumerate(sorted(trained.glob("tones/*/*.wav")))}
    frames = {key: 1 + (soundfile.info(file).frames - 200) // 80 for key, file in files.items()}
    write_table(trained / "kaldi/wav.scp", files)
    write_table(trained / "kaldi/ali.ark", {key: f"{int(key[1:]) // 12} " * count for key, count in frames.items()})
    recipe = nervpy.new(trained / "frames", data=trained / "kaldi")
    changes = {"hidden": 8, "gconf.epochs": 15, "gconf.lrate": 0.02}
    return nervpy.load(nervpy.train(recipe, out=trained / "labeller", set=changes, progress=False)["model"])


def test_a_phones_recording_needs_no_flag_by_any_route(trained):
    samples = np.stack([np.zeros(24000), tone(900, 0.5, 48000)], 1)
    path = encode("phone.m4a", "aac", samples, 48000)
    model = nervpy.load(trained / "run")
    sources = [path, path.read_bytes(), io.BytesIO(path.read_bytes()), Unseekable(path.read_bytes())]
    assert [model.predict(source)["label"] for source in sources] == ["mid"] * 4
    assert [model.predict(x, sample_rate=48000)["label"] for x in (samples, samples.T, samples[None, :, 1])] == [
        "mid"
    ] * 3
    for content in (path.read_bytes(), encode("a.mp3", "libmp3lame", samples, 48000, id3v2_version="0").read_bytes()):
        assert run("predict", trained / "run", "-", input=content).stdout.splitlines()[-1].split("\t")[1] == "mid"


def test_a_stream_takes_channels_either_way_round(trained):
    model = nervpy.load(trained / "run")
    for samples, axis in ((STEREO, 0), (STEREO.T, 1), (STEREO[None, :, 0], 1)):
        stream = model.stream()
        for piece in np.split(samples, [500, 501, 503, 503], axis):
            stream.push_audio(piece, 44100)
        stream.finish()
        assert stream.result() == pytest.approx(model.predict(samples, 44100), abs=1e-3)
    stream.reset()
    stream.push_audio(STEREO)
    with pytest.raises(NervpyError, match="began with 2 channel"):
        stream.push_audio(STEREO[:, 0])


def test_tiny_first_pieces_do_not_mislead_a_stream(trained):
    model, samples = nervpy.load(trained / "run"), tone(900)
    stream = model.stream()
    for piece in ([], samples[None, :1], samples[None, 1:]):
        stream.push_audio(piece)
    stream.finish()
    assert stream.result() == model.predict(samples)


def test_what_is_not_audio_in_python_gets_a_message(trained):
    model = nervpy.load(trained / "run")
    with pytest.raises(NervpyError, match="equally many"):
        model.predict([[0.1, 0.2], [0.3]])
    with pytest.raises(NervpyError, match="opened as text"):
        model.predict(io.StringIO("RIFF"))


def test_a_stream_frees_its_resampler_without_the_collector(trained):
    stream = nervpy.load(trained / "run").stream()
    stream.push_audio(tone(900, rate=16000), 16000)
    alive = weakref.ref(stream)
    del stream
    assert alive() is None


def test_floats_in_the_16_bit_range_are_refused_with_the_cause(trained):
    soundfile.write("loud.wav", 32768 * tone(900), RATE, "FLOAT")
    with pytest.raises(NervpyError, match=r"loud\.wav: .*divide them by 32768"):
        nervpy.predict(trained / "run", "loud.wav")


def test_audio_below_the_models_rate_gets_one_line(trained):
    Path("c/mid").mkdir(parents=True)
    for take in range(2):
        soundfile.write(f"c/mid/a_{take}.wav", tone(900, rate=4000), 4000)
    commands = [["predict", trained / "run", "c"], *[["eval", trained / "run", "--data", "c"]] * 2]
    for result in (
        *(run(*words) for words in commands),
        run("predict", trained / "run", "-", "--rate", 4000, input=b"0" * 999),
    ):
        (line,) = result.stderr.splitlines()
        assert result.exit_code == 0 and "4000 Hz, is below the model's 8000 Hz" in line
    with pytest.warns(NervpyWarning, match="below the model's"):
        nervpy.load(trained / "run").stream().push_audio(tone(900), 4000)


def test_an_enhancer_returns_the_inputs_rate_channels_and_length(enhancer, monkeypatch):
    model = nervpy.load(enhancer)
    whole = model.predict(STEREO, 44100)
    assert whole["sample_rate"] == 44100 and whole["audio"].shape == STEREO.shape
    close(whole["audio"][:, 1], model.predict(STEREO[:, 1], 44100)["audio"])
    close(model.predict(STEREO.T, 44100)["audio"].T, whole["audio"])
    stream = model.stream()
    pieces = [stream.push_audio(piece, 44100) for piece in np.array_split(STEREO, 9)]
    close(np.concatenate([*pieces, stream.finish()]), whole["audio"], 1e-4)

    soundfile.write("in.wav", STEREO, 44100, "FLOAT")
    piped = run("predict", enhancer, "-", input=Path("in.wav").read_bytes()).stdout_bytes
    close(np.frombuffer(piped, "<i2").reshape(-1, 2) / 32768, whole["audio"], 1e-4)
    write_table("wav.scp", {"listed": "in.wav"})
    nervpy.predict(model, "wav.scp", out="out")
    nervpy.predict(model, "in.wav", out="out/short.wav")
    monkeypatch.setattr(hearing, "LONG_SECONDS", 0.1)
    nervpy.predict(model, "in.wav", out="out/long.wav")
    for name in ("listed", "short", "long"):
        samples, rate = soundfile.read(f"out/{name}.wav")
        assert rate == 44100
        close(samples, whole["audio"], 1e-4)


def test_a_recording_is_never_replaced_by_a_result(enhancer):
    Path("wav").mkdir()
    for name in ("a.wav", "b.wav", "wav/u.wav"):
        soundfile.write(name, tone(900), RATE)
    before = Path("a.wav").read_bytes()
    assert "a.wav: exists already" in run("predict", enhancer, "-o", "a.wav", "b.wav").stderr
    write_table("wav.scp", {"u": "wav/u.wav"})
    write_table("text", {"u": "words"})
    shutil.copy(enhancer, "model.npz")
    for model, source, out in ((enhancer, ".", "wav"), (enhancer, ".", "text"), ("model.npz", "b.wav", "model.npz")):
        assert "is one of the input files" in run("predict", model, source, "-o", out, "--overwrite").stderr
    assert Path("a.wav").read_bytes() == Path("wav/u.wav").read_bytes() == before


def test_a_name_that_is_not_utf8_goes_into_an_npz(trained):
    shutil.copy(trained / "tones/low/a_0.wav", name := os.fsdecode(b"caf\xe9.wav"))
    nervpy.predict(trained / "run", name, out="all.npz")
    assert np.load("all.npz")["caf\\xe9"].shape == (1, 3)


@pytest.mark.parametrize("out", [None, "all.npz", "all.ark", "one.npy"])
def test_a_long_file_is_streamed_to_the_same_result(labeller, monkeypatch, out):
    soundfile.write("a.wav", np.concatenate([tone(300, 1), tone(2400, 2)]), RATE)

    def outcome(folder):
        Path(folder).mkdir()
        (result,) = nervpy.predict(labeller, "a.wav", out=out and f"{folder}/{out}")
        if out == "all.ark":
            return np.frombuffer(Path(folder, out).read_bytes()[17:], "<f4")
        return result["labels"] if not out else np.load(f"{folder}/{out}")["a" if out == "all.npz" else ...]

    whole = outcome("whole")
    monkeypatch.setattr(hearing, "LONG_SECONDS", 0.1)
    monkeypatch.setattr(labeller, "outputs", None)
    close(np.float32(outcome("streamed")), np.float32(whole), 1e-4)


@pytest.mark.parametrize("enhances", [False, True])
def test_memory_does_not_grow_with_a_files_length(trained, enhancer, monkeypatch, enhances):
    monkeypatch.setattr(hearing, "LONG_SECONDS", 10)
    monkeypatch.setattr("nervpy.data.spool.MEMORY_BYTES", 1 << 16)
    model = nervpy.load(enhancer if enhances else trained / "run")
    model.stream()

    def peak(seconds):
        soundfile.write("a.wav", np.tile(tone(900, 1), seconds), RATE)
        tracemalloc.start()
        nervpy.predict(model, "a.wav", out=f"{seconds}.wav" if enhances else None)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(300) < 1.2 * peak(60)


def test_frame_labels_on_a_pipe_are_those_of_the_file(labeller):
    samples = np.concatenate([tone(300, 1), tone(2400, 0.5)])
    soundfile.write("a.wav", np.frombuffer(pcm(samples), "<i2"), RATE)
    results = list(follow_pipe(labeller, Unseekable(pcm(samples))))
    labels = [label for result in results for label in result["labels"]]
    assert labels == labeller.predict("a.wav")["labels"] and len(set(labels)) > 1 and results[-1]["final"]


@pytest.mark.parametrize("size", [1, 100, 239, 1000])
def test_windows_with_gaps_between_them_stream_however_they_are_cut(trained, size):
    changes = {"inputs.feats.shift_ms": 30, "layers.main": "affine(3)", "gconf.epochs": 1}
    model = nervpy.load(nervpy.train(trained / "tones.toml", set=changes, progress=False)["model"])
    samples, stream = tone(900, 0.3), model.stream()
    frames = [stream.push_audio(samples[first : first + size]) for first in range(0, len(samples), size)]
    close(np.concatenate([*frames, stream.finish()]), model.run(model.features(samples)))
