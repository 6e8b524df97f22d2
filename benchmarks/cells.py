"""What options cost: a user's cell against the built-in GRU, recurrent dropout, bn_lstm, and memory against length.

uv run python benchmarks/cells.py
"""

import json
import statistics
import tracemalloc
from pathlib import Path

import numpy as np

import nervpy
from nervpy.cumat import Device
from nervpy.data.batching import BatchSettings, plan_epoch
from nervpy.data.dataset import Dataset
from nervpy.data.inputs import make_input
from nervpy.data.settings import DataSettings
from nervpy.data.utterance import Utterance
from nervpy.training.workloads import WORKLOADS, prepare, step_ms

PAIRS = {
    "light GRU": ("gru", "2 * light_gru(256)"),
    "bn_lstm": ("kws", "2 * bn_lstm(128)"),
    "recurrent dropout, LSTM": ("kws", "2 * lstm(128, recurrent_dropout=0.2)"),
    "recurrent dropout, GRU": ("gru", "2 * gru(256, recurrent_dropout=0.2)"),
}


def peak_megabytes(steps, chunk_steps=None, saves_memory=False):
    """Of an epoch of the kws model on 32 sequences of `steps` steps, beyond the weights and the data."""
    workload, rng = WORKLOADS["kws"], np.random.default_rng(0)
    arrays = [
        {"x": rng.standard_normal((steps, 40), np.float32), "label": rng.integers(12, size=steps)} for _ in range(32)
    ]
    utterances = [Utterance(str(k), arrays=each) for k, each in enumerate(arrays)]
    inputs = {"x": make_input("x", {"source": "array"}), "label": make_input("label", {"source": "label"})}
    for each in inputs.values():
        each.survey({"train": utterances})
    learner, _ = prepare(workload, Device(), saves_memory=saves_memory)
    data = Dataset("train", utterances, inputs, DataSettings())
    batches = list(plan_epoch(data, BatchSettings(chunk_steps=chunk_steps), 0).batches())
    tracemalloc.start()
    for batch in batches:
        learner.step(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6, 1)


if __name__ == "__main__":
    nervpy.load_plugin(Path(__file__).parent.parent / "examples" / "light_gru.py")
    for title, (name, body) in PAIRS.items():
        rounds = [
            [step_ms(w, Device()) for w in (WORKLOADS[name]._replace(body=body), WORKLOADS[name])] for _ in range(3)
        ]
        ms, base = map(statistics.median, zip(*rounds))
        print(
            json.dumps({"case": title, "ms": round(ms, 2), f"{name}_ms": round(base, 2), "ratio": round(ms / base, 2)})
        )
    for steps in (200, 2000):
        peaks = {"mb": peak_megabytes(steps), "in_chunks_of_100_mb": peak_megabytes(steps, 100)}
        print(json.dumps({"steps": steps} | peaks | {"kept_in_bfloat16_mb": peak_megabytes(steps, saves_memory=True)}))
