import numpy as np
import pytest
from helpers import both_passes, chain, close, forward, make_layer

from nervpy import DAGLayer, GConf, Layer, Layout, NervpyError, ParamRepo, register_layer
from nervpy.core.gradients import GradientSet
from nervpy.testing import check_layer

rng = np.random.default_rng(0)
AFFINE = {"type": "affine", "size": 4}


def graph(wires, dim_in=(4,), **layers):
    layers = layers or {"a": AFFINE, "b": AFFINE, "add": {"type": "add"}}
    return DAGLayer("net", GConf(), ParamRepo(), dim_in, sub_layers=layers, connections=wires)


class Tangle(DAGLayer):
    """Fan-out, an input wired to an output, one source at two outputs, a nested graph and tied weights."""

    def setup(self):
        inner = chain(
            ("rnn", {"type": "rnn", "size": 4}), ("a", AFFINE), dim_in=4, gconf=self.gconf, repo=self.param_repo
        )
        layers = {"inner": inner, "again": AFFINE | {"shares": "a"}, "add": {"type": "add"}}
        wires = {"<input>[1]": ["inner[1]", "add[1]", "<output>[3]"], "inner[1]": ["again[1]", "add[2]"]}
        super().setup(layers, wires | {"again[1]": "add[3]", "add[1]": ["<output>[1]", "<output>[2]"]})


def test_a_tangled_graph_is_a_correct_layer():
    check_layer(Tangle, [4])


def test_tied_weights_take_one_step_with_the_summed_gradient():
    gconf = GConf(lrate=0.5, wcost=0.1, batch_size=3)
    net = chain(("a", AFFINE), ("b", AFFINE | {"params": {"ltp": "a_ltp"}}), dim_in=4, gconf=gconf)
    x, error = rng.standard_normal((2, 3, 4), np.float32)
    weights = net.get_params()["a_ltp"].trans
    gradient = x.T @ (error @ weights.T) + (x @ weights).T @ error
    wanted = (weights - 0.5 * 0.1 / 3 * gradient) * (1 - 0.5 * 0.1)
    y = forward(net, x)
    net.back_propagate([error], [], [x], y)
    net.update([error], [x], y)
    close(weights, wanted)
    assert sorted(net.get_params().params) == ["a_bp", "a_ltp", "b_bp"]


def test_a_layer_on_its_own_takes_a_step_and_init_keeps_its_momentum():
    layer, (x, error) = make_layer("affine", [4], size=4), rng.standard_normal((2, 32, 4), np.float32)
    for _ in range(2):
        layer.init(32)
        layer.update([error], [x], [])
    close(layer.bp.trans[0], -0.01 * 0.1 * (1 + 1.9) * error.mean(0), 1e-8)


def test_a_criterion_may_have_no_output():
    net = graph({"<input>[1]": "a[1]", "a[1]": "mse[1]", "<input>[2]": "mse[2]"}, [4, 4], a=AFFINE, mse={"type": "mse"})
    inputs, before = list(rng.standard_normal((2, 5, 4), np.float32)), net.get_params()["a_ltp"].trans.copy()
    net.propagate(inputs, [])
    net.back_propagate([], [], inputs, [])
    net.update([], inputs, [])
    assert net.nodes[1].layer.total_frames == 5 and (net.get_params()["a_ltp"].trans != before).all()


def test_padding_is_hidden_from_a_layer_that_has_no_mask():
    class Reciprocal(Layer):
        def propagate(self, input, output):
            with np.errstate(divide="ignore"):
                output[0][...] = 1 / input[0]

        def back_propagate(self, bp_err, next_bp_err, input, output):
            with np.errstate(invalid="ignore"):
                next_bp_err[0][...] = -bp_err[0] / input[0] ** 2

    net = chain(("r", Reciprocal("r", GConf(), ParamRepo(), [1])), dim_in=1)
    x = np.float32([[2], [4], [1], [np.nan]])
    y, (dx,), _ = both_passes(net, [x], np.ones((4, 1)), [Layout.of([2, 1])])
    assert y[:, 0].tolist() == [0.5, 0.25, 1, 0] and dx[3] == 0 and np.isnan(x[3])


@pytest.mark.parametrize(
    ("wires", "message"),
    [
        ({"<input>[1]": "add[1]", "add[1]": "a[1]", "a[1]": ["add[2]", "<output>[1]"]}, "cycle"),
        ({"<input>[1]": "<output>[1]", "a[1]": "b[1]", "b[1]": "a[1]"}, "cycle"),
        ({"<input>[1]": ["a[1]", "b[1]"], "a[1]": "<output>[1]"}, r"b\[1\] feeds nothing"),
        ({"<input>[1]": "add[2]", "add[1]": "<output>[1]"}, r"nothing feeds add\[1\]"),
        ({"<input>[1]": ["a[1]", "b[1]"], "a[1]": "b[1]", "b[1]": "<output>[1]"}, "fed twice"),
        ({"<input>[1]": "x.a[1]"}, "not a port"),
        ({"<input>[1]": "a[0]"}, "not a port"),
        ({"<input>[1]": "ad[1]"}, "did you mean 'add'"),
        ({"<input>[1]": "a[1]", "a[2]": "<output>[1]"}, r"no port a\[2\]"),
        ({"<input>[1]": ["a[1]", "a[2]"], "a[1]": "<output>[1]"}, "takes 1 input"),
    ],
)
def test_bad_wiring_is_named(wires, message):
    with pytest.raises(NervpyError, match=message):
        graph(wires)


def test_a_stored_parameter_of_the_wrong_shape_is_named():
    with pytest.raises(NervpyError, match="k_ltp to be 4 x 3, but it is 4 x 2"):
        make_layer("affine", [4], size=3, repo=make_layer("affine", [4], size=2).param_repo)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(NervpyError, match="already"):
        register_layer("affine")(Tangle)


def test_freezing_takes_effect_between_steps():
    net, x = chain(("a", AFFINE), dim_in=4), rng.standard_normal((3, 4), np.float32)
    weights, moved = net.get_params()["a_ltp"], []
    for frozen in (False, True, False):
        weights.frozen = frozen
        before, y = weights.trans.copy(), forward(net, x)
        net.back_propagate([x], [], [x], y)
        net.update([x], [x], y)
        moved.append((weights.trans != before).any())
    assert moved == [True, False, True]


def test_gradients_of_several_passes_add_up_in_one_collector():
    layer, x = make_layer("lstm", [3], size=4), np.random.default_rng(0).standard_normal((5, 3), np.float32)
    once, total = (
        both_passes(layer, [x], error := np.ones((5, 4), np.float32))[2],
        GradientSet(layer.get_params(), layer.device),
    )
    with total.collecting():
        for scale in (2, 3):
            outputs = forward(layer, x)
            layer.back_propagate([scale * error], [x.copy()], [x], outputs)
            layer.update([scale * error], [x], outputs)
    for param, gradient in total.of.items():
        close(gradient, 5 * once[param.id])
