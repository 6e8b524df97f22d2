"""Darknet's training-mode forward pass and its update rule."""

import numpy as np
from helpers import FIXTURES, both_passes, chain, close, forward, make_layer

from nervpy import GConf, Layout, ParamRepo
from nervpy.data.sequences import Batch, Sequences
from nervpy.formats.darknet_files import Section, Weights
from nervpy.recipe.wiring import Wiring
from nervpy.training.step import Learner

DARKNET = FIXTURES / "darknet"


def block(file, inputs, outputs, normalized=False):
    found = file.block(Section("connected", "", {"batch_normalize": str(int(normalized))}), inputs, outputs)
    return {name: values for name, values in found._asdict().items() if values is not None}


def test_batch_normalised_lstm():
    oracle, file = np.load(DARKNET / "train_bn.npz"), Weights(DARKNET / "train_bn.weights")
    head = [
        ("fc", {"type": "affine", "size": 3, "bias": False}),
        ("bn", {"type": "batch_norm"}),
        ("out", {"type": "softmax"}),
    ]
    net = chain(("k", {"type": "bn_lstm", "size": 6}), *head, dim_in=4)
    params = net.get_params()
    for ours, bias, inputs in (("r", "b_r", 6), ("w", "b", 4)):
        gates = {gate: block(file, inputs, 6, normalized=True) for gate in "figo"}
        for theirs, id in {
            "weights": ours,
            "bias": bias,
            **{k: f"{ours}_{k}" for k in ("scale", "mean", "variance")},
        }.items():
            params[f"k_{id}"].trans[...] = np.concatenate([gates[gate][theirs] for gate in "ifgo"], -1)
    for id, values in zip(("bn_bp", "fc_ltp", "bn_scale", "bn_mean", "bn_variance"), block(file, 6, 3, True).values()):
        params[id].trans[...] = values
    y, *_ = both_passes(net, [oracle["x"].reshape(50, 4)], np.zeros((50, 3)), [Layout.of([10] * 5)])
    close(y, oracle["y"].reshape(50, 3))
    for kind in ("mean", "variance"):
        close(params[f"bn_{kind}"].trans[0], oracle[f"after.p1.fc.rolling_{kind}"])
        for ours, theirs in ("rw", "wu"):
            wanted = np.concatenate([oracle[f"after.p0.{theirs}{gate}.rolling_{kind}"] for gate in "ifgo"])
            close(params[f"k_{ours}_{kind}"].trans[0], wanted)


def test_a_single_stream_uses_the_rolling_values_and_equals_the_folded_layer():
    layer, rng = make_layer("bn_lstm", [4], size=6), np.random.default_rng(0)
    for param in layer.get_params():
        param.trans += rng.uniform(-0.3, 0.3, param.trans.shape)
    x, before = rng.standard_normal((7, 4)), layer.get_params()["k_w_mean"].trans.copy()
    unfolded, *_ = both_passes(layer, [x], np.ones((7, 6)), [Layout.of([7])])
    layer.set_training(False)
    close(forward(layer, x, layouts=[Layout.of([7])])[0], unfolded)
    assert np.array_equal(layer.get_params()["k_w_mean"].trans, before)
    assert not layer.directions[0].loop.cell.sums_over_streams


def test_update_rule():
    oracle, params, ids = np.load(DARKNET / "train_sgd.npz"), ParamRepo(), ("affine0", "affine1")
    graph = Wiring({}, {}, {"x": {}, "t": {}}).graph(
        "train", "(x >> affine(6) >> tanh() >> affine(3), t) >> softmax_ce()"
    )
    gconf = GConf(optimizer="darknet", lrate=0.1, momentum=0.9, wcost=0.05, precision="float32")
    learner = Learner(graph, {"x": 4, "t": 3}, params, gconf)
    before, after = Weights(DARKNET / "train_sgd.weights"), Weights(DARKNET / "train_sgd_after.weights")
    for id in ids:
        params[f"{id}_bp"].trans[...], params[f"{id}_ltp"].trans[...] = block(
            before, *params[f"{id}_ltp"].trans.shape
        ).values()
    for x, truth in zip(oracle["x"], oracle["truth"]):
        learner.step(Batch({"x": Sequences(x, np.full(5, 4)), "t": Sequences(truth, np.full(5, 4))}))
    for id in ids:
        wanted = block(after, *params[f"{id}_ltp"].trans.shape)
        close(params[f"{id}_ltp"].trans, wanted["weights"])
        close(params[f"{id}_bp"].trans, wanted["bias"])
