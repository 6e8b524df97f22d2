"""Nerv's own training steps and files."""

import numpy as np
import pytest
from helpers import FIXTURES, chain, close, forward

from nervpy import DAGLayer, GConf, LayerRepo, ParamRepo

NERV = FIXTURES / "nerv"


def gconf_of(oracle):
    return GConf(**{name: oracle[name].item() for name in ("lrate", "momentum", "wcost", "batch_size")})


def train_step(net, inputs, error):
    outputs, input_errors = forward(net, *inputs), [np.empty_like(x) for x in inputs]
    net.back_propagate([error], input_errors, inputs, outputs)
    net.update([error], inputs, outputs)
    return outputs[0], input_errors


def test_mlp_training():
    oracle, params = np.load(NERV / "mlp_train.npz"), ParamRepo.load(NERV / "mlp.nerv")
    gconf = gconf_of(oracle)
    shift, scale = {"type": "bias", "params": {"bias": "bias1"}}, {"type": "window", "params": {"window": "window1"}}
    transform = chain(("shift", shift), ("scale", scale), dim_in=6, gconf=gconf, repo=params)
    body = [
        ("affine0", {"type": "affine", "size": 5}),
        ("sigmoid0", {"type": "sigmoid"}),
        ("affine1", {"type": "affine", "size": 4}),
    ]
    decode = chain(*body, ("softmax", {"type": "softmax"}), dim_in=6, gconf=gconf, repo=params)
    layers = LayerRepo(
        {"main": chain(*body, dim_in=6, gconf=gconf, repo=params), "ce": {"type": "softmax_ce"}}, params, gconf
    )
    wires = {"<input>[1]": "main[1]", "main[1]": "ce[1]", "<input>[2]": "ce[2]", "ce[1]": "<output>[1]"}
    net = DAGLayer("train", gconf, params, [6, 1], sub_layers=layers, connections=wires)
    for step in range(3):
        (x,) = forward(transform, oracle["x"][step])
        close(x, oracle["transformed"][step])
        close(forward(decode, x)[0], oracle["posterior"][step])
        output, errors = train_step(net, [x, oracle["label"][step]], np.ones((8, 1), np.float32))
        close(output, oracle["output"][step])
        close(errors[0], oracle["input_err"][step])
    for name in ("total_ce", "total_correct", "total_frames"):
        close(getattr(layers.get_layer("ce"), name), oracle[name])
    for param in ParamRepo.load(NERV / "mlp_trained.nerv"):
        close(params[param.id].trans, param.trans)
        close(params[param.id].trans, oracle[f"after.{param.id}"])


def test_recurrent_training_with_fan_out_and_weighted_frames():
    oracle, params = np.load(NERV / "rec_train.npz"), ParamRepo.load(NERV / "rec.nerv")
    layers = {
        "rec": {"type": "affine_recurrent", "clip": oracle["clip"].item()},
        "fork": {"type": "combiner", "outputs": 2},
        "sigmoid": {"type": "sigmoid"},
        "mix": {"type": "combiner", "lambdas": [0.7, -0.4]},
        "mse": {"type": "mse"},
    }
    wires = {"<input>[1]": "rec[1]", "<input>[2]": "rec[2]", "<input>[3]": "mse[2]", "rec[1]": "fork[1]"}
    wires |= {
        "fork[1]": "sigmoid[1]",
        "sigmoid[1]": "mix[1]",
        "fork[2]": "mix[2]",
        "mix[1]": "mse[1]",
        "mse[1]": "<output>[1]",
    }
    net = DAGLayer("net", gconf_of(oracle), params, [5, 5, 5], sub_layers=layers, connections=wires)
    for step in range(3):
        output, errors = train_step(
            net, [oracle[k][step] for k in ("input1", "input2", "target")], oracle["bp_err"][step]
        )
        close(output, oracle["output"][step])
        close(errors[:2], [oracle["input_err1"][step], oracle["input_err2"][step]])
    close(net.nodes[-1].layer.total_mse, oracle["total_mse"])
    for param in params:
        close(param.trans, oracle[f"after.{param.id}"])


@pytest.mark.parametrize("name", ["mlp", "info"])
def test_chunk_files_read_exactly(name):
    params, wanted = ParamRepo.load(NERV / f"{name}.nerv"), np.load(NERV / f"{name}.npz")
    assert params.params.keys() == wanted.keys()
    assert all(param.trans.tobytes() == wanted[param.id].tobytes() for param in params)


@pytest.mark.parametrize("name", ["mlp", "mlp_trained", "info"])
def test_chunk_files_come_back_byte_for_byte_through_safetensors(name, tmp_path):
    ParamRepo.load(NERV / f"{name}.nerv").save("between.safetensors")
    ParamRepo.load("between.safetensors").save("again.nerv")
    assert (tmp_path / "again.nerv").read_bytes() == (NERV / f"{name}.nerv").read_bytes()


def test_info_is_read_as_data():
    info = {"epoch": 3, "rate": 0.25, "dims": [3, 1], "frozen": True, "a key": "two\nlines", "note": 'say "hi", {ok}'}
    assert ParamRepo.load(NERV / "info.nerv")["tagged"].info == info
