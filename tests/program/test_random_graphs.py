"""The training graph, the interpreter, the stream and the exports agree on random graphs, in float and in int8."""

import math
import re

import numpy as np
import pytest
from exported import in_onnx, in_tflite, micro_call
from helpers import ROOT, close
from in_c import on, targets_for
from random_models import in_int8, random_model

import nervpy
from nervpy.formats.c import checking, running
from nervpy.formats.c.models import printed
from nervpy.kernels.streaming import pipeline
from nervpy.program import interpreter

nervpy.load_plugin(ROOT / "examples/gated_conv.py")
nervpy.load_plugin(ROOT / "examples/light_gru.py")

WIDTH = 6
# Each keeps the width and the frame rate.
FRAME_WISE = ["affine(6)", "affine(6) >> batch_norm() >> relu()", "layer_norm()", "tanh()", "sigmoid()", "dropout()"]
FRAME_WISE += ["activation('leaky')", "activation('elu')", "activation('hardtan')", "softmax()", "window()"]
FRAME_WISE += ["affine(12) >> part(1, 2)"]
WITH_MEMORY = ["lstm(6)", "lstm(8, projection=6, layer_norm=true, peephole=true)", "lstm(6, cifg=true, cell_clip=2.0)"]
WITH_MEMORY += ["gru(6)", "gru(6, reset='before')", "rnn(6)", "light_gru(6)", "gated_conv(6)", "conv1d(6, 2)"]
WITH_MEMORY += ["conv1d(6, 4, causal=false, dilation=2)", "conv1d(kernel=3, depthwise=true, causal=false)"]
WITH_MEMORY += ["splice(2, 1) >> affine(6)", "splice(1, 0) >> affine(6)"]
SUBSAMPLING = ["subsample(2)", "splice(0, 2, stride=3) >> affine(6)", "conv1d(6, 3, stride=2, causal=false)"]
JOINS = ["add()", "multiply()", "concat() >> affine(6)", "combiner([0.5, -1.0])"]
ENDS = ["affine(4)", "affine(4) >> softmax()", "max_pool() >> affine(4)", "mean_pool() >> affine(4) >> sigmoid()"]
ENDS += ["gru(4, output='last')", "(max_pool(), subsample(2) >> mean_pool()) >> concat()"]
WHOLE = ["lstm(3, direction='both')", "gru(6, direction='backward')"]


def random_graph(seed):
    rng = np.random.default_rng(seed)

    def block():
        return rng.choice(WITH_MEMORY if rng.random() < 0.6 else FRAME_WISE)

    def part():
        kind = rng.random()
        if kind < 0.3:
            return f"({rng.choice(['_', block()])}, {block()}) >> {rng.choice(JOINS)}"
        return block() if kind < 0.78 else rng.choice(SUBSAMPLING if kind < 0.96 else WHOLE)

    return " >> ".join([*(part() for _ in range(rng.integers(1, 5))), rng.choice(ENDS)])


def relative(found, wanted):
    assert found.shape == wanted.shape
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def hold_together(model, chain, tolerance):
    rng, pools = np.random.default_rng(1), math.isinf(model.decoder.stride)
    can_stream = "direction" not in chain
    nervpy.export(model, "a.onnx", overwrite=True)
    result = can_stream and nervpy.export(model, "a.tflite", overwrite=True)
    for frames in (1, 5, 38):
        x = rng.standard_normal((frames, WIDTH), np.float32)
        wanted = model.run(x)
        close(interpreter.run(model.program(), x)[0], wanted, tolerance)
        close(in_onnx("a.onnx", x), wanted, tolerance)
        if can_stream:
            stream = model.stream()
            pieces = np.split(x, np.sort(rng.integers(frames + 1, size=4)))
            close(np.concatenate([*map(stream.push, pieces), stream.finish()])[-pools:], wanted, tolerance)
    if can_stream:
        runtimes = [{}, {"runtime": micro_call}] if result["runs_in_micro"] else [{}]
        for options in runtimes:  # these round in their own ways
            found = in_tflite("a.tflite", x, output=-1, **options)[-pools:]
            assert relative(found, wanted) < (0.06 if model.params.is_int8 else 1e-4)
    return wanted


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(k, marks=pytest.mark.slow) for k in range(3, 120))])
def test_all_back_ends_agree(seed):
    floats = random_model(chain := random_graph(seed), widths=(WIDTH,), seed=seed)
    print(chain)
    wanted = hold_together(floats, chain, 2e-5)
    found = hold_together(in_int8(floats, target="c" if seed % 2 else "litert"), chain, 1e-6)
    assert relative(found, wanted) < 0.1


UNPOOLED = [seed for seed in range(120) if not re.search("direction|pool|last", random_graph(seed))]


@pytest.mark.parametrize("seed", [*UNPOOLED[:2], *(pytest.param(k, marks=pytest.mark.slow) for k in UNPOOLED[2:])])
def test_blocks_of_frames_change_no_bit(seed, monkeypatch):
    monkeypatch.setattr(pipeline, "CACHED_WEIGHTS", -1)
    x = np.random.default_rng(1).standard_normal((230, WIDTH), np.float32)
    floats = random_model(random_graph(seed), widths=(WIDTH,), seed=seed)
    for model in (floats, in_int8(floats, target="c" if seed % 2 else "litert")):
        single, bulk = (pipeline.Plan(model.program(), in_bulk) for in_bulk in (False, True))
        stream, pieces = bulk.start(), np.split(x, [3, 27, 130])
        found = np.concatenate([stream.push([piece], piece is pieces[-1]) for piece in pieces])
        assert bulk.frames_at_once > 1 and np.array_equal(found, single.start().push([x], True))


@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 64))])
def test_c_agrees_on_the_host_and_on_boards(seed, monkeypatch):
    chain = random_graph(seed).replace(", direction='both'", "").replace(", direction='backward'", "")
    floats, rng = (
        random_model(chain.replace("lstm(3)", "lstm(6)"), widths=(WIDTH,), seed=seed),
        np.random.default_rng(1),
    )
    utterances = [rng.standard_normal((frames, WIDTH), np.float32) for frames in (1, 2, 5, 38)]
    extremes = [1e4 * utterances[-1], 0 * utterances[-1]]
    for model, given in (
        (floats, utterances),
        (in_int8(floats, "c" if seed // 4 % 2 else "litert"), utterances + extremes),
    ):
        code, pools = printed(model), math.isinf(model.decoder.stride)
        gives_integers = model.params.is_int8 and not model.decoder.gives_probabilities
        for target in targets_for(seed):
            run = running.run(code, given, **on(target, monkeypatch))
            assert run.state_bytes == code.memory.state_bytes
            for x, found in zip(given, run.frames, strict=True):
                close(found[-pools:], checking.streamed(model, x, None)[-pools:], 0 if gives_integers else 2e-5)
