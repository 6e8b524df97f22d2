import hashlib
import json

import numpy as np
import pytest
from helpers import FIXTURES, shared

from nervpy import NervpyError
from nervpy.program import interpreter
from nervpy.program.arithmetic import constant
from nervpy.program.description import Description
from nervpy.program.integer import lstm
from nervpy.program.integer.lstm_tensors import Tensors
from nervpy.program.program import input_value
from nervpy.quant import QLSTM, validate

CASES = {file.stem[:2]: dict(np.load(file)) for file in sorted((FIXTURES / "qlstm").glob("*.npz"))}
PRIMITIVES = json.loads((FIXTURES / "qlstm/primitives.json").read_text())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_litert_is_matched_bit_for_bit(case):
    before = case["c0"].copy()
    results = QLSTM(case).run(case["x"], case["h0"], case["c0"])
    for found, name in zip(results, ("y", "h_final", "c_final")):
        assert found.dtype == case[name].dtype and np.array_equal(found, case[name])
    assert np.array_equal(case["c0"], before)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_so_it_is_by_the_reference_interpreter(case):
    model = Tensors(case)
    inputs = [input_value(name, case[key].shape[-1], model.grid(name)) for name, key in zip("xhc", ("x", "h0", "c0"))]
    step, state = Description().program(inputs, lstm.lstm_operation(model, *inputs)), (case["h0"], case["c0"])
    for x, y in zip(case["x"][:8], case["y"]):
        state = interpreter.run(step, x, *state)
        assert np.array_equal(state[0], y)


def test_the_default_state_is_the_zero_one():
    assert np.array_equal(QLSTM(CASES["01"]).run(CASES["01"]["x"])[0], CASES["01"]["y"])


def test_published_vectors():
    types = {"x": "i1", "h0": "i1", "c0": "i2", "w": "i1", "r": "i1", "b": "i4", "p": "i2", "ln": "i2", "s": "f4"}
    published = json.loads(shared("qlstm/published.json").read_text())
    for vector in published["lstm"]:
        data = {name: np.array(value, types.get(name.split("_")[0])) for name, value in vector["data"].items()}
        y, _, c = QLSTM(data).run(data["x"], data["h0"], data["c0"])
        assert np.array_equal(y, data["y"]) and np.array_equal(c, data.get("c_final", c))


def test_any_cutting_of_10000_frames_gives_the_same_integers():
    model, x = QLSTM(CASES["07"]), np.random.default_rng(0).integers(-128, 128, (10_000, 1, 40), np.int8)
    for size in (1, 7, 64):
        outputs, state = [], ()
        for first in range(0, len(x), size):
            y, *state = model.run(x[first : first + size], *state)
            outputs.append(y)
        assert np.array_equal(np.concatenate(outputs), model.run(x)[0])


@pytest.mark.parametrize("name", PRIMITIVES["tables"])
def test_activation_tables(name):
    table = constant(lstm.sigmoid_table() if name == "sigmoid" else lstm.tanh_table(int(name[-1])))
    assert hashlib.sha256(table.astype("<i2").tobytes()).hexdigest() == PRIMITIVES["tables"][name]["sha256"]


@pytest.mark.parametrize(
    ("case", "changes", "message"),
    [
        ("07", {"r_i": None}, "r_i is missing"),
        ("07", {"w_i": None}, "r_i is given without"),
        ("07", {"p_f": None}, "p_o is given without"),
        ("07", {"s_a_g": None}, "s_a_g is missing"),
        ("07", {"w_p": None}, "b_p is given without"),
        ("07", {"w_p": None, "b_p": None}, r"r_i must be int8 \(64, 64\)"),
        ("07", {"b_f": np.zeros(64, np.int64)}, "b_f must be int32"),
        ("07", {"w_f": np.zeros(64, np.int8)}, "must be matrices"),
        ("07", {"s_w_f": np.ones(64)}, "one number for the whole tensor"),
        ("07", {"s_x": np.nan}, "finite and positive"),
        ("07", {"z_x": 128}, "-128 to 127"),
        ("07", {"z_c": 1}, "symmetric"),
        ("07", {"cell_clip": -1.0}, "negative"),
        ("07", {"s_c": 0.0003}, "power of two"),
        ("07", {"s_c": 2.0**-8}, "power of two"),
        ("01", {"s_m": 1.0}, "same scale"),
        ("07", {"s_r_o": 1e3}, "r_o could overflow"),
        ("07", {"s_r_o": 3e38, "s_h": 1e3}, "r_o could overflow"),
        ("07", {"b_p": np.full(24, -(2**31), np.int32)}, "w_p could overflow"),
        ("07", {"s_p_o": 1e3}, "multiplier of p_o"),
    ],
)
def test_refusals(case, changes, message):
    with pytest.raises(NervpyError, match=message):
        validate({name: value for name, value in (CASES[case] | changes).items() if value is not None})


def test_input_of_the_wrong_form_is_refused():
    with pytest.raises(NervpyError, match="x must be int8"):
        QLSTM(CASES["01"]).run(CASES["01"]["x"][..., 1:])


def test_a_clip_that_rounds_to_nothing_warns():
    with pytest.warns(UserWarning, match="cell_clip is less than one integer step"):
        validate(CASES["01"] | {"cell_clip": 1e-9})
