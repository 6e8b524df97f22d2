import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner
from helpers import FIXTURES, close, flipped
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.formats import from_darknet, from_gob, gob
from nervpy.testing import check_layer

DARKNET, GO, TORCH = (FIXTURES / name for name in ("darknet", "go-lstm", "torch-models"))
RECIPE = """
[inputs]
x = {{ source = "array", columns = {width} }}
y = {{ source = "label", classes = {classes} }}
[layers]
main = "{main}"
[model]
train = "(x >> main, y) >> softmax_ce()"
decode = "x >> main"
"""
TORCH_CHAINS = {
    "lstm": "3 * lstm(6)",
    "lstmp": "lstm(7, projection=3, direction='both')",
    "gru": "2 * gru(3, direction='both')",
    "rnn": "rnn(6, activation='relu')",
}
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def imported(*files):
    Path("m.safetensors").unlink(missing_ok=True)
    return nervpy.load(nervpy.import_model(*files, out="m.safetensors")["model"])


def recipe(main, width=5, classes=4):
    Path("r.toml").write_text(RECIPE.format(main=main, width=width, classes=classes))
    return "r.toml"


@pytest.mark.parametrize("name", [file.stem for file in sorted(DARKNET.glob("*.cfg"))])
def test_darknet_runs_streams_and_exports(name):
    model, oracle = imported(DARKNET / f"{name}.weights", DARKNET / f"{name}.cfg"), np.load(DARKNET / f"{name}.npz")
    for x, y in zip(oracle["x"].swapaxes(0, 1), oracle["y"].swapaxes(0, 1)):
        close(model.run(x), y)
        close(model.stream().push(x), y)
    assert nervpy.export(model, "m.onnx")["largest_error"] < 1e-5


def test_the_shortcut_has_the_right_gradients():
    check_layer("darknet_rnn", [4], size=6, shortcut=True)


def test_an_imported_model_is_fine_tuned_from_its_own_recipe():
    words = ["import", str(DARKNET / "gru.cfg"), str(DARKNET / "gru.weights"), "-o", "m.safetensors"]
    assert "new tuned --from m.safetensors" in CliRunner().invoke(main, words, catch_exceptions=False).stdout
    model = nervpy.load("m.safetensors")
    x = np.random.default_rng(0).standard_normal((99, 7, model.widths["x"]))
    np.savez("corpus.npz", x=x, y=x[..., 0] > 0)
    tuned = nervpy.new("tuned", "m.safetensors", data="corpus.npz")
    barely = nervpy.load(nervpy.train(tuned, set={"gconf.lrate": 1e-9, "gconf.epochs": 1})["model"])
    close(barely.run(x[0]), model.run(x[0]))
    assert nervpy.train(tuned, set={"gconf.lrate": 0.2, "gconf.epochs": 30})["test"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hidden=7", "hidden=2000000000", "ends at byte"),
        ("[softmax]", "[convolutional]", r"line \d+: \[convolutional\]: cannot be imported"),
        ("leaky", "swish", "unknown activation 'swish'"),
        ("leaky", "leaky # why", "unknown activation 'leaky#why'"),
        ("output=3", "output=2", r"byte \d+: the .cfg's layers end here"),
        ("output=3", "output=3\ndontload=1", "dontload"),
    ],
)
def test_what_darknet_would_misread_is_refused(old, new, message):
    Path("a.cfg").write_text((DARKNET / "rnn.cfg").read_text().replace(old, new))
    with pytest.raises(NervpyError, match=message):
        imported("a.cfg", DARKNET / "rnn.weights")
    assert not Path("m.safetensors").exists()


@in_one_folder
@given(
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from([(0, 1), (0, 2), (1001, 0)]),
    st.integers(0, 10**6),
    st.integers(1, 255),
)
def test_darknet_round_trip_truncation_and_flipped_bytes(inputs, outputs, version, place, bits):
    weights = np.random.default_rng(place).random((inputs, outputs), np.float32)
    files = [Path("a.cfg"), Path("a.weights")]
    header = struct.pack("<3i", *version, 0) + bytes(4 if version == (0, 1) else 8)
    content = header + bytes(4 * outputs) + (weights if version[0] else weights.T).tobytes()
    text = f"\ufeff[net]\r\n inputs = {inputs} # x\r\n;\r\n[conn]\r\noutput={outputs}\r\noutput=9".encode()

    def load(*contents):
        for file, each in zip(files, contents):
            file.write_bytes(each)
        return from_darknet.load(files, {})

    assert np.array_equal(load(text, content).params["connected0_ltp"].trans, weights)
    with pytest.raises(NervpyError, match=r"a\.weights.* byte \d+"):
        load(text, content[: place % len(content)])
    for contents in ((flipped(text, place, bits), content), (text, flipped(content, place, bits))):
        with suppress(NervpyError):
            load(*contents)


@pytest.mark.parametrize("name", [file.stem for file in sorted(GO.glob("*.gob"))])
def test_the_go_lstm_is_read_and_written(name):
    model, oracle = imported(GO / f"{name}.gob"), np.load(GO / f"{name}.npz")
    close(model.run(oracle["x"]), oracle["y"])
    if "ids" in oracle:
        close(model.run(oracle["ids"]), oracle["y"])
        prompt = "".join(map(chr, oracle["vocabulary"][oracle["ids"]]))
        assert nervpy.sample(model, prompt, length=1, temperature=0)[-1] == chr(
            oracle["vocabulary"][oracle["y"][-1].argmax()]
        )
    nervpy.export(model, "back.gob")
    theirs = (GO / f"{name}.gob").read_bytes()
    assert np.array_equal(imported("back.gob").run(oracle["x"]), model.run(oracle["x"]))
    assert theirs.startswith(Path("back.gob").read_bytes()) or 0x7F in theirs[1:3]  # Go 1.26 numbers its types from 64


def test_a_language_model_goes_to_go_and_is_fine_tuned_back():
    path = nervpy.train(
        "charlm",
        set={"layers.main": "embedding(chars.classes, 4) >> lstm(6) >> affine(next.classes)", "gconf.epochs": 1},
    )["model"]
    nervpy.export(path, "lm.gob")
    assert nervpy.sample(imported("lm.gob"), length=40) == nervpy.sample(path, length=40)
    tuned = nervpy.new("tuned", "m.safetensors", data=nervpy.load(path).recipe.data.path)
    assert nervpy.train(tuned, set={"gconf.epochs": 1})["valid"]["loss"] < nervpy.eval(path, split="valid")["loss"]
    with pytest.raises(NervpyError, match="one forward lstm with no options"):
        nervpy.export(imported(DARKNET / "gru.cfg", DARKNET / "gru.weights"), "no.gob")


@given(
    st.lists(st.floats(width=32, allow_nan=False)),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 10**6),
    st.integers(1, 255),
)
def test_gob_round_trip_truncation_and_flipped_bytes(floats, number, place, bits):
    content = gob.definition(70, "s", gob.STRUCT, gob.sequence([gob.named("n", gob.INT), gob.named("x", 64)]))
    content += gob.definition(64, "f", gob.SLICE, gob.integer(gob.FLOAT))
    found = gob.Decoder(
        content + gob.sized(gob.integer(70) + gob.record(gob.integer(number), gob.floats(floats)))
    ).first_value()
    assert (found["n"], found["x"].tolist()) == (number, floats)
    content = (GO / "backup.gob").read_bytes()
    with pytest.raises(NervpyError, match=r"a\.gob: byte \d+"):
        from_gob.decoded(content[: place % len(content)], Path("a.gob"), {})
    for at in (place, place % 400):
        with suppress(NervpyError):
            from_gob.decoded(flipped(content, at, bits), Path("a.gob"), {})


def test_nerv_chunks_with_a_recipe():
    oracle, file = np.load(FIXTURES / "nerv/mlp_train.npz"), FIXTURES / "nerv/mlp.nerv"
    (width, hidden), classes = oracle["after.affine0_ltp"].shape, oracle["posterior"].shape[-1]
    transform = "bias(params={'bias': 'bias1'}) >> window(params={'window': 'window1'})"
    model = imported(recipe(f"{transform} >> affine({hidden}) >> sigmoid() >> affine({classes})", width, classes), file)
    close(model.task.probabilities(model.run(oracle["x"][0])), oracle["posterior"][0])
    with pytest.raises(NervpyError, match=r"lacks affine2_ltp.*no layer takes its .*bias1.*its affine0_ltp is"):
        imported(recipe(f"2 * affine(99) >> affine({classes})", width, classes), file)


@pytest.mark.parametrize("name", TORCH_CHAINS)
def test_pytorch_there_and_back(name):
    recorded, chain = np.load(TORCH / "outputs.npz"), f"{TORCH_CHAINS[name]} >> affine(4)"
    model = imported(recipe(chain), TORCH / f"{name}.safetensors")
    close(model.run(recorded["x"]), recorded[name])
    nervpy.export(model, "back.safetensors")
    close(imported("r.toml", "back.safetensors").run(recorded["x"]), recorded[name])
    with pytest.raises(NervpyError, match="one of the input files"):
        nervpy.export(model, "m.safetensors")


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("2 * lstm(6) >> affine(4)", "no layer of the recipe takes its encoder_l2"),
        ("3 * gru(6) >> affine(4)", "layer gru0 needs a module with weight_ih 18x5"),
        ("3 * lstm(6, peephole=true) >> affine(4)", "layer lstm0: is not an affine layer or one of"),
    ],
)
def test_a_state_dict_must_fit_whole(chain, message):
    with pytest.raises(NervpyError, match=message):
        imported(recipe(chain), TORCH / "lstm.safetensors")


def test_modules_of_one_shape_are_told_apart_by_id_and_pickles_are_refused():
    safetensors.numpy.save_file({"out.weight": np.triu(np.ones((4, 4))), "first.weight": np.eye(4)}, "a.safetensors")
    with pytest.raises(NervpyError, match="could be first or out"):
        imported(recipe("2 * affine(4)", 4), "a.safetensors")
    assert (
        imported(recipe("affine(4) >> affine(4, id='out')", 4), "a.safetensors").params["affine0_ltp"].trans.sum() == 4
    )
    Path("a.pt").touch()
    with pytest.raises(NervpyError, match="a pickle can run code"):
        imported("r.toml", "a.pt")


@pytest.mark.parametrize(("kind", "gates"), [("lstm", 4), ("gru", 3)])
def test_the_original_darknets_gates_are_refused_rather_than_misread(kind, gates):
    Path("n.cfg").write_text(f"[net]\ninputs=1\n[{kind}]\noutput=1\n")
    Path("n.weights").write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + bytes(16 * gates))
    with pytest.raises(NervpyError, match="the original Darknet's, which orders the gates"):
        imported("n.cfg", "n.weights")
    Path("n.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + bytes(16 * gates))
    assert imported("n.cfg", "n.weights").run(np.ones((2, 1))).shape == (2, 1)
