"""Filterbank features with up to one order of deltas, from an export's notes and NumPy alone."""

import wave

import numpy as np


def features(path, notes):
    (settings,) = notes["features"].values()
    supported = {
        "features": ["fbank"],
        "deltas": [0, 1],
        "splice": [0],
        "label_delay": [0],
        "remove_dc": [True],
        "normalize": ["global", "running"],
    }
    if others := [key for key, values in supported.items() if settings.get(key) not in values]:
        raise SystemExit(f"this example does not cover the model's {others}")
    with wave.open(path) as file:
        if (file.getsampwidth(), file.getnchannels(), file.getframerate()) != (2, 1, settings["sample_rate"]):
            raise SystemExit(f"{path}: must be 16-bit mono at {settings['sample_rate']} Hz")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(float)
    frames = np.lib.stride_tricks.sliding_window_view(samples, settings["window_samples"])[:: settings["shift_samples"]]
    frames = frames - frames.mean(1, keepdims=True)
    frames = frames - settings["preemphasis"] * np.hstack([frames[:, :1], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * settings["window_values"], settings["fft_size"])) ** 2
    x = np.log(np.maximum(power @ settings["mel_matrix"], np.finfo(np.float32).eps))
    if "log_floor" in settings:  # its last number is for the frame's energy
        x = np.maximum(x, settings["log_floor"][:-1])
    if settings["deltas"]:
        padded = np.pad(x, ((2, 2), (0, 0)), "edge")
        x = np.hstack([x, sum(k * padded[2 + k :][: len(x)] for k in (-2, -1, 1, 2)) / 10])
    x = x - settings["mean"]
    if settings["normalize"] == "running":
        x -= x.cumsum(0) / (np.arange(1, len(x) + 1) + settings["prior_frames"])[:, None]
    return (x / settings["deviation"]).astype(np.float32)
