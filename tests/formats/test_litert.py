"""LiteRT's rounding, pooling that streams, and TFLite Micro."""

import numpy as np
import pytest
from exported import in_tflite, micro_call, notes_of
from random_models import in_int8, random_model

import nervpy
from nervpy import NervpyError
from nervpy.formats.litert.flatbuffer import FlatModel, schema

CELLS = "splice(0, 1, stride=2) >> 2 * lstm(16, layer_norm=true, cell_clip=3.0)"
X = np.random.default_rng(1).standard_normal((41, 5), np.float32)


def steps_between(found, wanted):
    return np.abs(found - wanted).max() / np.ptp(wanted) * 255


@pytest.mark.parametrize("seed", range(3))
def test_a_rounding_that_later_layers_magnify_is_no_mismatch(seed):
    model = random_model("splice(1) >> affine(64) >> lstm(64) >> mean_pool() >> affine(10)", seed=seed)
    model.params["lstm0_r"].trans *= 6  # as strong as training makes them
    assert nervpy.export(in_int8(model), "a.tflite")["largest_error"] <= 1


def test_weights_are_aligned_for_a_board_to_read_in_place():
    nervpy.export(in_int8(random_model("affine(7) >> gru(5) >> affine(3)")), "a.tflite")
    content = np.fromfile("a.tflite", np.uint8)
    model = schema.Model.GetRootAs(content.data)
    buffers = [model.Buffers(k).DataAsNumpy() for k in range(1, model.BuffersLength())]
    assert {(buffer.ctypes.data - content.ctypes.data) % 16 for buffer in buffers} == {0}


def test_an_affine_layer_that_is_a_little_off_is_refused(monkeypatch):
    def scaled(file, values, grid=None, scales=None, axis=0):
        return constant(file, values, grid, None if scales is None else 1.03 * scales, axis)

    constant = FlatModel.constant
    monkeypatch.setattr(FlatModel, "constant", scaled)
    with pytest.raises(NervpyError, match=r"layer affine0: LiteRT's affine differs from nervpy's by [2-5]"):
        nervpy.export(in_int8(random_model("affine(8) >> softmax()")), "a.tflite")


@pytest.mark.parametrize("pooling", ["max", "mean"])
@pytest.mark.parametrize("head", ["POOL >> affine(4)", "affine(4) >> POOL"])
def test_every_call_gives_the_streams_result_so_far(pooling, head):
    model = in_int8(random_model(f"{CELLS} >> {head.replace('POOL', f'{pooling}_pool()')}"))
    stream = model.stream()
    wanted = np.concatenate([stream.push(X), stream.finish()])
    assert np.array_equal(wanted[-1:], model.run(X))
    nervpy.export(model, "a.tflite")
    assert (notes_of("a.tflite")["frames_a_call"], notes_of("a.tflite")["delay"]) == (2, 0)
    assert steps_between(in_tflite("a.tflite", X), wanted) < 4


@pytest.mark.parametrize(
    ("cell", "target", "obstacle"),
    [
        ("lstm(8)", "litert", None),
        ("gru(8)", "litert", None),
        ("lstm(8, layer_norm=true, projection=6)", "c", None),
        ("lstm(8, layer_norm=true)", "litert", "layer norm"),
        ("lstm(8, cifg=true)", "litert", "CIFG"),
        ("lstm(8, peephole=true)", "litert", "peepholes"),
        ("lstm(8, projection=6)", "litert", "a projection"),
    ],
)
def test_what_export_says_of_tflite_micro_is_so(cell, target, obstacle):
    model = in_int8(random_model(f"conv1d(6, causal=false) >> {cell} >> affine(4)"), target)
    result = nervpy.export(model, "a.tflite")
    assert result["runs_in_micro"] == (obstacle is None)
    if obstacle:
        assert f"layer lstm0: its LSTM has {obstacle};" in result["micro_obstacle"]
        with pytest.raises(RuntimeError):
            in_tflite("a.tflite", X, micro_call)
    else:
        assert steps_between(in_tflite("a.tflite", X, micro_call), model.run(X)) < 8
