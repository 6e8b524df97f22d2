"""PyTorch's side of pieces.py: both passes of the layers that it has, on one thread."""

import json
import statistics
import sys
import time

import torch
from torch import nn
from torch.nn import functional


def layers(steps, streams, width):
    classes, labels = torch.randint(width, (steps * streams,)), torch.randint(1, width, (streams, steps * 2 // 3))
    lengths, norm = ([steps] * streams, [steps * 2 // 3] * streams), nn.BatchNorm1d(width)
    recurrent = {name: getattr(nn, name.upper())(width, width) for name in ("rnn", "gru", "lstm")}
    return {name: lambda x, cell=cell: cell(x)[0] for name, cell in recurrent.items()} | {
        "affine": nn.Linear(width, width),
        "batch_norm": lambda x: norm(x.flatten(0, 1)),
        "ctc": lambda x: functional.ctc_loss(x.log_softmax(2), labels, *lengths, zero_infinity=True),
        "dropout": nn.Dropout(),
        "layer_norm": nn.LayerNorm(width),
        "max_pool": lambda x: x.amax(0),
        "mean_pool": lambda x: x.mean(0),
        "relu": torch.relu,
        "sigmoid": torch.sigmoid,
        "softmax": lambda x: x.softmax(2),
        "softmax_ce": lambda x: functional.cross_entropy(x.flatten(0, 1), classes),
        "tanh": torch.tanh,
    }


def median_ms(layer, shape):
    x, times = torch.randn(*shape, requires_grad=True), []
    error = torch.ones_like(layer(x))
    while len(times) < 5 or sum(times[1:]) < 0.1:
        x.grad, started = None, time.perf_counter()
        layer(x).backward(error)
        times.append(time.perf_counter() - started)
    return round(1e3 * statistics.median(times[1:]), 3)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sizes = json.loads(sys.argv[1])
    for name in layers(*sizes[0]):
        print(json.dumps({"layer": name, "ms": [median_ms(layers(*size)[name], size) for size in sizes]}))
