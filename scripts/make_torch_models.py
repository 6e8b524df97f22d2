"""Saves small random PyTorch models with their outputs, to test `nervpy import`. Needs torch and safetensors."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).parent.parent / "tests" / "fixtures" / "torch-models"
CELLS = {
    "lstm": lambda: torch.nn.LSTM(5, 6, num_layers=3),
    "lstmp": lambda: torch.nn.LSTM(5, 7, proj_size=3, bidirectional=True),
    "gru": lambda: torch.nn.GRU(5, 3, num_layers=2, bidirectional=True),
    "rnn": lambda: torch.nn.RNN(5, 6, nonlinearity="relu", bias=False),
}

FOLDER.mkdir(exist_ok=True)
torch.manual_seed(0)
x, outputs = torch.randn(9, 5), {}
for name, make in CELLS.items():
    model = torch.nn.ModuleDict({"encoder": make(), "head": torch.nn.Linear(6, 4)})
    outputs[name] = model["head"](model["encoder"](x)[0]).detach().numpy()
    save_file(model.state_dict(), FOLDER / f"{name}.safetensors")
np.savez(FOLDER / "outputs.npz", x=x.numpy(), **outputs)
