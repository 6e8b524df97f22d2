"""PyTorch's training step on the workloads of `nervpy bench`, in each mode. It needs only torch and numpy.

    python benchmarks/torch_step.py cpu|cuda [WORKLOAD ...]

A workload may also be a JSON object with the fields of `Workload`. TORCH_MODES lists the only modes to time.
"""

import json
import os
import statistics
import sys
import time
from dataclasses import dataclass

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
    lengths: list[int] | None = None  # where they are unequal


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
    def __init__(self, rnn, lengths):
        super().__init__()
        self.rnn, self.lengths = rnn, lengths

    def forward(self, x):
        if not self.lengths:
            return self.rnn(x)[0]
        packed = nn.utils.rnn.pack_padded_sequence(x, self.lengths, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0])[0]


def build(w, mode):
    lengths = w.lengths if mode == "packed" else None
    width = (w.projection or w.hidden) * (2 if w.bidirectional else 1)
    widths = [w.inputs] + [width] * (w.layers - 1)
    if w.cell == "dnn":
        body = [m for n in widths for m in (nn.Linear(n, w.hidden), nn.Sigmoid())]
    elif w.cell == "ln_lstm":
        cell = torch.compile(ln_cell, dynamic=False) if "compile" in mode else ln_cell
        body = [LayerNormLSTM(n, w, cell) for n in widths]
    elif w.cell in ("gru", "rnn"):
        body = [Outputs(getattr(nn, w.cell.upper())(w.inputs, w.hidden, w.layers), lengths)]
    else:
        options = {"proj_size": w.projection, "bidirectional": w.bidirectional}
        body = [Outputs(nn.LSTM(w.inputs, w.hidden, w.layers, **options), lengths)]
    return nn.Sequential(*body, nn.Linear(width, w.classes))


def make_step(w, device, mode):
    torch.backends.cuda.matmul.allow_tf32 = "tf32" in mode
    model = build(w, mode).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
    x, y = torch.randn(w.steps, w.batch, w.inputs), torch.randint(w.classes, (w.steps, w.batch))
    y[torch.arange(w.steps)[:, None] >= torch.tensor(w.lengths or w.steps).expand(w.batch)] = -100  # not scored
    x, y = x.to(device), y.flatten().to(device)

    def step():
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16 if device == "cuda" else torch.bfloat16, enabled="16" in mode):
            loss = nn.functional.cross_entropy(model(x).flatten(0, 1), y)
        loss.backward()
        optimizer.step()

    if "graph" not in mode:
        return step
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    graph.keep_alive = step
    return graph.replay


def median_ms(step, device="cpu"):
    times, calls = [], 5 if device == "cuda" else 1
    while len(times) < 7 or calls * sum(times[2:]) < 1:
        start = time.perf_counter()
        for _ in range(calls):
            step()
        getattr(torch, device).synchronize()
        times.append((time.perf_counter() - start) / calls)
    return 1e3 * statistics.median(times[2:])


def modes(w, device):
    if device == "cuda":
        return ["default", "tf32+graph", "fp16", "fp16+graph"] + ["tf32+compile+graph"] * (w.cell == "ln_lstm")
    found = ["default"] + ["compile"] * (w.cell == "ln_lstm") + ["packed"] * bool(w.lengths)
    return found + [f"{mode}+bf16" for mode in found if torch.cpu._is_avx512_bf16_supported()]


if __name__ == "__main__":
    device, *names = sys.argv[1:]
    chosen = os.environ.get("TORCH_MODES")
    for name in names or WORKLOADS:
        workload = WORKLOADS.get(name) or Workload(**json.loads(name))
        for mode in chosen.split(",") if chosen else modes(workload, device):
            torch.compiler.reset()
            if device == "cuda":
                torch.cuda.reset_peak_memory_stats()
            line = {
                "workload": name,
                "mode": mode,
                "ms": round(median_ms(make_step(workload, device, mode), device), 3),
            }
            if device == "cuda":
                line["peak_mb"] = torch.cuda.max_memory_allocated() // 10**6
            print(json.dumps(line), flush=True)
