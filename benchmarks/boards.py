"""What exports to C cost: instructions on two emulated boards, and time on this machine beside ONNX Runtime.

uv run python benchmarks/boards.py [boards | host]
uv run python benchmarks/boards.py takes MODEL RECORDINGS
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import nervpy
from nervpy.benchmark import STREAMS, stream_models
from nervpy.data.inputs import make_input
from nervpy.formats.c import running
from nervpy.formats.c.models import printed
from nervpy.formats.c.source import Facts, Printed
from nervpy.program.description import Description
from nervpy.program.program import input_value

STEPS = 50
MODELS = {
    "LSTM 224 -> 64": "lstm(64)",
    "GRU 224 -> 80": "gru(80)",
    "layer-norm LSTM 224 -> 64": "lstm(64, layer_norm=true)",
    "five convolutions, 224 -> 48": "conv1d(48, 3) >> relu() >> 4 * (conv1d(48, 5, dilation=2) >> relu())",
}
HOST_FLAGS = ("-O2", "-O3 -march=native")
TIMER = r"""
#include <stdio.h>
#include <time.h>
#include "model.h"
static model_state state;
static float in[model_HOP], out[model_OUTPUTS];
int main(void) {
    long steps = 0;
    model_reset(&state);
    while (clock() < CLOCKS_PER_SEC / 2)
        for (int k = 0; k < 1000; k++, steps++) in[k % 40] += 0.001f, model_step(&state, in, out);
    printf("%f", 1e6 * clock() / CLOCKS_PER_SEC / steps);
}
"""


def measured(name, code, rows):
    line = {"model": name, "multiply_adds": round(code.multiply_adds)}
    for board in running.BOARDS:
        run = running.run(code, [rows], board)
        line[board] = {
            "instructions": round(run.instructions_a_step),
            "flash": run.flash_bytes,
            "code": run.flash_bytes - code.memory.table_bytes,
            "state": run.state_bytes,
            "stack": run.stack_bytes,
        }
    print(json.dumps(line), flush=True)


def boards():
    rng = np.random.default_rng(0)
    for name, body in MODELS.items():
        model = stream_models(f"{body} >> affine(3)", 224, "c")["int8"]
        measured(name, printed(model), rng.standard_normal((STEPS, 224)))
    features = make_input("feats", {"source": "audio", "features": "fbank", "bins": 40, "normalize": "none"})
    features.set_sample_rate(16000)
    d, samples = Description(), input_value("samples", 1)
    code = Printed(d.program([samples], [features.describe(d, samples)]), Facts(16000))
    measured("filterbank", code, rng.integers(-3000, 3000, (20 * STEPS, code.hop)))


def host():
    from onnxruntime.quantization import quantize_dynamic
    from streams import onnx_us

    logging.disable(logging.WARNING)
    for name in ("stream_kws", "stream_256"):
        models, line = stream_models(*STREAMS[name], "c"), {"workload": name}
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            nervpy.export(models["int8"], "model.c")
            nervpy.export(models["float32"], "a.onnx")
            quantize_dynamic("a.onnx", "b.onnx")
            Path("main.c").write_text(TIMER)
            for flags in HOST_FLAGS:
                subprocess.run([*running.host_compiler(), *flags.split(), "model.c", "main.c", "-lm"], check=True)
                line[flags] = round(float(subprocess.check_output("./a.out")), 2)
            print(json.dumps(line | {"onnx_int8": round(onnx_us("b.onnx"), 2)}), flush=True)
            os.chdir(Path(folder).parent)


def takes(checkpoint, recordings):
    """FSDD's test takes: a classifier's accuracy, or a spotter's events on all of them in a row with pauses."""
    model, files = nervpy.load(checkpoint), sorted(Path(recordings).glob("*_[0-4].wav"))
    code, clips = printed(model), [soundfile.read(file, dtype="int16")[0] for file in files]
    if model.task.name == "wake":
        clips = [np.concatenate([np.pad(clip, 4000) for clip in clips])]
    wanted = [model.predict(clip) for clip in clips]
    steps = [clip[: len(clip) // code.hop * code.hop].reshape(-1, code.hop) for clip in clips]
    for board in (None, *running.BOARDS):
        answers = [rows[:, code.outputs].astype(int) for rows in running.run(code, steps, board, ["-O2"]).frames]
        if model.task.name == "wake":
            seconds, events = model.task.settings.frame_seconds, wanted[0]["events"]
            fired = [(model.labels[k], round((t + 1) * seconds, 3)) for t, k in enumerate(answers[0]) if k >= 0]
            same = len(set(fired) & {(event["keyword"], event["seconds"]) for event in events})
            figures = {"events": len(fired), "in_python": len(events), "the_same": same}
        else:
            right = sum(model.labels[k[-1]] == file.name[0] for k, file in zip(answers, files))
            figures = {"right": right, "in_python": sum(k["label"] == file.name[0] for k, file in zip(wanted, files))}
        print(json.dumps({"on": board or "host"} | figures), flush=True)


if __name__ == "__main__":
    for part in (boards, host, takes) if sys.argv[1:] else (boards, host):
        if sys.argv[1:2] in ([], [part.__name__]):
            part(*sys.argv[2:])
