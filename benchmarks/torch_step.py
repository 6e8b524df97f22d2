"""PyTorch's training step on the workloads of `nervpy bench`, on the CPU. It needs only torch and numpy.

    python benchmarks/torch_step.py [WORKLOAD ...]

`floor_ms` is the time of the step's matrix products alone, at the best float32 rate of NumPy or PyTorch.
"""

import json
import statistics
import sys
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn


@dataclass(frozen=True)
class Workload:
    cell: str
    inputs: int
    hidden: int
    layers: int
    classes: int
    steps: int
    batch: int
    projection: int = 0
    bidirectional: bool = False


WORKLOADS = {
    "kws": Workload("lstm", 40, 128, 2, 12, steps=100, batch=32),
    "gru": Workload("gru", 64, 256, 2, 64, steps=100, batch=64),
    "am": Workload("lstm", 80, 512, 3, 3000, steps=200, batch=32),
    "blstm": Workload("lstm", 80, 320, 4, 48, steps=300, batch=32, bidirectional=True),
    "lstmp": Workload("lstm", 40, 1024, 2, 3000, steps=20, batch=64, projection=512),
    "ln_small": Workload("ln_lstm", 40, 128, 2, 12, steps=100, batch=32, projection=64),
    "ln_large": Workload("ln_lstm", 80, 512, 2, 3000, steps=100, batch=32, projection=256),
    "dnn_small": Workload("dnn", 440, 512, 4, 1000, steps=1, batch=256),
    "dnn_swb": Workload("dnn", 429, 2048, 7, 3001, steps=1, batch=256),
}


def ln_cell(gates, c, peep, gain, bias):
    """Peephole LSTM cell with per-gate layer normalisation."""

    def norm(x, k):
        return nn.functional.layer_norm(x, x.shape[-1:], gain[k], bias[k])

    i, f, g, o = gates.chunk(4, -1)
    i, f = norm(i + peep[0] * c, 0).sigmoid(), norm(f + peep[1] * c, 1).sigmoid()
    c = f * c + i * norm(g, 2).tanh()
    return norm(o + peep[2] * c, 3).sigmoid() * c.tanh(), c


class LayerNormLSTM(nn.Module):
    def __init__(self, inputs, w, cell):
        super().__init__()
        self.cell = cell
        self.wx = nn.Linear(inputs, 4 * w.hidden, bias=False)
        self.wh = nn.Linear(w.projection, 4 * w.hidden, bias=False)
        self.wp = nn.Linear(w.hidden, w.projection)
        self.peep = nn.Parameter(0.1 * torch.randn(3, w.hidden))
        self.gain = nn.Parameter(torch.ones(4, w.hidden))
        self.bias = nn.Parameter(torch.zeros(4, w.hidden))

    def forward(self, x):
        h = x.new_zeros(x.shape[1], self.wp.out_features)
        c = x.new_zeros(x.shape[1], self.wp.in_features)
        outputs = []
        for gates in self.wx(x).unbind(0):
            m, c = self.cell(gates + self.wh(h), c, self.peep, self.gain, self.bias)
            h = self.wp(m)
            outputs.append(h)
        return torch.stack(outputs)


class Outputs(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn = rnn

    def forward(self, x):
        return self.rnn(x)[0]


def build(w, compiled):
    width = (w.projection or w.hidden) * (2 if w.bidirectional else 1)
    widths = [w.inputs] + [width] * (w.layers - 1)
    if w.cell == "dnn":
        body = [m for n in widths for m in (nn.Linear(n, w.hidden), nn.Sigmoid())]
    elif w.cell == "ln_lstm":
        cell = torch.compile(ln_cell, dynamic=False) if compiled else ln_cell
        body = [LayerNormLSTM(n, w, cell) for n in widths]
    elif w.cell == "gru":
        body = [Outputs(nn.GRU(w.inputs, w.hidden, w.layers))]
    else:
        options = {"proj_size": w.projection, "bidirectional": w.bidirectional}
        body = [Outputs(nn.LSTM(w.inputs, w.hidden, w.layers, **options))]
    return nn.Sequential(*body, nn.Linear(width, w.classes))


def make_step(w, mode):
    model = build(w, mode == "compile")
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
    x, y = torch.randn(w.steps, w.batch, w.inputs), torch.randint(w.classes, (w.steps * w.batch,))

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x).flatten(0, 1), y).backward()
        optimizer.step()

    return step


def median_ms(step):
    times = []
    while len(times) < 7 or sum(times[2:]) < 1:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[2:])


def best_flops():
    a = np.ones((2048, 2048), np.float32)
    ms = min(median_ms(lambda m=m: m @ m) for m in (a, torch.from_numpy(a)))
    return 2 * 2048**3 / (ms / 1e3)


def flops(w):
    """Three products per weight and frame; the first layer needs no gradient for its input."""
    weights = sum(p.numel() for name, p in build(w, False).named_parameters() if "weight" in name)
    first = w.inputs * w.hidden * {"dnn": 1, "gru": 3}.get(w.cell, 4) * (2 if w.bidirectional else 1)
    return 2 * (3 * weights - first) * w.steps * w.batch


if __name__ == "__main__":
    rate = best_flops()
    for name in sys.argv[1:] or WORKLOADS:
        workload = WORKLOADS[name]
        for mode in ["default", "compile"] if workload.cell == "ln_lstm" else ["default"]:
            torch.compiler.reset()
            ms, floor = median_ms(make_step(workload, mode)), 1e3 * flops(workload) / rate
            print(
                json.dumps({"workload": name, "mode": mode, "ms": round(ms, 3), "floor_ms": round(floor, 1)}),
                flush=True,
            )
