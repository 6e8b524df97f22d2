"""Lexicons, language models, phrases, word times and captions, on made-up frames."""

import gzip
import itertools
import json
import math
import re
import tracemalloc
from collections import Counter
from pathlib import Path

import arpa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nervpy import NervpyError
from nervpy.data.spoken_text import normalized
from nervpy.kernels.cpu.beam import follow
from nervpy.predicting import captions
from nervpy.recipe.recipe import Recipe
from nervpy.tasks.words import errors
from nervpy.tasks.words.arpa import read_arpa
from nervpy.tasks.words.estimation import estimate
from nervpy.tasks.words.grammar import END, START
from nervpy.tasks.words.reading import TextReading
from nervpy.tasks.words.recognizer import Recognizer
from nervpy.tasks.words.search import Weights
from nervpy.tasks.words.vocabulary import vocabulary_of

RATE, FRAME = 8000, 0.04
ARPA = """A remark, before \\data\\ begins.

\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-1.0 <unk>
-99 <s> -0.5
-0.7 </s>
-0.5 ab -0.25
-0.9 b -0.1

\\2-grams:
-0.2 <s> ab
-0.1 ab b

\\end\\
"""


def recognizer(units, classes, beam=8, weights=Weights(), endpoint=1.0, **files):  # noqa: B008
    """Each keyword is a key of [model], with the name and the text of its file."""
    for name, text in files.values():
        Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    table = {
        "inputs": {"text": {"source": "transcript", "units": units, "classes": list(classes)}},
        "model": {"train": "", "decode": ""} | {key: name for key, (name, _) in files.items()},
    }
    recipe = Recipe.restore("test", table, Path("test.toml").absolute())
    (target,) = recipe.make_inputs().values()
    target.declare()
    return Recognizer(target, np.log, vocabulary_of(recipe, target), beam, weights, 4.0, FRAME, endpoint, RATE)


def heard(recognizer, probabilities, samples=None):
    reading = TextReading(recognizer)
    if samples is not None:
        reading.hear(samples)
    for piece in np.array_split(probabilities, 3):
        reading.push(piece)
    return reading.result()


def spoken(classes, units, doubt=1e-5):
    """A frame for each unit; a dot is the blank."""
    return doubt + np.eye(len(classes) + 1)[[0 if unit == "." else 1 + list(classes).index(unit) for unit in units]]


def sentence_score(vocabulary, grammar, words):
    total, context = 0, follow(tuple(grammar), 0, START)[1]
    for number in [*map(vocabulary.index, words), END]:
        score, context = follow(tuple(grammar), context, number)
        total += score
    return total


def sequence_totals(probabilities):
    totals, (frames, classes) = Counter(), probabilities.shape
    for path in itertools.product(range(classes), repeat=frames):
        totals[tuple(k for k, _ in itertools.groupby(path) if k)] += probabilities[range(frames), path].prod()
    return totals


def test_greedy_merges_repeats_and_drops_blanks():
    assert heard(recognizer("words", "ab", 1), spoken("ab", "aa.abb."))["text"] == "a a b"


@given(st.integers(0, 10_000), st.integers(1, 6))
def test_a_wide_beam_finds_the_likeliest_sequence(seed, frames):
    probabilities = np.random.default_rng(seed).dirichlet([1, 1, 1], frames)
    ((best, _),) = sequence_totals(probabilities).most_common(1)
    assert heard(recognizer("words", "ab", 200), probabilities)["text"] == " ".join(".ab"[k] for k in best)


@given(st.integers(0, 10_000), st.integers(1, 5))
def test_a_wide_beam_agrees_with_exhaustive_search_through_a_lexicon_and_a_model(seed, frames):
    rng = np.random.default_rng(seed)
    spellings = {"x": (1,), "xy": (1, 2), "same": (1, 2), "yy": (2, 2), "z": (3,), "zed": (3, 1)}
    sentences = [list(rng.choice(list(spellings), rng.integers(1, 5))) for _ in range(12)] + [list(spellings)]
    weights, probabilities = Weights(rng.uniform(0.2, 2), rng.uniform(-1, 3)), rng.dirichlet([1] * 4, frames)
    lexicon = "".join(f"{word} {' '.join('.XYZ'[k] for k in units)}\n" for word, units in spellings.items())
    text = "\n".join(map(" ".join, sentences))
    ours = recognizer("phones", "XYZ", 5000, weights, lexicon=("l.dic", lexicon), lm=("lm.txt", text))
    model, totals = estimate(sentences, 3), sequence_totals(probabilities)

    def parses(units):
        yield from [] if units else [[]]
        for word, own in spellings.items():
            yield from ([word, *rest] for rest in (parses(units[len(own) :]) if units[: len(own)] == own else ()))

    scores = {
        " ".join(words): math.log(total) + weights[0] * sentence_score(*model, words) + weights[1] * len(words)
        for units, total in totals.items()
        for words in parses(units)
    }
    assert scores[heard(ours, probabilities)["text"]] == pytest.approx(max(scores.values()), abs=1e-4)


def test_beam_search_beats_greedy_and_does_not_underflow():
    probabilities = np.tile(np.float32([[0.6, 0.4]]), (3000, 1))
    assert [heard(recognizer("words", "a", beam), probabilities[:2])["text"] for beam in (1, 2)] == ["", "a"]
    assert len(heard(recognizer("words", "a", 4), probabilities)["words"]) > 300


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_an_estimate_sums_to_one_in_every_context_and_prefers_what_it_has_seen(order):
    rng = np.random.default_rng(0)
    sentences = [list(rng.choice(list("abcdef"), rng.integers(0, 7))) for _ in range(60)] + [list("ggh")] * 9
    vocabulary, grammar = estimate(sentences, order)
    for context in range(len(grammar.shorter)):
        total = sum(math.exp(follow(tuple(grammar), context, word)[0]) for word in range(1, len(vocabulary)))
        assert total == pytest.approx(1, abs=1e-4)
    assert (sentence_score(vocabulary, grammar, "ggh") > sentence_score(vocabulary, grammar, "hgg") + 1) == (order > 1)


@pytest.mark.parametrize("seed", range(5))
def test_arpa_scores_agree_with_an_independent_reader(seed):
    rng, words = np.random.default_rng(seed), list("abcd")
    orders = [[(word,) for word in ("<s>", "</s>", *words)]]
    for _ in range(3):  # ends are often missing, as after pruning
        longer = [(*k, word) for k in orders[-1] if k[-1] != "</s>" for word in (*words, "</s>")]
        orders.append([each for each in longer if rng.random() < 0.5])
    lines = ["", "\\data\\", *(f"ngram {k}={len(each)}" for k, each in enumerate(orders, 1))]
    for k, each in enumerate(orders, 1):
        backoffs = (f"\t{rng.uniform(-1, 0.3):.4f}" * int(k < 4 and rng.random() < 0.8) for _ in each)
        lines += ["", f"\\{k}-grams:", *(f"{-rng.random():.4f}\t{' '.join(g)}{b}" for g, b in zip(each, backoffs))]
    (file := Path("model.arpa")).write_text("\n".join([*lines, "", "\\end\\", ""]))
    ours, (theirs,) = read_arpa(file), arpa.loadf(file)
    for sentence in (rng.choice(words, rng.integers(1, 9)).tolist() for _ in range(100)):
        assert sentence_score(*ours, sentence) == pytest.approx(math.log(10) * theirs.log_s(sentence), abs=1e-4)


@pytest.mark.parametrize(
    "content", [ARPA, "\ufeff" + ARPA.replace("\n", " \r\n"), gzip.compress(ARPA.encode()), ARPA.replace("ab", "AB")]
)
def test_a_model_decides_between_sounds_however_it_was_saved(content):
    frames = spoken("ab ", "a.b. .a") + spoken("ab ", "a.b. .b") * 0.8
    assert heard(recognizer("characters", "ab "), frames)["text"] == "ab a"
    assert heard(recognizer("characters", "ab ", 8, Weights(1, 0), lm=("m.lm", content)), frames)["text"] == "ab b"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\", "", "line 16: the file ends without"),
        ("-0.1 ab b", "-0.1 ab c", "line 16: 'c' is not among the 1-grams"),
        ("-0.1 ab b", "nan ab b", "line 16: expected a log probability, 2 word"),
        ("-0.1 ab b", "-0.1 ab", "line 16: expected a log"),
        ("-0.9 b", "-0,9 b", "line 12: expected a log"),
        ("ngram 2=2", "ngram 2=3", "line 14: has 2 n-grams, but"),
        ("\\2-grams:", "\\3-grams:", "line 14: expected \\2-grams:"),
        ("\n\\data\\", "", "is no ARPA file"),
    ],
)
def test_a_damaged_model_is_named_with_its_line(old, new, message):
    with pytest.raises(NervpyError, match=f"m.lm.*{re.escape(message)}"):
        recognizer("characters", "ab ", lm=("m.lm", ARPA.replace(old, new)))


@pytest.mark.parametrize("key", ["lexicon", "phrases"])
def test_a_word_that_cannot_be_spelt_is_named_with_its_line(key):
    with pytest.raises(NervpyError, match=r"words.txt, line 3: the model's characters cannot spell 'cab'"):
        recognizer("characters", "ab ", **{key: ("words.txt", "AB\n\ncab\n")})


def test_phrases_are_found_and_other_speech_is_rejected():
    ours, pause = recognizer("words", "abc", phrases=("p.txt", "a b\na b c\nc\n")), "." * 30
    result = heard(ours, spoken("abc", pause.join(["a.b", "b.a", "a", "c.c", "a.b.c"])))
    assert (result["text"], result["rejected"]) == ("a b a b c", 3)
    assert heard(ours, spoken("abc", "." * 1000)) == {"text": "", "words": [], "rejected": 0}


@pytest.mark.parametrize(("units", "classes"), [("words", ["a", "bb", "c"]), ("characters", ["a", "b", " "])])
@pytest.mark.parametrize("beam", [1, 3])
def test_a_live_transcript_repeats_only_its_end_and_is_final_at_pauses(units, classes, beam):
    ours, rng = recognizer(units, classes, beam), np.random.default_rng(0)
    frames = 0.01 + np.eye(4)[np.concatenate([[*rng.integers(4, size=300), *[0] * 30] for _ in range(4)])]
    reading, text, finals, longest = TextReading(ours), "", [], 0
    for frame in frames:
        reading.push(frame[None])
        for news in reading.news():
            text = text[: news["from"]] + news["text"]
            finals += [news["words"]] if "words" in news else []
            longest = max(longest, len(json.dumps(news)) * ("words" not in news))
    assert len(finals) == 4 and len(text) > 500 and longest < 140
    assert {"text": text, "words": list(itertools.chain(*finals))} == reading.result() == heard(ours, frames)


def test_speech_without_a_pause_is_still_cut():
    reading = TextReading(recognizer("words", "ab"))
    reading.push(spoken("ab", "ab" * 2000))
    assert sum("words" in news for news in reading.news()) == 2 and len(reading.result()["words"]) == 4000


@pytest.mark.parametrize("floor", [0, 0.003])
def test_words_take_their_times_from_the_sound_however_late_their_marks(floor):
    spans, rng = [(0.5, 0.9), (1.2, 1.5), (1.56, 2.0), (14.0, 14.4)], np.random.default_rng(0)
    samples, units = floor * rng.standard_normal(16 * RATE, np.float32), ["."] * int(16 / FRAME)
    for (start, end), mark in zip(spans, (1.0, 1.24, 1.9, 14.3)):
        samples[int(start * RATE) : int(end * RATE)] += 0.1 * rng.standard_normal(int(end * RATE) - int(start * RATE))
        units[int(mark / FRAME)] = "a"
    words = heard(recognizer("words", "a"), spoken("a", units, 1e-4) * 0.9, samples)["words"]
    assert np.allclose([(word["start"], word["end"]) for word in words], spans, atol=0.07)
    assert {word["confidence"] for word in words} == {0.9}


def test_captions_break_at_pauses_and_keep_text_as_text():
    times = [("<b>", 0.5, 1.0), ("a&b", 1.0, 1.25), ("-->", 3661.0, 3661.5)]
    words = [{"word": word, "start": start, "end": end, "confidence": 1} for word, start, end in times]
    assert captions.vtt(words, " ") == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:01.250\n&lt;b&gt; a&amp;b\n\n01:01:01.000 --> 01:01:01.500\n--&gt;\n\n"
    )
    assert captions.srt(words[:2], " ") == "1\n00:00:00,500 --> 00:00:01,250\n\u2039b\u203a a&b\n\n"
    assert captions.ctm("key", words[1:2]) == "key 1 1.00 0.25 a&b 1.00\n"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("\u201cDon\u2019t,\u201d she SAID \u2014 'twice'.", "don't she said twice"),
        ("well-known, 3.5 <UNK> [noise] ?", "well known 3.5 <unk> [noise]"),
        ("Cafe\u0301 \ufb01n \uff21 so\u00adft", "caf\u00e9 fin a soft"),
        ("\u0928\u092e\u0938\u094d\u0924\u0947\u0964", "\u0928\u092e\u0938\u094d\u0924\u0947"),
    ],
)
def test_the_normal_form(text, wanted):
    assert normalized(text) == wanted == normalized(wanted)


def test_errors_are_told_by_kind_and_by_speaker_with_an_interval():
    pairs = [("ann", "a b c", "a x c d"), ("ann", "a", "a"), ("bo", "a b c d", "a b d")] * 20
    scores = errors.scores([errors.Attempt(k, *each) for k, each in enumerate(pairs)], in_detail=True)
    assert [scores[k] for k in ("substitutions", "insertions", "deletions", "words")] == [20, 20, 20, 160]
    assert scores["wer"] == 3 / 8 and scores["wer_by_speaker"] == {"ann": 0.5, "bo": 0.25}
    assert 0.27 < scores["wer_interval"][0] < 3 / 8 < scores["wer_interval"][1] < 0.48


def test_a_search_leaves_no_memory_behind():
    searcher = recognizer("characters", "ab ", lm=("m.lm", ARPA))
    scores = np.log(np.random.default_rng(0).dirichlet(np.ones(4), 5000))
    searcher.search().push(scores)
    tracemalloc.start()
    searcher.search().push(scores)
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < 10_000
