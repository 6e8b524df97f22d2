"""Steps that the CPU replays from a tape, against the same steps run layer by layer."""

import gc
import os
import threading
import weakref

import numpy as np
import pytest
from helpers import close

import nervpy
from nervpy import GConf, NervpyError, ParamRepo
from nervpy.core import layer_types, registry
from nervpy.data.sequences import Batch, Sequences
from nervpy.kernels.cpu import recorder
from nervpy.parallel import threads
from nervpy.recipe.wiring import Wiring
from nervpy.training.step import Learner

STREAMS = 21
GRAPHS = [
    ("lstm(4, recurrent_dropout=0.3) >> dropout(0.3) >> gru(4) >> affine(4), y) >> softmax_ce()", "carried"),
    ("(_, rnn(3, direction='both')) >> concat() >> layer_norm() >> affine(4), y) >> softmax_ce()", "context"),
    (
        "conv1d(4, stride=2, bias=false) >> batch_norm() >> "
        "(mean_pool(), max_pool(), gru(4, output='last')) >> add(), y) >> softmax_ce(class_weights=[1, 2])",
        "pooled",
    ),
    ("splice(1, stride=2) >> affine(4), y) >> ctc()", "ctc"),
    ("conv1d(kernel=3, depthwise=true, stride=2) >> affine(1), y) >> mse()", "frames"),
    ("(_, y >> embedding(4, 3)) >> affine_recurrent(clip=0.01) >> affine(4), y) >> softmax_ce()", "frames"),
    ("(_, tanh()) >> combiner([0.5, 2]) >> affine(4) >> softmax() >> max_pool(), y) >> spotting_ce()", "pooled"),
    ("affine(4), y) >> softmax_ce()", "pooled"),
    ("bn_lstm(4, direction='both') >> affine(4), y) >> softmax_ce()", "frames"),
]


def learner_of(text, is_replayed=True, **settings):
    graph = Wiring({}, {}, {"x": {}, "y": {}}).graph("train", f"(x >> {text}")
    gconf = GConf(**{"optimizer": "momentum", "clip_norm": 0.5, "precision": "float32"} | settings)
    learner = Learner(graph, {"x": 3, "y": 1}, ParamRepo(), gconf)
    assert not learner.slowness
    if not is_replayed:
        learner._replay = None
    return learner


def batch_of(rng, kind, steps=33, spread=8):
    lengths = rng.permutation([steps, *rng.integers(steps - spread, steps + 1, STREAMS - 1)])
    x = Sequences(rng.standard_normal((steps, STREAMS, 3), np.float32), lengths)
    y = Sequences.pad([rng.integers(1, 4, ({"pooled": 1, "ctc": rng.integers(4)}.get(kind, n), 1)) for n in lengths])
    resets, scored = rng.random(STREAMS) < 0.5, np.stack([lengths // 2, lengths], 1)
    return Batch({"x": x, "y": y}, resets if kind == "carried" else None, 0, scored if kind == "context" else None)


def weights(learner):
    return np.concatenate([param.trans.ravel() for param in learner.network.dag.get_params()])


def train(learner, batches, thread_count):
    with threads.limited_to(thread_count):
        for step, batch in enumerate(batches):
            learner.gconf.lrate = 0.02 * (1 + step)
            learner.step(batch)
    return learner


@pytest.mark.parametrize("thread_count", [1, 5])
@pytest.mark.parametrize(("text", "kind"), GRAPHS)
def test_tapes_follow_lengths_masks_and_rates(text, kind, thread_count):
    rng = np.random.default_rng(0)
    batches = [batch_of(rng, kind, steps) for steps in (34, 33, 34, 33, 70, 33, 69, 70, 33)]
    taped, direct = train(learner_of(text), batches, thread_count), train(learner_of(text, False), batches, 1)
    assert taped.recorder.replays >= 3 and len(taped.network.active) == (1 if "bn_lstm" in text else thread_count)
    close(weights(taped), weights(direct), 1e-4)
    assert taped.network.scores() == pytest.approx(direct.network.scores(), abs=1e-4)


@pytest.mark.parametrize(("text", "kind"), GRAPHS[1:4])
def test_streams_that_are_grouped_by_length_are_found_anew_at_each_replay(text, kind):
    rng, batches = np.random.default_rng(0), []
    lengths = np.array([300, 290, *[12] * (STREAMS - 2)])
    for _ in range(4):
        batch, own = batch_of(rng, kind, 300, 0), rng.permutation(lengths)
        inputs = {k: Sequences(values, np.minimum(own, sizes)) for k, (values, sizes) in batch.inputs.items()}
        batches.append(Batch(inputs))
    taped, direct = train(learner_of(text), batches, 2), train(learner_of(text, False), batches, 1)
    assert taped.recorder.replays and len({shard.portion.layouts[0].steps for shard in taped.network.active}) > 1
    close(weights(taped), weights(direct), 1e-4)


def test_a_replay_gives_the_bits_of_a_new_recording(monkeypatch):
    """So a resumed run, which has no tapes, goes on exactly."""
    (text, kind), rng = GRAPHS[2], np.random.default_rng(0)
    batches = [batch_of(rng, kind, steps) for steps in (34, 33, 34, 33)]
    replayed = train(learner_of(text, optimizer="adamw"), batches, 3)
    monkeypatch.setattr(recorder, "MAX_TAPES", 0)
    recorded = train(learner_of(text, optimizer="adamw"), batches, 3)
    assert replayed.recorder.replays and not recorded.recorder.replays
    assert np.array_equal(weights(replayed), weights(recorded))


def test_tapes_let_go_of_their_batches():
    (text, kind), rng = GRAPHS[4], np.random.default_rng(0)
    batches = [batch_of(rng, kind, steps) for steps in (300, 300, 140, 70, 140, 33)]
    values = [weakref.ref(batch.inputs["x"].values) for batch in batches[:-1]]
    learner = train(learner_of(text), batches, 2)
    del batches
    gc.collect()
    assert learner.recorder.replays and all(each() is None for each in values)


def test_a_step_of_muon_can_be_replayed():
    text, rng = "affine(24) >> tanh() >> affine(17) >> affine(4), y) >> softmax_ce()", np.random.default_rng(0)
    batches = [batch_of(rng, "frames") for _ in range(4)]
    taped, direct = (train(learner_of(text, k, optimizer="muon", seed=1), batches, 1) for k in (True, False))
    assert taped.recorder.replays
    close(weights(taped), weights(direct), 1e-2)  # the directions of almost no gradient magnify rounding


def test_every_built_in_layer_that_trains_can_be_taped():
    for name, kind in layer_types().items():
        if kind.__module__.startswith("nervpy.") and kind.examples:
            widths, options = kind.examples[0]
            assert kind(name, GConf(), ParamRepo(), widths, **options).traits.is_taped, name


def test_a_layer_with_numpy_in_it_is_run_and_not_replayed(monkeypatch):
    class Halving(nervpy.layers.ConcatLayer):
        replayable = True

        def propagate(self, input, output):
            output[0][...] = input[0] / 2

        def back_propagate(self, bp_err, next_bp_err, input, output):
            next_bp_err[0][...] = bp_err[0] / 2

    monkeypatch.setitem(registry._types, "halving", Halving)
    graph = Wiring({}, {}, {"x": {}, "y": {}}).graph("train", "(x >> affine(4) >> halving(), y) >> softmax_ce()")
    own = Learner(graph, {"x": 3, "y": 1}, ParamRepo(), GConf(clip_norm=0.5, precision="float32"))
    batches = [batch_of(np.random.default_rng(k), "frames") for k in range(3)]
    assert "halving0 uses NumPy" in own.slowness
    taped = train(learner_of("affine(4) >> combiner([0.5]), y) >> softmax_ce()"), batches, 2)
    close(weights(train(own, batches, 2)), weights(taped))


def test_a_blank_in_a_transcript_is_an_error_in_a_replayed_step():
    rng = np.random.default_rng(0)
    learner, batch = train(learner_of(GRAPHS[3][0]), [batch_of(rng, "ctc")] * 3, 1), batch_of(rng, "ctc")
    batch.inputs["y"].values[...] = 0
    with pytest.raises(NervpyError, match="0 is the blank"):
        learner.step(batch)


def test_two_threads_can_train_at_once():
    (text, kind), rng = GRAPHS[0], np.random.default_rng(0)
    batches = [batch_of(rng, kind) for _ in range(30)]
    alone, pair = train(learner_of(text), batches, 2), [learner_of(text), learner_of(text)]
    others = [threading.Thread(target=train, args=(learner, batches, 2)) for learner in pair]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, others))
    assert all(np.array_equal(weights(learner), weights(alone)) for learner in pair)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_replays_without_its_parents_team():
    (text, kind), rng = GRAPHS[0], np.random.default_rng(0)
    batches = [batch_of(rng, kind) for _ in range(3)]
    learner, wanted = train(learner_of(text), batches, 2), train(train(learner_of(text), batches, 2), batches, 2)
    if not (child := os.fork()):
        os._exit(not np.array_equal(weights(train(learner, batches, 2)), weights(wanted)))
    assert os.waitpid(child, 0)[1] == 0
