"""Looking at a corpus, and using a model on one that it was not trained on."""

import os
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from corpora import htk_bytes, make_kaldi, write_alignments, write_table

import nervpy
from nervpy import NervpyError
from nervpy.data import readers
from nervpy.data.settings import DataSettings


def drafted(path):
    return tomllib.loads(nervpy.new("new", data=path).read_text())


def manifest(name, header, row, delimiter=","):
    rows = [row(file) for file in sorted(Path("tones").glob("*/*.wav"))]
    Path(name).write_text("".join(delimiter.join(map(str, cells)) + "\n" for cells in [header, *rows]))


@pytest.fixture
def hybrid():
    _, alignments = make_kaldi()
    return nervpy.train("hybrid.toml", set={"data.alignments": "kaldi/ali.ark"})["model"], alignments


def test_another_corpus_has_its_own_alignments(hybrid):
    model, alignments = hybrid
    shutil.copytree("kaldi", "other")
    write_alignments("other/ali.ark", {key: (labels + 1) % 4 for key, labels in alignments.items()})
    assert nervpy.eval(model, data="other")["accuracy"] < 0.1
    assert nervpy.eval(model, data="other", set={"data.alignments": "kaldi/ali.ark"})["accuracy"] > 0.9
    (first, *_), wanted = nervpy.predict(model, "other"), next(iter(alignments.values()))
    assert np.mean(np.array(first["labels"], int) == wanted) > 0.9


def test_predict_replaces_no_input_and_no_pipe(hybrid):
    with pytest.raises(NervpyError, match="one of the input files"):
        nervpy.predict(hybrid[0], "kaldi", out="kaldi/raw.ark", overwrite=True)
    for out in ("ark,t:x.ark", "ark,scp:x.ark,x.scp", "x.ark.gz", "ark:| gzip"):
        with pytest.raises(NervpyError, match="plain binary archives"):
            nervpy.predict(hybrid[0], "kaldi", out=out)
    os.mkfifo("pipe")
    nervpy.predict(hybrid[0], "kaldi", out="x.ark")
    with ThreadPoolExecutor() as pool:
        pool.submit(nervpy.predict, hybrid[0], "kaldi", out="pipe")
        assert Path("pipe").read_bytes() == Path("x.ark").read_bytes()


def test_export_replaces_no_file_of_the_users(trained):
    Path("mine.nerv").write_text("mine")
    with pytest.raises(NervpyError, match="overwrite=True"):
        nervpy.export(trained / "run", "mine.nerv")
    assert nervpy.export(trained / "run", "mine.nerv", overwrite=True)["bytes"] == Path("mine.nerv").stat().st_size


def test_check_lists_every_alignment_that_is_out_of_range():
    _, alignments = make_kaldi()
    write_alignments("kaldi/ali.ark", alignments | {key: alignments[key] + 5 for key in list(alignments)[:7]})
    assert len(nervpy.check("hybrid.toml")["problems"]) == 7


def test_a_class_may_be_called_train(tones):
    Path("tones/low").rename("tones/train_whistle")
    assert drafted("tones")["data"] == {"format": "folder", "path": "${root}"}


def test_a_split_column_times_in_seconds_and_an_empty_column(tones):
    sets = {"0": "test", "1": "Dev"}
    header = ["Path", "Label", "Sentence", "Split", "Start (s)", "End (s)"]
    manifest("m.txt", header, lambda f: [f, "", f.parent.name, sets.get(f.stem[-1], "train"), 0.05, 0.15], "\t")
    data = drafted("m.txt")["data"]
    assert (data["valid"], data["test"]) == ("split == 'Dev'", "split == 'test'")
    assert nervpy.predict(nervpy.train("new.toml", set={"gconf.epochs": 1})["model"], "m.txt")[0]["file"].endswith(
        "@0.05"
    )
    manifest("ms.csv", ["path", "label", "start_ms"], lambda f: [f, f.parent.name, 50])
    with pytest.raises(NervpyError, match="start_ms seems to cut the audio"):
        nervpy.new("ms", data="ms.csv")


def test_common_voices_clips(tones):
    manifest("train.tsv", ["path", "sentence"], lambda f: [f.relative_to("tones"), f.parent.name], "\t")
    Path("tones").rename("clips")
    nervpy.new("new", data="train.tsv")
    assert not nervpy.check("new.toml")["problems"]


def test_features_that_are_gone_give_way_to_the_audio(tones):
    files = {f"{file.parent.name}-{file.stem}": file.resolve() for file in sorted(Path("tones").glob("*/*.wav"))}
    Path("k").mkdir()
    write_table("k/wav.scp", files)
    write_table("k/text", {key: file.parent.name for key, file in files.items()})
    write_table("k/feats.scp", dict.fromkeys(files, "/gone/raw.ark:9"))
    assert drafted("k")["inputs"]["feats"]["source"] == "audio"


def test_own_column_names_bind_no_other_manifest_and_no_fine_tuning(tones):
    manifest("own.csv", ["clip", "kind"], lambda f: [f, f.parent.name])
    manifest("usual.csv", ["path"], lambda f: [f])
    data = {"format": "manifest", "path": "own.csv", "columns": {"audio": "clip", "label": "kind"}, "name": ""}
    changes = {f"data.{key}": value for key, value in (data | {"valid": 0.2, "test": 0.2}).items()}
    model = nervpy.train(tones, set=changes)["model"]
    assert len(nervpy.predict(model, "usual.csv")) == 36
    assert nervpy.train(nervpy.new("tuned", model, data="tones"))["test"]["accuracy"] == 1


def test_labels_of_a_namesake_in_another_folder_are_not_taken():
    for name in ("ann/a", "bob/b"):
        Path(name).parent.mkdir()
        Path(f"{name}.fbk").write_bytes(htk_bytes(np.ones((3, 2))))
    Path("x.scp").write_text("ann/a.fbk\nbob/b.fbk\n")
    Path("x.mlf").write_text('#!MLF!#\n"bob/a.lab"\nno\n.\n"labels/b.lab"\nyes\n.\n')
    request = readers.Request(DataSettings(format="htk", path=Path("x.scp")), {"y": "label"}, 1, all_as_test=True)
    first, second = readers.read(request)["test"]
    assert "has no entry" in first.problem and second.fields["label"] == "yes"


def test_a_corpus_from_a_phone_is_brought_to_a_rate_for_speech(tones):
    for file in Path("tones").glob("*/*.wav"):
        samples = soundfile.read(file)[0].repeat(6)
        soundfile.write(file, np.stack([0.001 * samples, samples], 1), 48000)
    data = drafted("tones")["data"]
    assert data["sample_rate"] == 16000 and "channel" not in data


@pytest.mark.slow
def test_an_int8_model_is_not_fine_tuned(trained):
    nervpy.quantize(trained / "run", "q.safetensors")
    with pytest.raises(NervpyError, match="fine-tune the float model"):
        nervpy.new("tuned", "q.safetensors")
