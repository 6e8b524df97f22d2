"""Microseconds for one frame a call from Python, on one thread: nervpy, ONNX Runtime and LiteRT on the same models.

    uv run python benchmarks/streams.py

ONNX Runtime's int8 is its dynamic quantisation, with float gates.
"""

import json
import logging
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from onnxruntime.quantization import quantize_dynamic

import nervpy
from nervpy.benchmark import STREAMS, frame_us, stream_models


def median_us(call):
    times = []
    while sum(times) < 0.5:
        started = time.perf_counter()
        for _ in range(100):
            call()
        times.append(time.perf_counter() - started)
    return 1e4 * statistics.median(times)


def onnx_us(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    x, *state = session.get_inputs()
    feed = {x.name: np.ones((1, 1, x.shape[2]), np.float32)} | {
        k.name: np.zeros((1, k.shape[1]), np.float32) for k in state
    }
    names = [each.name for each in state]
    return median_us(lambda: feed.update(zip(names, session.run(None, feed)[1:])))


def litert_us(path):
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    frame, *state = (k["index"] for k in interpreter.get_input_details())
    y, *next_state = (k["index"] for k in interpreter.get_output_details())
    x = np.ones(interpreter.get_input_details()[0]["shape"], np.int8)

    def call():
        interpreter.set_tensor(frame, x)
        interpreter.invoke()
        interpreter.get_tensor(y)
        for old, new in zip(state, next_state):
            interpreter.set_tensor(old, interpreter.get_tensor(new))

    return median_us(call)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name, workload in (
        STREAMS | {"stream_256, layer norm": ("lstm(256, layer_norm=true)", 40), "GRU of 256": ("gru(256)", 40)}
    ).items():
        models = stream_models(*workload)
        with tempfile.TemporaryDirectory() as folder:
            floats, dynamic, lite = (Path(folder, file) for file in ("a.onnx", "b.onnx", "a.tflite"))
            nervpy.export(models["float32"], floats)
            nervpy.export(models["int8"], lite)
            quantize_dynamic(floats, dynamic)
            times = {mode: frame_us(model) for mode, model in models.items()}
            times |= {"onnx_float32": onnx_us(floats), "onnx_int8": onnx_us(dynamic), "litert": litert_us(lite)}
        print(json.dumps({"workload": name} | {key: round(us, 2) for key, us in times.items()}), flush=True)
