"""Scores a model of FSDD's digits as its user would hear it: among pauses, over noise floors, and live.

    python benchmarks/microphone.py MODEL RECORDINGS [test|valid]

The floors come from a generator that training does not use. Their levels are RMS, in dBFS.
"""

import sys
from functools import cache
from pathlib import Path

import kaldialign
import numpy as np
import soundfile

import nervpy
from nervpy.tasks.reading.metrics import si_sdr

RATE = 8000
TAKES = {"test": range(5), "valid": range(45, 50)}
FLOORS = (("zeros", 0), ("hiss", -80), ("hiss", -60), ("hiss", -50), ("pink", -50), ("rumble", -40), ("hum", -45))
SLOPES = {"hiss": 0, "pink": 0.5, "rumble": 1}
LOOP = 1 << 21
rng = np.random.default_rng(0)


@cache
def loop_of(kind):
    if kind == "hum":
        signal = sum(np.sin(2 * np.pi * 50 * k * np.arange(LOOP) / RATE) / k for k in (1, 2, 3, 5))
    else:
        colour = np.maximum(np.fft.rfftfreq(LOOP, 1 / RATE), 10) ** -SLOPES[kind]
        signal = np.fft.irfft(np.fft.rfft(rng.standard_normal(LOOP)) * colour)
    return np.float32(signal / signal.std())


def floor(kind, level, samples):
    if kind == "zeros":
        return np.zeros(samples, np.float32)
    return loop_of(kind).take(rng.integers(LOOP) + np.arange(samples), mode="wrap") * np.float32(10 ** (level / 20))


def pause(kind, level, shortest, longest):
    return floor(kind, level, int(rng.uniform(shortest, longest) * RATE))


def right(model, takes, around):
    return np.mean([model.predict(np.concatenate([around(), x, around()]))["label"] == y for x, y in takes])


def classifier(model, takes):
    yield "as recorded", f"{right(model, takes, lambda: floor('zeros', 0, 0)):.2%}"
    for each in FLOORS:
        yield f"0.1 to 3 s of {each}", f"{right(model, takes, lambda each=each: pause(*each, 0.1, 3)):.2%}"
    share = right(model, takes[::3], lambda: pause(*FLOORS[rng.integers(len(FLOORS))], 50, 70))
    yield "a minute of any, every third take", f"{share:.2%}"
    under = [(x + floor("hiss", -60, len(x)), y) for x, y in takes]
    yield "hiss at -60 throughout", f"{right(model, under, lambda: pause('hiss', -60, 0.1, 3)):.2%}"


def live(model, takes, between, hours_before=0):
    """The result of one stream, and the second at which each take begins."""
    stream = model.stream()
    for _ in range(60 * hours_before):
        stream.push_audio(between(60, 60))
    starts = []
    for samples, _ in takes:
        stream.push_audio(between())
        starts.append(stream.seconds)
        stream.push_audio(samples)
    stream.push_audio(between())
    stream.finish()
    return stream.result(), starts


def streams(model, takes, shortest, longest):
    for each, hours in [*((each, 0) for each in FLOORS), (FLOORS[0], 1), (FLOORS[2], 1)]:
        name = f"{shortest} to {longest} s of {each}" + ", after an hour of it" * hours
        yield name, *live(model, takes, lambda a=shortest, b=longest, each=each: pause(*each, a, b), hours)


def transcriber(model, takes):
    for shortest, longest in ((0.05, 0.5), (0.1, 10)):
        for name, result, _ in streams(model, takes, shortest, longest):
            errors = kaldialign.edit_distance([y for _, y in takes], result["text"].split())
            yield name, f"{errors['total'] / len(takes):.2%} word errors ({errors['ins']} inserted)"


def spotter(model, takes):
    keywords = sum(y in model.labels for _, y in takes)
    for name, result, starts in streams(model, takes, 1, 3):
        heard = {(np.searchsorted(starts, event["seconds"]) - 1, event["keyword"]) for event in result["events"]}
        found = sum(takes[k][1] == word for k, word in heard)
        yield name, f"{found} of {keywords} found, {len(result['events']) - found} false alarms"


def enhancer(model, takes):
    """The gain within the word, at 0 dB of pink noise."""
    cases = {
        "no pause": (0, 0),
        "2 s of zeros": (2, 0),
        "30 s of zeros": (30, 0),
        "2 s of it": (0, 2),
        "30 s of it": (0, 30),
    }
    for name, (zeros, noise) in cases.items():
        gains = []
        for clean, _ in takes[::3]:
            noisy = floor("pink", 20 * np.log10(clean.std()), noise * RATE + len(clean))
            noisy[noise * RATE :] += clean
            enhanced = model.predict(np.pad(noisy, (zeros * RATE, 0)))["audio"][-len(clean) :]
            gains.append(si_sdr(enhanced, clean) - si_sdr(noisy[-len(clean) :], clean))
        yield f"after {name}", f"{np.mean(gains):.2f} dB"


def main(path, recordings, split="test"):
    model = nervpy.load(path)
    files = [file for file in sorted(Path(recordings).glob("*.wav")) if int(file.stem.split("_")[2]) in TAKES[split]]
    takes = [(soundfile.read(files[k], dtype="float32")[0], files[k].name[0]) for k in rng.permutation(len(files))]
    trials = {"label": classifier, "text": transcriber, "events": spotter, "audio": enhancer}
    (trial,) = (trials[key] for key in model.predict(takes[0][0]) if key in trials)
    for name, figure in trial(model, takes):
        print(f"{name:58}{figure}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
