"""Every command, from the shell and from Python, on an input and on ten times as much.

uv run python benchmarks/commands.py [PART OF A NAME]
"""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from compare import NERVPY

import nervpy
from nervpy.recipe.document import bundled_folder

FILES, SECONDS, CHARACTERS, WIDTH = 300, 30, 2000, 316
ONE_EPOCH = {"gconf.epochs": 1}
numbers = itertools.count()


def fresh(suffix=""):
    return f"out{next(numbers)}{suffix}"


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def prepare():
    """Corpora named like FSDD, long recordings, and models with one and ten times the weights."""
    clips, rng = sorted((bundled_folder() / "synthetic-digits").rglob("*.flac")), np.random.default_rng(0)
    sounds = [(clip.name[0], soundfile.read(clip, dtype="float32")[0]) for clip in clips]
    for scale in (1, 10):
        Path(f"corpus{scale}").mkdir()
        for k in range(FILES * scale):
            label, samples = sounds[rng.integers(len(sounds))]
            noisy = samples + 0.003 * rng.standard_normal(len(samples))
            soundfile.write(f"corpus{scale}/{label}_s{k // 50}_{k % 50}.wav", noisy, 8000)
        rows = "".join(f"{file},{file.name[0]}\n" for file in Path(f"corpus{scale}").iterdir())
        Path(f"said{scale}.csv").write_text(f"audio,text\n{rows}")
        long = np.resize(np.concatenate([samples for _, samples in sounds]), SECONDS * scale * 8000)
        soundfile.write(f"long{scale}.wav", long, 8000)
        body = f"lstm({round(WIDTH * (scale / 10) ** 0.5)}) >> mean_pool() >> affine(label.classes)"
        Path(f"wide{scale}.toml").write_text(f'include = ["digits"]\nlayers.main = "{body}"')
        nervpy.train(f"wide{scale}.toml", out=f"wide{scale}", set=ONE_EPOCH, progress=False)
        nervpy.quantize(f"wide{scale}", f"int8-{scale}.safetensors")
        nervpy.export(f"wide{scale}", f"torch{scale}.safetensors")
    nervpy.train("fsdd", out="fsdd", set=ONE_EPOCH | {"root": "corpus1"}, progress=False)
    for recipe in ("digit-strings", "charlm", "enhance", "kws", "vad"):
        nervpy.train(recipe, out=recipe, set=ONE_EPOCH, progress=False)


def cases(n):
    """Each name, with the words of its command and the same call from Python."""
    corpus, long, wide, int8 = f"corpus{n}", f"long{n}.wav", f"wide{n}", f"int8-{n}.safetensors"
    root, beam, theirs = {"root": corpus}, {"model.beam": 8}, (f"{wide}.toml", f"torch{n}.safetensors")
    said, runs = f"said{n}.csv", ["fsdd", "kws"] * n
    yield "new", f"new @ --data {corpus}", lambda: nervpy.new(fresh(), data=corpus)
    yield "check", f"check fsdd --set root={corpus}", lambda: nervpy.check("fsdd", set=root)
    yield "train", f"train fsdd --set root={corpus}", lambda: nervpy.train("fsdd", set=root, progress=False)
    yield "eval", f"eval fsdd/ --data {corpus}", lambda: nervpy.eval("fsdd", data=corpus)
    yield "predict, files", f"predict fsdd {corpus}", lambda: nervpy.predict("fsdd", corpus)
    yield (
        "eval, with errors",
        f"eval fsdd/ --data {corpus} --errors @.csv",
        lambda: nervpy.eval("fsdd", data=corpus, errors=fresh(".csv")),
    )
    yield (
        "predict, a split",
        f"predict fsdd --split train --set root={corpus}",
        lambda: nervpy.predict(nervpy.load("fsdd", set=root), split="train"),
    )
    yield "align", f"align digit-strings {said} -o @.ctm", lambda: nervpy.align("digit-strings", said, fresh(".ctm"))
    yield "show, runs", f"show {' '.join(runs)}", lambda: nervpy.show(*runs)
    yield (
        "sweep",
        f"sweep fsdd --seeds {n} --out @ --set root=corpus1 --set gconf.epochs=1",
        lambda: nervpy.sweep("fsdd", seeds=n, out=fresh(), set=ONE_EPOCH | {"root": "corpus1"}, progress=False),
    )
    yield "plot", f"predict vad {long} --plot @.png", lambda: nervpy.plot_prediction("vad", long, fresh(".png"))
    for recipe in ("digit-strings", "kws", "vad"):
        yield f"predict, long, {recipe}", f"predict {recipe} {long}", lambda r=recipe: nervpy.predict(r, long)
    yield (
        "predict, long, beam of 8",
        f"predict digit-strings {long} --set model.beam=8",
        lambda: nervpy.predict(nervpy.load("digit-strings", set=beam), long),
    )
    yield "enhance", f"predict enhance {long} -o @.wav", lambda: nervpy.predict("enhance", long, out=fresh(".wav"))
    yield "sample", f"sample charlm --length {CHARACTERS * n}", lambda: nervpy.sample("charlm", length=CHARACTERS * n)
    yield (
        "quantize",
        f"quantize fsdd -o @.safetensors --data {corpus}",
        lambda: nervpy.quantize("fsdd", fresh(".safetensors"), data=corpus),
    )
    for model, suffix in ((wide, ".onnx"), (int8, ".tflite"), (wide, ".nerv"), (wide, ".safetensors")):
        yield f"export {suffix}", f"export {model} -o @{suffix}", lambda m=model, s=suffix: nervpy.export(m, fresh(s))
    yield (
        "import",
        f"import {' '.join(theirs)} -o @.safetensors",
        lambda: nervpy.import_model(*theirs, out=fresh(".safetensors")),
    )
    yield "load and save", f"show {wide}", lambda: nervpy.load(wide).save(fresh(".safetensors"))


def shell(words, **variables):
    command = [*NERVPY, *words.replace("@", fresh()).split()]
    return timed(lambda: subprocess.run(command, env=os.environ | variables, capture_output=True, check=True))


def uncached(work):
    """The best of two, with the kernels compiled and no features kept."""
    times = []
    for _ in range(2):
        shutil.rmtree(os.environ["NERVPY_CACHE"], ignore_errors=True)
        times.append(work())
    return round(min(times), 3)


def commands(part):
    for small, large in zip(cases(1), cases(10)):
        if part in small[0]:
            python = [uncached(lambda call=call: timed(call)) for _, _, call in (small, large)]
            line = [uncached(lambda words=words: shell(words)) for _, words, _ in (small, large)]
            growth = round(max(python[1] / python[0], line[1] / line[0]), 1)
            yield {"command": small[0], "shell_s": line, "python_s": python, "growth": growth}


def starts(part):
    one = f"predict fsdd {next(Path('corpus1').iterdir())}"
    for name, words in (
        ("start, --help", "--help"),
        ("start, predict one file", one),
        ("start, train", "train digits"),
    ):
        if part in name:
            cold = shell(words, NUMBA_CACHE_DIR=fresh())
            yield {"command": name, "cold_s": round(cold, 2), "warm_s": uncached(lambda words=words: shell(words))}


def main(part=""):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["NERVPY_CACHE"] = str(Path(folder, "cache"))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed nervpy does not compile its source at each start
        prepare()
        for line in itertools.chain(commands(part), starts(part)):
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
