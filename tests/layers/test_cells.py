"""The cells against their equations, written out here with no tracing."""

import itertools

import numpy as np
import pytest
from helpers import both_passes, close, forward, make_layer

import nervpy
from nervpy import Layout, NervpyError, cumat, layers
from nervpy.cumat import Device
from nervpy.parallel import threads
from nervpy.testing import check_layer
from nervpy.training import workloads

rng = np.random.default_rng(0)
STEPS, STREAMS, INPUTS, SIZE = 9, 7, 5, 19
X = rng.standard_normal((STEPS * STREAMS, INPUTS), np.float32)
FULL = Layout.of([STEPS] * STREAMS)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def scrambled(kind, **options):
    layer = make_layer(kind, [INPUTS], size=SIZE, **options)
    for param in layer.get_params():
        param.trans += rng.uniform(-0.3, 0.3, param.trans.shape)
    return layer, {param.id[2:]: param.trans.astype(np.float64) for param in layer.get_params()}


def plain_lstm(p, cell_clip, projection_clip):
    names = "ifgo" if p["b"].size == 4 * SIZE else "fgo"
    h, c, outputs = np.zeros((STREAMS, len(p["r"]))), np.zeros((STREAMS, SIZE)), []

    def gate(name, x):
        columns = slice(names.index(name) * SIZE, (names.index(name) + 1) * SIZE)
        a = x @ p["w"][:, columns] + h @ p["r"][:, columns] + p.get(f"p_{name}", 0) * c
        if "ln" in p:
            a = (a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + 1e-5) * p["ln"][:, columns]
        return a + p["b"][:, columns]

    for x in FULL.by_step(X):
        f = sigmoid(gate("f", x))
        i = sigmoid(gate("i", x)) if "i" in names else 1 - f
        c = np.clip(f * c + i * np.tanh(gate("g", x)), -cell_clip, cell_clip)
        m = sigmoid(gate("o", x)) * np.tanh(c)
        h = np.clip(m @ p["w_p"] + p.get("b_p", 0), -projection_clip, projection_clip) if "w_p" in p else m
        outputs.append(h)
    return np.concatenate(outputs)


@pytest.mark.parametrize(("widths", "options"), [e for e in layers.LSTMLayer.examples if "cifg" in e[1]])
def test_all_sixteen_lstms(widths, options):
    layer, p = scrambled("lstm", **{name: value for name, value in options.items() if name != "size"})
    close(forward(layer, X, layouts=[FULL])[0], plain_lstm(p, np.inf, np.inf), 1e-4)


def test_clips():
    layer, p = scrambled("lstm", projection=9, projection_bias=True, cell_clip=0.4, projection_clip=0.3)
    (y,) = forward(layer, X, layouts=[FULL])
    close(y, plain_lstm(p, 0.4, 0.3))
    assert y.max() == np.float32(0.3)


def test_gru_with_the_reset_gate_before_the_product():
    (layer, p), h = scrambled("gru", reset="before"), np.zeros((STREAMS, SIZE))
    for x, y in zip(FULL.by_step(X), FULL.by_step(forward(layer, X, layouts=[FULL])[0])):
        a = x @ p["w"] + p["b"]
        r, z = np.split(sigmoid(a[:, : 2 * SIZE] + h @ p["r"]), 2, 1)
        h = z * h + (1 - z) * np.tanh(a[:, 2 * SIZE :] + (r * h) @ p["r_n"])
        close(y, h)


def test_last_output_is_each_directions_final_state():
    lengths, (layer, _) = [9, 1, 4, 9, 2, 3, 5], scrambled("gru", direction="both")
    last = make_layer("gru", [INPUTS], repo=layer.param_repo, size=SIZE, direction="both", output="last")
    y = FULL.by_step(forward(layer, X, layouts=[Layout.of(lengths)])[0])
    wanted = np.hstack([y[np.array(lengths) - 1, range(STREAMS), :SIZE], y[0, :, SIZE:]])
    close(forward(last, X, layouts=[Layout.of(lengths)])[0], wanted)


def test_a_reset_restarts_only_its_stream():
    layer, _ = scrambled("lstm")
    (twice,) = forward(layer, np.vstack([X, X]), layouts=[Layout.of([2 * STEPS] * STREAMS)])
    forward(layer, X, layouts=[FULL])
    y = FULL.by_step(forward(layer, X, layouts=[Layout.of(FULL.lengths, resets=np.arange(STREAMS) == 2)])[0])
    first, second = (FULL.by_step(half) for half in np.split(twice, 2))
    close(y[:, 2], first[:, 2])
    close(np.delete(y, 2, 1), np.delete(second, 2, 1))


def test_a_backward_direction_refuses_carried_state():
    with pytest.raises(NervpyError, match="whole sequences"):
        scrambled("rnn", direction="both")[0].set_layout(Layout.of([1], resets=False))


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
def test_one_step_functions_chain_into_the_whole_sequence(kind):
    (layer, _), error = scrambled(kind), rng.standard_normal((len(X), SIZE), np.float32)
    y, (dx,), gradients = both_passes(layer, [X], error, [FULL])
    states = list(itertools.accumulate(FULL.by_step(X), lambda state, x: layer.forward_step(x, *state), initial=()))
    close(np.concatenate([state[0] for state in states[1:]]), y)
    carried, totals = [0 * part for part in states[-1]], dict.fromkeys(gradients, 0)
    for t in reversed(range(STEPS)):
        step = layer.backward_step(FULL.by_step(X)[t], states[t], [carried[0] + FULL.by_step(error)[t], *carried[1:]])
        close(step.x, FULL.by_step(dx)[t])
        carried, totals = step.state, {id: total + step.params[id] for id, total in totals.items()}
    for id, total in totals.items():
        close(total, gradients[id], 1e-4)


def test_recurrent_dropout_drops_the_same_units_at_every_step():
    layer, _ = scrambled("rnn", recurrent_dropout=0.5)
    _, _, gradients = both_passes(layer, [X[:STEPS]], np.ones((STEPS, SIZE)), [Layout.of([STEPS])])
    assert 3 < (~gradients["k_r"].any(1)).sum() < SIZE - 3


def test_a_cell_may_use_its_input_directly_and_reduce_over_it():
    class Odd(layers.RecurrentLayer):
        def step(self, p, x, h):
            gate = cumat.sigmoid(p.product("w", x, 5) * p.product("v", x, 5) + p.recurrent("r", h * x, 5))
            return gate * cumat.row_softmax(h + x) + (1 - gate) * x

    check_layer(Odd, [5], size=5, direction="both")


def rnn(p, x, h):
    return cumat.tanh(p.product("w", x, 4) + p.recurrent("r", h, 4))


def swapped(value):
    a, b = cumat.split(value, 2)
    return a * cumat.tanh(b)


@pytest.mark.parametrize(
    ("step", "states"),
    [
        (lambda p, x, h: rnn(p, x, h) + p.product("u", swapped(h), 4), {"h": 4}),
        (lambda p, x, h: cumat.tanh(p.product("u", swapped(x), 4) + h), {"h": 4}),
        (lambda p, x, h: p.product("u", swapped(p.product("w", x, 4) + x + h), 4), {"h": 4}),
        (lambda p, x, h: cumat.tanh(p.recurrent("r", h, 4) + p.vector("b", 4)), {"h": 4}),
        (lambda p, x, h: rnn(p, x / cumat.sqrt(cumat.row_sum(x**2)), h), {"h": 4}),
        (lambda p, x, h: rnn(p, x, h) * (x > 0) + abs(x) * (x <= 0), {"h": 4}),
        (lambda p, x, y, c: (rnn(p, x, y + c), 0.5 * c + y), {"y": 4, "x": 4}),
        (
            lambda p, x, h, c: (rnn(p, x, h) + p.recurrent("u", c, 4), cumat.tanh(p.product("v", h, 40))),
            {"h": 4, "c": 40},
        ),
    ],
    ids=[
        "split state",
        "split input",
        "split sum",
        "no input",
        "NaN at zero",
        "comparisons",
        "odd names",
        "two widths",
    ],
)
def test_unusual_cells(step, states):
    cell = type("Cell", (layers.RecurrentLayer,), {"step": staticmethod(step), "state_widths": lambda _: states})
    check_layer(cell, [4], size=4, direction="both", recurrent_dropout=0.2)


def test_single_steps_leave_the_carried_state_alone_and_inference_keeps_nothing():
    layer, _ = scrambled("lstm")
    (y,) = forward(layer, X, layouts=[FULL])
    state = layer.directions[0].loop.state["c"].copy()
    layer.forward_step(X[:STREAMS])
    assert np.array_equal(layer.directions[0].loop.state["c"], state)
    layer.set_training(False)
    with pytest.raises(NervpyError, match="in training"):
        both_passes(layer, [X], y, [FULL])


def test_a_frozen_bn_lstm_keeps_its_statistics():
    layer, before = scrambled("bn_lstm")
    for param in layer.get_params():
        param.frozen = True
    both_passes(layer, [X], np.ones((len(X), SIZE)), [FULL])
    close(layer.get_params()["k_w_variance"].trans, before["w_variance"], 0)


@pytest.mark.parametrize("body", ["lstm(401, projection=390)", "gru(433, reset='before', direction='both')"])
def test_threads_that_share_a_wide_layers_products_change_no_bit(body, monkeypatch):
    monkeypatch.setattr(threads, "CORES", 3)
    results = []
    for count in (1, 2, 3):
        learner, batch = workloads.prepare(workloads.Workload(body, 7, 3, 9, 3), Device())
        with threads.limited_to(count):
            for _ in range(3):
                learner.step(batch)
        results.append(np.concatenate([param.trans.ravel() for param in learner.network.dag.get_params()]))
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])


class WholeNormLSTM(nervpy.layers.RecurrentLayer):
    """The original layer-norm LSTM, which standardises each product before it is split."""

    def state_widths(self):
        return {"h": self.size, "c": self.size}

    def step(self, p, x, h, c):
        width = 4 * self.size
        sums = cumat.standardize(p.product("w", x, width)) + cumat.standardize(p.recurrent("r", h, width))
        i, f, g, o = cumat.split(sums * p.vector("gain", width, 1.0) + p.vector("b", width), 4)
        c = cumat.sigmoid(f) * c + cumat.sigmoid(i) * cumat.tanh(g)
        return cumat.sigmoid(o) * cumat.tanh(cumat.standardize(c)), c


class UnevenCell(nervpy.layers.RecurrentLayer):
    """It joins its input to a part of its state, and cuts the product in two different ways."""

    def step(self, p, x, h):
        a = p.product("w", cumat.concat(x, h[2:]), 2 * self.size + 1) + p.vector("b", 2 * self.size + 1)
        gate = cumat.sigmoid(cumat.row_sum(a[:1]) + cumat.row_max(a[1:4]))
        turned = cumat.concat(h[3:], h[:3]) * cumat.row_softmax(a)[: self.size]
        return gate * turned + cumat.tanh(a[self.size + 1 :])


@pytest.mark.parametrize("cell", [WholeNormLSTM, UnevenCell])
def test_a_cell_may_split_join_and_normalise_in_any_way(cell):
    check_layer(cell, [5], size=19)
    assert not make_layer_of(cell).directions[0].loop.cell.sums_over_streams


@pytest.mark.slow
@pytest.mark.parametrize("cell", [WholeNormLSTM, UnevenCell])
def test_such_cells_run_on_a_gpus_kernels(cell, simulated_gpu):
    x, error = np.random.default_rng(0).standard_normal((2, 6, 7))
    layouts = [nervpy.Layout.of([3, 2])]
    on_cpu, on_gpu = (both_passes(make_layer_of(cell, name), [x], error, layouts) for name in ("cpu", "cuda"))
    close(cumat.to_host(on_gpu[0]), on_cpu[0], 1e-4)
    for id, gradient in on_cpu[2].items():
        close(cumat.to_host(on_gpu[2][id]), gradient, 1e-3)
    assert simulated_gpu.launches


def make_layer_of(cell, device="cpu"):
    return cell("k", nervpy.GConf(device=cumat.Device(device), precision="float32"), nervpy.ParamRepo(), [7], size=7)
