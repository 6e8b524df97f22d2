"""An enhancer's gain in SI-SDR at 0 dB on FSDD, beside a Wiener filter's.

    uv run python benchmarks/enhancement.py MODEL RECORDINGS [valid]

The noise is drawn here, not by the generator that training uses. Scores the test takes, or else takes 45 to 49.
"""

import json
import sys
from pathlib import Path

import numpy as np
import soundfile

import nervpy
from nervpy.data.stft import STFT
from nervpy.tasks.reading.metrics import si_sdr

RATE = 8000


def unit(x):
    return x / np.sqrt(np.mean(x**2))


def colored(slope, size, rng):
    hertz = np.fft.rfftfreq(size, 1 / RATE)
    return unit(
        np.fft.irfft(np.fft.rfft(rng.standard_normal(size)) * (hertz > 0) * np.maximum(hertz, 1) ** -slope, size)
    )


def hum(size, rng):
    angle = 2 * np.pi * rng.choice([50, 60]) * np.arange(size) / RATE
    return unit(sum(rng.random() * np.sin(k * angle + 2 * np.pi * rng.random()) / k for k in range(1, 7)))


def noise(kind, size, rng, speech):
    if kind in ("white", "pink"):
        return colored(0.5 * (kind == "pink"), size, rng)
    if kind == "babble":
        others = (speech[k] for k in rng.integers(len(speech), size=6))
        return sum(unit(np.resize(np.roll(other, rng.integers(len(other))), size)) for other in others)
    mix = rng.dirichlet(np.ones(4)) ** 0.5 @ [*(colored(slope, size, rng) for slope in (0, 0.5, 1)), hum(size, rng)]
    decibels = 6 * np.sin(2 * np.pi * (rng.uniform(1, 3) * np.arange(size) / RATE + rng.random()))
    return mix * 10 ** (decibels / 20) if kind == "changing" else mix


def wiener(noisy, noise_power):
    """The decision-directed filter of Ephraim and Malah, given the noise's true mean spectrum."""
    stft = STFT(256, 128)
    spectrum, speech_power = stft.forward(noisy), 0.0
    for frame in spectrum:
        ratio = 0.9 * speech_power / noise_power + 0.1 * np.maximum(np.abs(frame) ** 2 / noise_power - 1, 0)
        frame *= np.maximum(ratio / (1 + ratio), 0.05)
        speech_power = np.abs(frame) ** 2
    return stft.inverse(spectrum, len(noisy))


def main(path, root, split="test"):
    model, takes = nervpy.load(path), range(5) if split == "test" else range(45, 50)
    speech = [
        soundfile.read(file)[0] for file in sorted(Path(root).glob("*.wav")) if int(file.stem.split("_")[2]) in takes
    ]
    for kind in ("mixes", "white", "pink", "changing", "babble"):
        rng, gains = np.random.default_rng(0), []
        for clean in speech:
            added = unit(noise(kind, len(clean), rng, speech)) * np.sqrt(np.mean(clean**2))
            noisy, power = clean + added, np.mean(np.abs(STFT(256, 128).forward(added)) ** 2, 0) + 1e-12
            outputs = model.predict(noisy)["audio"], wiener(noisy, power)
            gains.append([si_sdr(output, clean) - si_sdr(noisy, clean) for output in outputs])
        ours, theirs = np.mean(gains, 0).round(2).tolist()
        print(json.dumps({"noise": kind, "gain_db": ours, "wiener_gain_db": theirs}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
