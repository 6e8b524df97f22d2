"""A recogniser as it is used. SPLIT is one of the model's own corpus; choose settings on `valid`.

uv run python benchmarks/recognition.py live MODEL SPLIT            all of it as one stream, with pauses
uv run python benchmarks/recognition.py phrases MODEL SPLIT [MARGIN ...]   twenty of its sentences as a list
uv run python benchmarks/recognition.py times MODEL RECORDINGS TAKES     FSDD's takes, such as 0-4, with pauses
uv run python benchmarks/recognition.py search                      the search's cost, with a large made-up model
"""

import json
import string
import sys
import tempfile
import time
from pathlib import Path

import kaldialign
import numpy as np

import nervpy
from nervpy.data.recordings import AudioFile
from nervpy.recipe.recipe import Recipe
from nervpy.scoring.corpus import list_corpus
from nervpy.tasks.reading.metrics import error_rate
from nervpy.tasks.words.reading import TextReading
from nervpy.tasks.words.recognizer import Recognizer
from nervpy.tasks.words.search import Weights
from nervpy.tasks.words.vocabulary import vocabulary_of

rng = np.random.default_rng(0)


def utterances(model, split):
    """Samples and words."""
    listed, form = list_corpus(model.recipe, model.inputs)[split], model.frontend.form
    return [(each.audio.read(form), model.task.units.words(each)) for each in listed]


def with_pauses(model, takes, shortest, longest):
    """The result of a stream with faint hiss between the takes, and each take's start and end."""
    rate, stream, spans = model.frontend.form.sample_rate, model.stream(), []
    for samples in [*takes, np.zeros(0, np.float32)]:
        stream.push_audio(3e-4 * rng.standard_normal(int(rate * rng.uniform(shortest, longest)), np.float32))
        spans.append((stream.seconds, stream.seconds + len(samples) / rate))
        stream.push_audio(samples)
    stream.finish()
    return stream.result(), spans[:-1]


def live(path, split):
    audio, words = zip(*utterances(model := nervpy.load(path), split))
    result, _ = with_pauses(model, audio, 0.3, 3)
    apart = [(said, model.predict(samples)["text"].split()) for samples, said in zip(audio, words)]
    whole = [word for said in words for word in said]
    yield {"wer_live": error_rate([(whole, result["text"].split())]), "wer_apart": error_rate(apart)}


def phrases(path, split, *margins):
    found = [(samples, " ".join(words)) for samples, words in utterances(nervpy.load(path), split)]
    listed = rng.permutation(sorted({text for _, text in found}))[:20].tolist()
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "phrases.txt")).write_text("\n".join(listed))
        for changes in [{"model.phrase_margin": float(k)} for k in margins] or [{}]:
            model = nervpy.load(path, set={"model.phrases": str(file)} | changes)
            pairs = [(text, model.predict(samples)["text"]) for samples, text in found]
            right, accepted = [a == b for a, b in pairs if a in listed], [bool(b) for a, b in pairs if a not in listed]
            yield changes | {
                "right": sum(right),
                "listed": len(right),
                "accepted": sum(accepted),
                "others": len(accepted),
            }


def times(path, recordings, takes):
    model, (first, last), errors = nervpy.load(path), map(int, takes.split("-")), []
    files = [k for k in sorted(Path(recordings).glob("*.wav")) if first <= int(k.stem.split("_")[2]) <= last]
    for speaker in sorted({file.stem.split("_")[1] for file in files}):
        own = rng.permutation([file for file in files if file.stem.split("_")[1] == speaker])
        result, spans = with_pauses(model, [AudioFile(file).read(model.frontend.form) for file in own], 0.2, 1)
        spans, words = iter(spans), iter(result["words"])
        for said, heard in kaldialign.align([file.name[0] for file in own], result["text"].split(), "*"):
            span, word = said != "*" and next(spans), heard != "*" and next(words)
            if span:
                errors += np.abs(np.subtract(span, (word["start"], word["end"]))).tolist() if word else [np.inf] * 2
    yield {"boundaries": len(errors), "within_100_ms": np.mean(np.less_equal(errors, 0.1)), "median": np.median(errors)}


def search(words=20_000, frame_seconds=0.03):
    """Characters, with a fifth of the frames in doubt, and a trigram model from 100,000 sentences."""
    letters = [*string.ascii_lowercase, " "]
    known = sorted({"".join(rng.choice(letters[:-1], rng.integers(3, 10))) for _ in range(2 * words)})
    known, zipf = rng.permutation(known)[:words], 1 / np.arange(1, words + 1)
    sentences = [" ".join(each) for each in rng.choice(known, (100_100, 10), p=zipf / zipf.sum())]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text.txt").write_text("\n".join([*sentences[100:], *known]))
        table = {
            "inputs": {"text": {"source": "transcript", "units": "characters", "classes": letters}},
            "model": {"train": "", "decode": "", "lm": "text.txt"},
        }
        recipe = Recipe.restore("search", table, Path(folder, "recipe.toml"))
        (target := recipe.make_inputs()["text"]).declare()
        vocabulary = vocabulary_of(recipe, target)
    units = [k for letter in " ".join(sentences[:100]) for k in (1 + letters.index(letter), 0)]
    logits = 2 * rng.standard_normal((len(units), len(letters) + 1))
    logits[range(len(units)), units] += np.where(rng.random(len(units)) < 0.2, 5, 12)
    scores = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    recognizer = Recognizer(target, np.asarray, vocabulary, 16, Weights(0.5, 1.0), 0, frame_seconds, 1.5, None)
    for piece in (len(scores), 3):
        reading, started = TextReading(recognizer), time.process_time()
        for first in range(0, len(scores), piece):
            reading.push(scores[first : first + piece])
            reading.news()
        share = (time.process_time() - started) / (len(scores) * frame_seconds)
        wer = error_rate([(" ".join(sentences[:100]).split(), reading.result()["text"].split())])
        yield {"ngrams": len(vocabulary.grammar.arcs), "frames_a_call": piece, "share_of_real_time": share, "wer": wer}


if __name__ == "__main__":
    for line in {"live": live, "phrases": phrases, "times": times, "search": search}[sys.argv[1]](*sys.argv[2:]):
        print(json.dumps(line), flush=True)
