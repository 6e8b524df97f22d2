import io
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from helpers import ENHANCE_ON_CLIPS, RATE, close, tone
from hypothesis import given
from hypothesis import strategies as st
from random_models import random_model

import nervpy
from nervpy import NervpyError
from nervpy.cli import main

rng = np.random.default_rng(0)
AUDIO = np.concatenate([tone(hertz, 0.37) for hertz in (300, 2400, 900)])
BODIES = [
    "lstm(9, layer_norm=true, projection=5) >> gru(7, reset='before') >> batch_norm()",
    "splice(3, 2, stride=3) >> bn_lstm(6) >> subsample(2)",
    "affine(6) >> (_, conv1d(6, 4, causal=false, dilation=2), rnn(6)) >> add() >> (_, relu()) >> concat()",
    "conv1d(kernel=3, depthwise=true, stride=4) >> combiner(outputs=2) >> multiply()",
]


def train(trained, **changes):
    return nervpy.load(nervpy.train(trained / "tones.toml", set={"gconf.epochs": 1} | changes, progress=False)["model"])


def pieces(values, size):
    return [values[first : first + size] for first in range(0, len(values), size)]


def streamed(stream, parts, push="push"):
    return np.concatenate([*map(getattr(stream, push), parts), stream.finish()])


@pytest.mark.parametrize("body", BODIES)
def test_any_cutting_equals_one_call(trained, body):
    model = train(trained, **{"layers.main": f"{body} >> affine(3)"})
    x = rng.standard_normal((301, 12))
    for size in (1, 7, 64, 301):
        close(streamed(model.stream(), pieces(x, size)), model.run(x))
    close(streamed(model.stream(), [x[:1]]), model.run(x[:1]))


@given(st.integers(0, 4), st.integers(0, 4), st.integers(1, 6), st.lists(st.integers(0, 9), max_size=8))
def test_a_window_gives_each_frame_once_and_as_soon_as_it_can(back, ahead, stride, sizes):
    stream = random_model(f"splice({back}, {ahead}, stride={stride})", widths=(1,)).stream()
    x, outputs = np.arange(sum(sizes))[:, None], []
    for size, end in zip(sizes, np.cumsum(sizes)):
        outputs += stream.push(x[end - size : end]).tolist()
        assert len(outputs) == len(range(0, end - ahead, stride))
    wanted = (x[::stride] + np.arange(-back, ahead + 1)).clip(0, len(x) - 1)
    assert outputs + stream.finish().tolist() == wanted.tolist()


@pytest.mark.parametrize(
    "feats", [{}, {"features": "mfcc", "ceps": 8, "deltas": 2, "splice": 2, "normalize": "running"}]
)
def test_audio_streams_to_the_same_label(trained, feats):
    model = train(trained, **{f"inputs.feats.{key}": value for key, value in feats.items()})
    for size in (33, 1000):
        running = streamed(stream := model.stream(), pieces(AUDIO, size), "push_audio")
        close(running[-1], model.run(model.features(AUDIO))[0], 1e-4)
        assert stream.result() == pytest.approx(model.predict(AUDIO), abs=2e-4)


def test_streams_are_independent_interleaved_or_on_threads(trained):
    model = train(trained, **{"layers.main": f"{BODIES[2]} >> affine(3)"})
    xs, streams = rng.standard_normal((2, 100, 12)), [model.stream(), model.stream()]
    outputs = [[stream.push(x[t : t + 1]) for stream, x in zip(streams, xs)] for t in range(100)]
    with ThreadPoolExecutor(2) as pool:
        threaded = list(pool.map(lambda x: streamed(model.stream(), pieces(x, 1)), xs))
    for stream, x, parts, alone in zip(streams, xs, zip(*outputs), threaded):
        close(np.concatenate([*parts, stream.finish()]), alone, 0)
        with pytest.raises(NervpyError, match="reset"):
            stream.push(x)
        stream.reset()
        close(streamed(stream, [x]), model.run(x))


@pytest.mark.parametrize(("window_ms", "shift_ms"), [(32, 16), (25, 7)])
def test_an_enhancer_streams_audio_within_its_latency(trained, window_ms, shift_ms):
    changes = {
        "root": trained / "tones",
        "data.name": "{speaker}_{take:d}",
        "data.test": False,
        "data.valid": "take == 1",
    }
    for name in ("feats", "noisy", "clean"):
        changes |= {f"inputs.{name}.window_ms": window_ms, f"inputs.{name}.shift_ms": shift_ms}
    path = nervpy.train(ENHANCE_ON_CLIPS, set=changes | {"hidden": 8, "gconf.epochs": 1})["model"]
    model = nervpy.load(path)
    for size in (50, 777):
        close(streamed(model.stream(), pieces(AUDIO, size), "push_audio"), model.predict(AUDIO)["audio"])
    assert 1000 - len(model.stream().push_audio(AUDIO[:1000])) <= nervpy.show(model)["latency_ms"] * RATE / 1000
    piped = CliRunner().invoke(main, ["predict", path, "-"], input=(AUDIO * 32768).astype("<i2").tobytes()).stdout_bytes
    close(np.frombuffer(piped, "<i2") / 32768, model.predict(AUDIO)["audio"], 1e-3)


def test_what_cannot_stream_is_named(trained):
    with pytest.raises(NervpyError, match="layer gru0 looks ahead"):
        train(trained, **{"layers.main": "gru(4, direction='both') >> affine(3)"}).stream()
    with pytest.raises(NervpyError, match='feats has normalize = "utterance"'):
        train(trained, **{"inputs.feats.normalize": "utterance"}).stream().push_audio(AUDIO)


def test_memory_stays_constant(trained):
    stream = train(trained, **{"layers.main": f"{BODIES[2]} >> affine(3)", "inputs.feats.deltas": 1}).stream()
    tracemalloc.start()
    held = [
        [len(stream.push_audio(AUDIO)) for _ in range(count)] and tracemalloc.get_traced_memory()[0]
        for count in (20, 200)
    ]
    tracemalloc.stop()
    assert held[1] - held[0] < 100_000  # keeping the features of those 200 pushes would take 2 MB


@pytest.mark.parametrize(
    ("subtype", "rate", "options"),
    [
        (None, RATE, []),
        (None, 16000, ["--rate", "16000", "--resample"]),
        ("PCM_U8", RATE, []),
        ("FLOAT", 16000, []),
        ("PCM_24", 44100, []),
    ],
)
def test_predict_follows_a_pipe(trained, subtype, rate, options):
    soundfile.write(
        pipe := io.BytesIO(), tone(900, 0.8, rate), rate, subtype or "PCM_16", format="WAV" if subtype else "RAW"
    )
    result = CliRunner().invoke(main, ["predict", str(trained / "run"), "-", "--json", *options], input=pipe.getvalue())
    first, *_, last = map(json.loads, result.stdout.splitlines())
    assert first["seconds"] < 0.6 and (last["label"], last["seconds"], last["final"]) == ("mid", 0.8, True)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", [], "no audio"),
        (b"0" * 99, [], "one window"),
        (b"fLaC" * 999, [], "damaged"),
        (b"RIFF" * 9, [], "damaged"),
        (b"0" * 999, ["--rate", "99"], "99 Hz"),
    ],
)
def test_a_bad_pipe_says_why(trained, content, options, message):
    result = CliRunner().invoke(main, ["predict", str(trained / "run"), "-", *options], input=content)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.slow
def test_a_transcript_streams_to_the_same_text(trained, beam):
    changes = {"data.join": {"words": [1, 3], "train": 60, "valid": 9, "test": 9}, "inputs.label.source": "transcript"}
    changes |= {"layers.main": "splice(1, stride=2) >> lstm(16) >> affine(label.classes)", "model.beam": beam}
    model = train(trained, **changes, **{"model.train": "(feats >> main, label) >> ctc()", "gconf.epochs": 30})
    streamed(stream := model.stream(), pieces(AUDIO, 333), "push_audio")
    assert stream.result() == model.predict(AUDIO) and len(stream.result()["text"].split()) > 1


def test_a_piped_wav_ends_where_its_header_says(trained):
    soundfile.write(pipe := io.BytesIO(), tone(900, 0.5), RATE, format="WAV")
    result = CliRunner().invoke(
        main, ["predict", str(trained / "run"), "-", "--json"], input=pipe.getvalue() + b"LIST" * 999
    )
    assert json.loads(result.stdout.splitlines()[-1])["seconds"] == 0.5


def test_nan_frames_never_give_a_label(trained):
    nervpy.quantize(trained / "run", "int8.safetensors")
    for model in map(nervpy.load, (trained / "run", "int8.safetensors")):
        assert not len(model.stream().push([]))
        for run in (model.run, model.stream().push):
            with pytest.raises(NervpyError, match="NaN"):
                run(np.full((2, 12), np.nan, np.float32))


def test_poolings_at_different_rates_join_on_their_latest_results(trained):
    body = "(splice(0, 3, stride=3) >> mean_pool(), max_pool()) >> concat()"
    model, x = train(trained, **{"layers.main": f"{body} >> affine(3)"}), rng.standard_normal((200, 12))
    close(streamed(model.stream(), pieces(x, 7))[-1:], model.run(x))
    with pytest.raises(NervpyError, match="layer gru0 has memory and follows pooling"):
        train(trained, **{"layers.main": "mean_pool() >> gru(3)"}).stream()


def test_a_push_calls_no_built_in_layer_in_python(trained, monkeypatch):
    body = f"{BODIES[1]} >> {BODIES[2]} >> conv1d(5) >> tanh() >> mean_pool()"
    path = nervpy.train(trained / "tones.toml", set={"gconf.epochs": 1, "layers.main": f"{body} >> affine(3)"})["model"]
    nervpy.quantize(path, "int8.safetensors")
    x, models = rng.standard_normal((90, 12)), [nervpy.load(path), nervpy.load("int8.safetensors")]
    wanted = [model.run(x) for model in models]
    for kind in nervpy.core.layer_types().values():
        monkeypatch.setattr(kind, "set_layout", None)
    for model, y in zip(models, wanted):
        close(streamed(model.stream(), pieces(x, 4))[-1:], y)


def test_a_layer_with_no_description_streams_through_propagate_and_may_fail(trained, monkeypatch):
    model, x = train(trained, **{"layers.main": f"{BODIES[1]} >> {BODIES[2]} >> affine(3)"}), rng.random((50, 12))
    monkeypatch.setattr(nervpy.Layer, "_speaks_for", lambda *_: False)
    close(streamed(model.stream(), pieces(x, 9)), model.run(x))
    monkeypatch.setattr(nervpy.layers.AffineLayer, "propagate", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.stream().push(x)


def test_audio_inputs_may_look_ahead_differently(trained):
    Path("two.toml").write_text(f"""
        include = ['{trained / "tones.toml"}']
        inputs.wide = {{ source = "audio", bins = 5, splice = 3 }}
        layers.main = "(feats, wide) >> concat() >> gru(4) >> affine(3)"
        model = {{ train = "(main, label) >> softmax_ce()", decode = "main" }}
    """)
    model = nervpy.load(nervpy.train("two.toml", set={"gconf.epochs": 1})["model"])
    close(*(streamed(model.stream(), pieces(AUDIO, size), "push_audio") for size in (100, len(AUDIO))), 1e-4)


def test_a_long_input_runs_in_pieces_with_the_same_result(trained, monkeypatch):
    model, x = train(trained, **{"layers.main": "lstm(5) >> gru(4) >> affine(3)"}), rng.standard_normal((301, 12))
    whole = model.run(x)
    monkeypatch.setattr("nervpy.runtime.network.ROWS_AT_ONCE", 50)
    close(model.run(x), whole)
    assert model.network("decode").shards[0].portion.layouts[0].steps == 1


def test_audio_at_another_rate_is_resampled_or_refused(trained):
    with pytest.raises(NervpyError, match="16000"):
        nervpy.load(trained / "run", set={"data.resample": False}).stream().push_audio(AUDIO, 16000)
    model, samples = nervpy.load(trained / "run"), tone(2400, 0.3, 16000)
    stream = model.stream()
    for piece in pieces(samples, 333):
        stream.push_audio(piece, 16000)
    stream.finish()
    assert stream.result() == pytest.approx(model.predict(samples, sample_rate=16000), abs=1e-3)
