"""Records PyTorch's outputs and gradients in tests/fixtures/torch.npz, so that the tests need no PyTorch.

python scripts/make_torch_fixture.py        (in an environment with torch and numpy)
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

LENGTHS, INPUTS, SIZE = [4, 9, 1, 9, 6], 3, 6
LIVE = (torch.arange(max(LENGTHS))[:, None] < torch.tensor(LENGTHS))[..., None]
arrays, cases = {}, {}


def record(name, kind, options, inputs, output, params, lengths=(LENGTHS,)):
    """`params` maps nervpy's names to functions from a getter (of values, or of gradients) to nervpy's layout."""
    error = torch.randn_like(output)
    (output * error).sum().backward()
    cases[name] = {"type": kind, "options": options, "lengths": lengths}
    rows = {"output": output, "error": error, "input_error": inputs[0].grad}
    rows |= {f"input/{k}": x for k, x in enumerate(inputs)}
    rows |= {f"param/{id}": view(lambda p: p) for id, view in params.items()}
    rows |= {f"gradient/{id}": view(lambda p: p.grad) for id, view in params.items()}
    arrays.update({f"{name}/{key}": x.detach().reshape(-1, x.shape[-1]).numpy() for key, x in rows.items()})


def sequences(width=INPUTS):
    return torch.randn(max(LENGTHS), len(LENGTHS), width, requires_grad=True)


def recurrent(name, kind, module, **options):
    x, params = sequences(), {}
    for prefix, suffix in [("", "l0"), ("back_", "l0_reverse")][: 1 + module.bidirectional]:
        w, r, b, second_bias, w_p = (
            getattr(module, f"{k}_{suffix}", None)
            for k in ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
        )
        second_bias.data[: 2 * SIZE if kind == "gru" else None] = 0  # nervpy has one bias, but for the GRU's candidate
        views = {"w": lambda get, w=w: get(w).T, "r": lambda get, r=r: get(r).T, "b": lambda get, b=b: get(b)}
        if kind == "gru":
            views["b_n"] = lambda get, b=second_bias: get(b)[2 * SIZE :]
        if w_p is not None:
            views["w_p"] = lambda get, w=w_p: get(w).T
        params |= {prefix + id: view for id, view in views.items()}
    y = pad_packed_sequence(module(pack_padded_sequence(x, LENGTHS, enforce_sorted=False))[0])[0]
    record(name, kind, {"size": SIZE, **options}, [x], y, params)


def convolution(name, module, left, **options):
    x, span, stride = sequences(), (module.kernel_size[0] - 1) * module.dilation[0], module.stride[0]
    y = module(functional.pad((x * LIVE).permute(1, 2, 0), (left, span - left))).permute(2, 0, 1) * LIVE[::stride]
    params = {"ltp": lambda get: get(module.weight).permute(2, 1, 0), "bp": lambda get: get(module.bias)}
    record(name, "conv1d", options, [x], y, params)


def ctc():
    x, counts = sequences(4), [2, 4, 0, 5, 3]
    labels = torch.tensor([[1, 1, 0, 0, 0], [3, 3, 2, 3, 0], [0] * 5, [1, 2, 3, 2, 1], [2, 2, 2, 0, 0]])
    loss = functional.ctc_loss(x.log_softmax(2), labels, LENGTHS, counts, reduction="none")
    record("ctc", "ctc", {}, [x, labels.T[..., None]], loss[:, None], {}, (LENGTHS, counts))


def sigmoid_ce():
    x, target = sequences(), torch.rand(*LIVE.shape[:2], INPUTS)
    loss = functional.binary_cross_entropy_with_logits(x, target, reduction="none").mean(2, keepdim=True)
    record("sigmoid_ce", "sigmoid_ce", {}, [x, target], loss * LIVE, {})


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    recurrent("lstm", "lstm", nn.LSTM(INPUTS, SIZE))
    recurrent("blstm", "lstm", nn.LSTM(INPUTS, SIZE, bidirectional=True), direction="both")
    recurrent("lstmp", "lstm", nn.LSTM(INPUTS, SIZE, proj_size=4), projection=4)
    recurrent("gru", "gru", nn.GRU(INPUTS, SIZE, bidirectional=True), direction="both")
    recurrent("rnn", "rnn", nn.RNN(INPUTS, SIZE))
    recurrent("relu_rnn", "rnn", nn.RNN(INPUTS, SIZE, nonlinearity="relu"), activation="relu")
    convolution("causal", nn.Conv1d(INPUTS, 4, 3, stride=2), 2, size=4, kernel=3, stride=2)
    depthwise = nn.Conv1d(INPUTS, INPUTS, 3, dilation=2, groups=INPUTS)
    convolution("depthwise", depthwise, 2, kernel=3, dilation=2, causal=False, depthwise=True)
    ctc()
    sigmoid_ce()
    np.savez_compressed(Path(__file__).parent.parent / "tests/fixtures/torch.npz", cases=json.dumps(cases), **arrays)
