"""The whole spoken-digit job in PyTorch: WAV files in, test accuracy out.

    python benchmarks/torch_digits.py RECORDINGS [SEED [EPOCHS]]

Trains on takes 5-44, keeps the best epoch on takes 45-49 and scores takes 0-4 once.
Prints one JSON line; `seconds` includes imports and feature extraction.
"""

# ruff: noqa: E402  (the clock starts before the imports)
import time

START = time.perf_counter()

import copy
import json
import sys
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import soundfile
import torch
from torch import nn


def fbank(path):
    samples, rate = soundfile.read(path, dtype="float32")
    options = knf.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither, options.mel_opts.num_bins = rate, 0, 40
    online = knf.OnlineFbank(options)
    online.accept_waveform(rate, (samples * 32768).tolist())
    online.input_finished()
    return torch.from_numpy(np.stack([online.get_frame(i) for i in range(online.num_frames_ready)]))


class Classifier(nn.Module):
    """Two LSTM layers of 128 cells, averaged over each utterance's own frames."""

    def __init__(self, frames):
        super().__init__()
        self.mean, self.std = frames.mean(0), frames.std(0)
        self.lstm, self.out = nn.LSTM(40, 128, 2, dropout=0.2), nn.Linear(128, 10)

    def forward(self, utterances):
        lengths = torch.tensor([len(u) for u in utterances])
        x = (nn.utils.rnn.pad_sequence(utterances) - self.mean) / self.std
        mask = (torch.arange(len(x))[:, None] < lengths)[..., None]
        return self.out((self.lstm(x)[0] * mask).sum(0) / lengths[:, None])


def score(model, data):
    model.eval()
    with torch.no_grad():
        logits, labels = model([x for x, _ in data]), torch.tensor([y for _, y in data])
    return (logits.argmax(1) == labels).float().mean().item(), -nn.functional.cross_entropy(logits, labels).item()


def batches(data, size=32):
    """Shuffled batches of similar length, so that little time goes to padding."""
    order = np.argsort([len(x) * np.random.uniform(0.8, 1.25) for x, _ in data])
    for start in np.random.permutation(range(0, len(data), size)):
        yield zip(*(data[i] for i in order[start : start + size]))


def main(root, seed=0, epochs=20):
    torch.manual_seed(seed)
    np.random.seed(seed)
    train, valid, test = [], [], []
    for path in sorted(Path(root).glob("*.wav")):
        digit, _, take = path.stem.split("_")
        (test if int(take) < 5 else valid if int(take) >= 45 else train).append((fbank(path), int(digit)))
    model = Classifier(torch.cat([x for x, _ in train]))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs * -(-len(train) // 32))
    best, best_state = (0.0, 0.0), None
    for _ in range(epochs):
        model.train()
        for x, y in batches(train):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(list(x)), torch.tensor(y)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        if (now := score(model, valid)) > best:
            best, best_state = now, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_state)
    accuracy = round(score(model, test)[0], 4)
    print(json.dumps({"epochs": epochs, "accuracy": accuracy, "seconds": round(time.perf_counter() - START, 1)}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
