import tomllib
from pathlib import Path

import pytest

from nervpy import GConf, NervpyError, ParamRepo
from nervpy.recipe.document import Document, Origin
from nervpy.recipe.recipe import Recipe


def expand(train, layers="", decode="x"):
    table = {"vars": {"n": 4}, "layers": tomllib.loads(layers), "model": {"train": train, "decode": decode}}
    return Recipe("r", Document(table, Origin("r.toml", Path()))).graphs({"x": {"width": 4}, "y": {"classes": 3}})


def param_ids(graph):
    return sorted(graph.build({"x": 4, "y": 1}, ParamRepo(), GConf()).get_params().params)


def test_the_short_form_expands_to_nervs():
    graph = expand("(x >> (_, _ >> affine(n)) >> add() >> affine(y.classes, id='out'), y) >> softmax_ce()")["train"]
    assert graph.inputs == ["x", "y"] and graph.layers["out"] == {"type": "affine", "size": 3}
    assert graph.connections == {
        "<input>[1]": ["affine0[1]", "add0[1]"],
        "affine0[1]": ["add0[2]"],
        "add0[1]": ["out[1]"],
        "out[1]": ["softmax_ce0[1]"],
        "<input>[2]": ["softmax_ce0[2]"],
        "softmax_ce0[1]": ["<output>[1]"],
    }


def test_calls_make_parameters_and_names_reuse_them():
    layers = """
    "block(size, b=false)" = "affine(size, bias=b) >> relu()"
    tied = "block(n)"
    main = "(n // 2) * block(n) >> tied >> tied >> tied() >> 0 * tanh()"
    """
    graphs = expand("x >> main", layers, decode="x >> tied >> main")
    assert param_ids(graphs["train"]) == param_ids(graphs["decode"]) == [f"affine{k}_ltp" for k in range(4)]
    assert graphs["train"].layers["affine2_2"]["shares"] == "affine2"


def test_an_id_on_a_function_is_a_prefix_and_means_the_same_in_both_graphs():
    text = "x >> two(id='enc') >> affine(4, bias=false, params={'ltp': 'enc_affine0_ltp'})"
    graphs = expand(text, 'two = "2 * affine(4, bias=false)"', decode=text)
    assert param_ids(graphs["train"]) == param_ids(graphs["decode"]) == ["enc_affine0_ltp", "enc_affine1_ltp"]


def test_nervs_form_with_fan_out_nesting_and_several_outputs():
    layers = """
    hidden = "affine(n)"
    [inner]
    fork = { type = "combiner", outputs = 2 }
    mix = "combiner([0.5, 0.5])"
    [inner.connections]
    "<input>[1]" = "fork[1]"
    "fork[1]" = "hidden[1]"
    "hidden[1]" = "mix[1]"
    "fork[2]" = "mix[2]"
    "mix[1]" = "<output>[1]"
    [main.connections]
    "<input>[1]" = ["inner[1]", "<output>[2]"]
    "inner[1]" = "<output>[1]"
    """
    graph = expand("x >> main >> concat()", layers)["train"]
    assert list(graph.layers) == ["fork", "hidden", "mix", "concat0"] and param_ids(graph) == [
        "hidden_bp",
        "hidden_ltp",
    ]
    assert graph.connections["<input>[1]"] == ["fork[1]", "concat0[2]"]


def test_a_name_may_shadow_the_layer_type_that_it_calls():
    assert list(expand("x >> lstm", 'lstm = "lstm(4)"')["train"].layers) == ["lstm0"]


@pytest.mark.parametrize(
    ("train", "layers", "message"),
    [
        ("x >> main", 'main = "lsmt(4)"', r"r.toml: layers.main: unknown layer type 'lsmt'; did you mean 'lstm'"),
        ("x >> mian", 'main = "relu()"', "did you mean 'main'"),
        ("x >> blok(1)", '"block(k)" = "relu()"', "did you mean 'block'"),
        ("x >> lstm(hiden_size=4)", "", "unknown option 'hiden_size'"),
        ("x >> lstm(4, peepholes=true)", "", "did you mean 'peephole'"),
        ("x >> lstm()", "", "'size' is missing"),
        ("x >> lstm(-1)", "", "greater than 0"),
        ("x >> lstm(4, 5)", "", "at most 1 unnamed"),
        ("x >> dropout(1.5)", "", "less than 1"),
        ("x >> affine(y.clases)", "", "did you mean 'classes'"),
        ("x >> relu", "", r"call it: relu\(\)"),
        ("x >> 2 * main", 'main = "affine(4)"', "same parameters"),
        ("x >> relu() * 2", "", "count comes first"),
        ("x >> 1.5 * relu()", "", "whole number"),
        ("x >> 2 * affine(4, id='a')", "", "two layers have the id 'a'"),
        ("x >> a", 'a = "b"\nb = "a"', "cycle.*a -> b -> a"),
        ("relu()", "", "nothing feeds it"),
        ("x >> y", "", "y is an input"),
        ("x >> f(1, 2)", '"f(k)" = "relu()"', "at most 1"),
        ("x >> >> relu()", "", "cannot read"),
        ("(x, y) >> g", '[g.connections]\n"<input>[1]" = "<output>[1]"', r"<input>\[2\] feeds nothing"),
        ("x >> 10**9 * relu()", "", "limit"),
        ("x >> affine(9**9**9)", "", "cannot work out"),
        ("x >> affine(len('a' * 10**9))", "", "needs two numbers"),
        ("x >> affine(__import__('os').getpid())", "", "unknown|cannot"),
        ("x >> affine(n.__class__)", "", "unknown attribute"),
    ],
)
def test_mistakes_are_named(train, layers, message):
    with pytest.raises(NervpyError, match=message):
        expand(train, layers)
