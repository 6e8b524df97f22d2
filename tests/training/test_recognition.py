"""Recognisers from a corpus to timed words. Each letter or phone is a tone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from helpers import RATE, tone

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.data import readers
from nervpy.data.settings import DataSettings
from nervpy.wizard.corpus_sets import listed

HERTZ = {"a": 400, "b": 900, "c": 1600, "d": 2600}
WORDS = ("ab", "ba", "cad", "dc")
LETTER, PAUSE = 0.1, 0.2
RECIPE = """
include = ["adamw"]
gconf = { epochs = 40, batch_size = 4, lrate = 0.006, threads = 1 }
data = { format = "sphinx", path = "corpus", test = "split == 'test'", valid = { speakers = ["s0"] } }
[inputs]
feats = { source = "audio", bins = 12, floor_db = -60 }
text = { source = "transcript", normalize_text = true }
[layers]
main = "conv1d(48, 9, stride=4, causal=false) >> layer_norm() >> tanh() >> splice(2) >> affine(text.classes)"
[model]
train = "(feats >> main, text) >> ctc()"
decode = "feats >> main >> softmax()"
"""


def spoken(words, pause=PAUSE):
    parts = [tone(0, PAUSE)]
    for word in words:
        parts += [*(tone(HERTZ[letter], LETTER) for letter in word), tone(0, pause)]
    return np.concatenate(parts)


def times_of(words):
    ends = np.cumsum([PAUSE + LETTER * len(word) for word in words])
    return [(end - LETTER * len(word), end) for word, end in zip(words, ends)]


def make_sphinx(root):
    rng = np.random.default_rng(0)
    (root / "etc").mkdir(parents=True)
    (root / "etc/toy.dic").write_text("".join(f"{word.upper()}  {' '.join(word.upper())}\n" for word in WORDS))
    for split, count in (("train", 72), ("test", 6)):
        ids, texts = [], []
        for take in range(count):
            words, key = rng.choice(WORDS, take % 3 + 1), f"{split}/s{take % 7}/{split}{take}"
            (root / "wav" / key).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(root / f"wav/{key}.wav", spoken(words), RATE)
            ids.append(f"{key}\n")
            texts.append(f"<s> {', '.join(words).upper()}(2) ++NOISE++ </s> ({split}{take})\r\n")
        (root / f"etc/toy_{split}.fileids").write_text("".join(ids))
        (root / f"etc/toy_{split}.transcription").write_text("".join(texts))


@pytest.fixture
def corpus():
    make_sphinx(Path("corpus"))
    Path("toy.toml").write_text(RECIPE)
    return Path("corpus")


@pytest.fixture(scope="module")
def phones(tmp_path_factory):
    """A folder with the corpus and a run."""
    folder = tmp_path_factory.mktemp("phones")
    make_sphinx(folder / "corpus")
    shutil.copy(folder / "corpus/etc/toy.dic", lexicon := folder / "own.dic")
    (folder / "toy.toml").write_text(RECIPE)
    changes = {"inputs.text.units": "phones", "model.lexicon": str(lexicon), "model.lm_order": 2}
    assert nervpy.train(folder / "toy.toml", set=changes, out=folder / "run")["test"]["wer"] == 0
    lexicon.unlink()
    return folder


def command(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.stdout


def utterances(path):
    return listed(DataSettings(format=readers.detect(path), path=path), {"audio", "transcript"})


def test_a_sphinx_corpus_gives_its_speakers_splits_and_words(corpus):
    first, *_ = found = utterances(corpus)
    assert len(found) == 78 and len(utterances(corpus / "etc/toy_test.fileids")) == 6
    assert (first.key, first.fields["speaker"], first.fields["split"]) == ("test/s0/test0", "s0", "test")
    assert first.fields["text"].lower() in WORDS
    (corpus / "wav/test/s1/test1.wav").unlink()
    assert "toy_test.fileids, line 2" in utterances(corpus)[1].problem
    (corpus / "etc/toy_test.transcription").write_text("AB (test0)\nAB BA\n")
    with pytest.raises(NervpyError, match=r"toy_test.transcription, line 2: expected the words"):
        utterances(corpus)


def test_new_takes_phones_where_the_corpus_has_a_dictionary_of_all_its_words(corpus):
    shown = nervpy.show(nervpy.new("phones", data=corpus, task="transcribe"))
    assert shown["inputs"]["text"]["classes"] == 1 + len(HERTZ) and shown["latency_ms"] <= 300
    (corpus / "etc/toy.dic").write_text("AB A B\n")
    assert 'units = "words"' in nervpy.new("words", data=corpus, task="transcribe").read_text()


def test_a_librispeech_corpus_is_read_at_any_level():
    for subset, speaker in (("train-clean-5", 19), ("train-clean-5", 26), ("dev-clean", 84)):
        (chapter := Path(f"LibriSpeech/{subset}/{speaker}/7")).mkdir(parents=True)
        (chapter / f"{speaker}-7.trans.txt").write_text(f"{speaker}-7-0 AB BA\n{speaker}-7-1 DC\n")
        soundfile.write(chapter / f"{speaker}-7-0.flac", spoken(["ab", "ba"]), RATE)
    for path, count in (("LibriSpeech", 6), ("LibriSpeech/train-clean-5", 4), ("LibriSpeech/train-clean-5/19/7", 2)):
        whole, lost, *_ = found = utterances(Path(path))
        assert len(found) == count and "no audio file" in lost.problem
        assert [whole.fields[k] for k in ("speaker", "split", "text")] == ["19", "train", "AB BA"]


def test_a_checkpoint_carries_its_lexicon_its_model_and_their_weights(phones):
    model = nervpy.load(phones / "run")
    assert model.recipe.model.lm_weight is not None and model.task.recognizer.vocabulary.has_lm
    said = ["cad", "ab", "dc"]
    result = model.predict(spoken(said))
    assert result["text"] == "cad ab dc" and min(word["confidence"] for word in result["words"]) > 0.5
    assert np.allclose([(word["start"], word["end"]) for word in result["words"]], times_of(said), atol=0.03)
    stream = model.stream()
    for piece in np.array_split(spoken(said), 17):
        stream.push_audio(piece)
    stream.finish()
    assert [word | {"confidence": 0} for word in stream.result()["words"]] == [
        word | {"confidence": 0} for word in result["words"]
    ]


def test_phrases_and_captions_on_the_command_line(phones):
    Path("phrases.txt").write_text("Ab, ba!\ncad\n")
    for name, words in (("yes", ["ab", "ba"]), ("no", ["dc", "ba"])):
        soundfile.write(f"{name}.wav", spoken(words), RATE)
    printed = command("predict", phones / "run", "yes.wav", "no.wav", "--set", "model.phrases=phrases.txt")
    assert printed == "yes.wav\tab ba\nno.wav\t(none of the phrases)\n"
    command("predict", phones / "run", "yes.wav", "-o", "yes.srt")
    assert Path("yes.srt").read_text() == "1\n00:00:00,200 --> 00:00:00,800\nab ba\n\n"
    command("predict", phones / "run", "yes.wav", "no.wav", "-o", "both.vtt")
    assert Path("both/no.vtt").read_text().endswith("\ndc ba\n\n")
    command("predict", phones / "run", phones / "corpus/etc/toy_test.fileids", "-o", "all.ctm")
    assert Path("all.ctm").read_text().startswith("test/s0/test0 1 0.20 0.") and "95% interval" in command(
        "eval", phones / "run"
    )


def test_alignments_train_a_hybrid_model_that_the_same_search_decodes(phones, corpus):
    for each in nervpy.align(phones / "run", corpus, "words.ctm"):
        said = [word["word"] for word in each["words"]]
        assert np.allclose([(word["start"], word["end"]) for word in each["words"]], times_of(said), atol=0.03)
        assert "".join(unit["unit"] for unit in each["units"]).lower() == "sil".join(["", *said, ""])
    assert json.loads(command("align", phones / "run", corpus, "-o", "phones.mlf", "--json"))["utterances"] == 78
    changes = {
        "data.mlf": "phones.mlf",
        "layers.main": "splice(2) >> affine(32) >> relu() >> affine(phone.classes)",
        "model.train": "(feats >> main, phone) >> softmax_ce()",
        "model.lexicon": "corpus/etc/toy.dic",
        "model.lm_order": 1,
        "gconf.epochs": 8,
    }
    Path("toy.toml").write_text(RECIPE.replace("[layers]", 'phone = { source = "alignment" }\n[layers]'))
    result = nervpy.train("toy.toml", set=changes)
    assert result["test"]["wer"] == 0 and nervpy.load(result["model"]).task.name == "hybrid"
    assert len(nervpy.align(result["model"], corpus / "etc/toy_test.fileids")) == 6


def test_a_transcript_that_cannot_be_aligned_is_named_and_nothing_is_written(phones, corpus):
    (corpus / "etc/toy_test.fileids").write_text("test/s0/test0\ntest/s1/test1\n")
    (corpus / "etc/toy_test.transcription").write_text(f"AB XY (test0)\n{'CAD ' * 40} (test1)\n")
    with pytest.raises(NervpyError, match=r"(?s)test0: .*cannot spell 'xy'.*test1: .*too few for its transcript"):
        nervpy.align(phones / "run", corpus, "words.ctm")
    assert not Path("words.ctm").exists()


@pytest.mark.parametrize("units", ["characters", "subwords"])
@pytest.mark.slow
def test_other_units_with_and_without_a_vocabulary(corpus, units):
    result = nervpy.train("toy.toml", set={"inputs.text.units": units, "inputs.text.subwords": 9})
    Path("words.txt").write_text("\n".join(WORDS))
    assert result["test"]["wer"] == nervpy.eval(result["model"], set={"model.lexicon": "words.txt"})["wer"] == 0
    assert nervpy.load(result["model"]).predict(spoken(["dc", "cad"]))["text"] == "dc cad"
