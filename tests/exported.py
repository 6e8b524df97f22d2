"""Runs exported files from their notes alone, as a user's program would."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter


def notes_of(file):
    return json.loads(Path(f"{file}.json").read_text())


def in_onnx(file, x):
    notes = notes_of(file)
    feed = {state["input"]: np.full((1, state["width"]), state["start"], state["type"]) for state in notes["state"]}
    return onnxruntime.InferenceSession(file).run(None, feed | {notes["inputs"][0]: x[:, None]})[0][:, 0]


def litert_call(file):
    interpreter = Interpreter(file)
    interpreter.allocate_tensors()

    def call(inputs):
        for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    return call


def micro_call(file):
    runtime = pytest.importorskip("tflite_micro", reason="there is no wheel of TFLite Micro here").runtime
    interpreter, notes = runtime.Interpreter.from_file(file, arena_size=1 << 22), notes_of(file)

    def call(inputs):
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        return [interpreter.get_output(k).copy() for k in range(len(notes["outputs"]) + len(notes["state"]))]

    return call


def in_tflite(file, x, runtime=litert_call, output=0):
    """A frame for each call after the delay, as real values."""
    notes, call = notes_of(file), runtime(file)
    (given,), result, size = notes["inputs"], notes["outputs"][output], notes["frames_a_call"]
    if given["type"] != "float32":
        limits = np.iinfo(given["type"])
        x = (np.rint(x / np.float32(given["scale"])) + given["zero_point"]).clip(limits.min, limits.max)
    state, frames = [np.full((1, k["width"]), k["start"], k["type"]) for k in notes["state"]], []
    for first in range(0, len(x) + notes["delay"] * size, size):
        block = x[first : first + size]
        row = np.pad(block, ((0, size - len(block)), (0, 0))).reshape(1, -1).astype(given["type"])
        count = [np.int8([[len(block)]])] if notes["count"] else []
        outputs = call([row, *count, *state])
        state = [outputs[each["output_index"]] for each in notes["state"]]
        frames.append(outputs[result["index"]][0])
    return (np.float32(frames[notes["delay"] :]) - result["zero_point"]) * np.float32(result["scale"])
