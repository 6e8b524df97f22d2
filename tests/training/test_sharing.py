import numpy as np
import pytest
from helpers import close

from nervpy import GConf, ParamRepo
from nervpy.data.sequences import Batch, Sequences
from nervpy.parallel import threads
from nervpy.recipe.wiring import Wiring
from nervpy.runtime import sharing
from nervpy.runtime.network import Network
from nervpy.training.step import Learner

LENGTHS = [12, 300, 0, 9, 31, 1, 280, 25, 17, 30, 8, 22, 14, 90, 5, 11, 19, 3]


def graph_of(text):
    return Wiring({}, {}, {"x": {}, "y": {}}).graph("train", text)


def batch_of(labels_for):
    rng = np.random.default_rng(0)
    x = Sequences.pad([rng.standard_normal((n, 3), np.float32) for n in LENGTHS])
    return Batch({"x": x, "y": Sequences.pad([rng.integers(1, 4, (labels_for(n), 1)) for n in LENGTHS])})


@pytest.mark.parametrize("thread_count", [1, 2, 7])
@pytest.mark.parametrize(
    ("text", "labels_for"),
    [
        ("(x >> gru(4, direction='both') >> dropout(0.3) >> affine(4), y) >> softmax_ce()", lambda n: n),
        ("(x >> splice(1, stride=2) >> affine(4), y) >> softmax_ce()", lambda n: -(-n // 2)),
        ("(x >> lstm(4) >> mean_pool() >> affine(4), y) >> softmax_ce()", lambda n: min(n, 1)),
        ("(x >> affine(4), y) >> ctc()", lambda n: n // 10),
    ],
)
def test_grouping_by_length_saves_padding_and_changes_only_rounding(text, labels_for, thread_count, monkeypatch):
    def step():
        learner = Learner(graph_of(text), {"x": 3, "y": 1}, ParamRepo(), GConf(precision="float32"))
        with threads.limited_to(thread_count):
            learner.step(batch_of(labels_for))
        network = learner.network
        rows = sum(shard.portion.layouts[0].rows for shard in network.active)
        return rows, learner.gradients[network.shards[0]].flat, network.scores()["loss"]

    rows, gradient, loss = step()
    monkeypatch.setattr(sharing, "WORTHWHILE", 1)
    padded_rows, wanted, wanted_loss = step()
    assert padded_rows == 300 * len(LENGTHS) and rows < 1.6 * sum(LENGTHS)
    close(gradient, wanted)
    close(loss, wanted_loss)


def test_results_come_back_in_the_order_of_the_streams():
    network = Network(graph_of("x >> relu()"), {"x": 3}, ParamRepo(), GConf(), training=False)
    x = batch_of(int).inputs["x"]
    results = network.run(Batch({"x": x}))
    assert len({shard.portion.layouts[0].steps for shard in network.active}) > 1
    assert all(
        np.array_equal(y, x.values[:n, k].clip(0)) for k, (n, y) in enumerate(zip(LENGTHS, results, strict=True))
    )
