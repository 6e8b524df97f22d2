import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from corpora import htk_bytes, make_kaldi, write_alignments, write_table
from helpers import RATE, close, shared

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.data import readers
from nervpy.data.audio import AudioFormat
from nervpy.data.mel import MelAnalyzer, MelSettings
from nervpy.data.settings import ColumnSettings, DataSettings


def listed(path, *sources, **settings):
    settings = DataSettings(format=readers.detect(Path(path)), path=Path(path), **settings)
    return readers.read(readers.Request(settings, {k: k for k in sources}, 1, all_as_test=True))["test"]


def causes(recipe, **changes):
    return {each["key"]: each["cause"] for each in nervpy.check(recipe, set=changes)["problems"]}


def lay_out(form):
    """The tones in another form. Returns its path."""
    files = {f"{file.parent.name}-{file.stem}": file for file in sorted(Path("tones").glob("*/*.wav"))}
    labels, folder = {key: file.parent.name for key, file in files.items()}, Path("data/é b")
    folder.mkdir(parents=True)
    if form == "kaldi":
        write_table(folder / "wav.scp", files)
        write_table(folder / "text", labels)
    elif form == "htk":
        for key, file in files.items():
            (folder / f"{key}.fbank").write_bytes(
                htk_bytes(MelAnalyzer(MelSettings(), RATE)([soundfile.read(file, dtype="f4")[0]])[0])
            )
        (folder / "all.scp").write_text("\n".join(f"{key}.fbank" for key in files))
        (folder / "words.mlf").write_text(
            "#!MLF!#\n" + "".join(f'"*/{key}.lab"\n{k}\n.\n' for key, k in labels.items())
        )
    elif form == "jsonl":
        rows = (
            json.dumps({"audio_filepath": str(file), "duration": 0.1, "text": labels[key]})
            for key, file in files.items()
        )
        (folder := folder / "all.json").write_text("\n".join(rows))
    elif form == "csv":
        (folder / "all.csv").write_text(
            "ID,wav,label\n" + "".join(f"{key},$data_root/{file},{labels[key]}\n" for key, file in files.items())
        )
    else:
        (folder := Path("tones")).joinpath("validation_list.txt").write_text("low/a_1.wav\nmid/a_1.wav")
        (folder / "testing_list.txt").write_text("low/a_0.wav\nmid/a_0.wav\nhigh/b_0.wav")
    return folder


@pytest.mark.parametrize("form", ["kaldi", "htk", "jsonl", "csv", "speech commands"])
@pytest.mark.slow
def test_new_writes_a_recipe_that_trains_on_the_corpus_as_it_stands(tones, form):
    recipe = nervpy.new("recipes/mine", data=lay_out(form))
    result = nervpy.train(recipe, set={"hidden": 16, "gconf.lrate": 0.02})
    assert result["test"]["accuracy"] == 1 and nervpy.load(result["model"]).labels == ["high", "low", "mid"]
    assert form != "speech commands" or result["test"]["utterances"] == 3


def test_new_finds_splits_transcripts_and_odd_audio(tones):
    soundfile.write("tones/low/a_0.wav", np.zeros((4000, 2)), 16000)
    files = sorted(Path("tones").glob("*/*.wav"))
    for name, part in (("train", files[:30]), ("dev", files[30:33]), ("test", files[33:])):
        Path(f"tones/{name}.csv").write_text(
            "path;sentence\n" + "".join(f"{file};a {file.parent.name}\n" for file in part)
        )
    text = nervpy.new("mine", data="tones").read_text()
    result = nervpy.check("mine.toml")
    assert "ctc()" in text and result["ok"] and [k["utterances"] for k in result["splits"].values()] == [30, 3, 3]


def test_a_model_scores_and_predicts_a_corpus_in_another_format(trained):
    shutil.copytree(trained / "tones", "tones")
    folder = lay_out("kaldi")
    assert nervpy.eval(trained / "run", data=folder)["accuracy"] == 1
    nervpy.predict(trained / "run", folder, out="hyp.txt")
    assert Path("hyp.txt").read_text() == (folder / "text").read_text()
    with pytest.raises(NervpyError, match="one of the input files"):
        nervpy.predict(trained / "run", folder, out=folder / "text")


CLEAN = "ID,wav,start,end,label\nx,tones/low/é 0.wav,0.05,0.1,low\ny,tones/mid/a_1.wav,0,0.125,mid\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "sep=;\nMy corpus;;\n\n" + CLEAN.replace(",", ";").replace("0.0", "0,0").replace(";0.1", ";0,1") + ";;;;",
        CLEAN.replace("ID,wav,start,end,label", '"id", "WAV" , Start,END,Label,')
        .replace('" ,', '",')
        .replace("/", "\\"),
        CLEAN.replace(",", "\t").strip(),
        "id,wav,start,stop,label\nx,tones/low/é 0.wav,400,800,low\ny,tones/mid/a_1.wav,0,1000,mid",
        '{"x": {"wav": "{data_root}/tones/low/é 0.wav", "offset": 0.05, "duration": 0.05, "label": "low"},\n'
        '"y": {"wav": "tones/mid/a_1.wav", "offset": 0, "duration": 0.125, "label": "mid"}}',
    ],
)
def test_manifests_as_people_save_them(tones, text):
    shutil.copy("tones/low/a_0.wav", "tones/low/é 0.wav")
    Path("m.csv").write_bytes(text.encode())
    first, second = listed("m.csv", "audio", "label")
    assert [(k.key, k.fields["label"]) for k in (first, second)] == [("x", "low"), ("y", "mid")]
    close(first.audio.read(AudioFormat(RATE)), soundfile.read("tones/low/a_0.wav")[0][400:800], 0)
    assert len(second.audio.read(AudioFormat(RATE))) == 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clip,word\na.wav,x", "no header with a column such as"),
        ("wav,text\na.wav,one, two", "line 2: has 3 values for 2 columns"),
        ("wav,text\na.wav,x\na.wav,y", "line 3: the key a.wav comes twice"),
        ("wav,Text,text\na.wav,x,y", "two columns are named text"),
        ('wav,start,text\na.wav,"1,250",x', "decimal comma or a thousands separator"),
        ('{"wav": "a.wav", "text": "x"}\n{"wav": "b', "line 2: is cut off"),
        ("wav\na.wav", "has no text column"),
    ],
)
def test_an_ambiguous_manifest_says_why(text, message):
    Path("m.csv").write_text(text)
    with pytest.raises(NervpyError, match=message):
        listed("m.csv", "audio", "transcript")


def test_columns_are_named_in_the_recipe(tones):
    Path("m.csv").write_text("Clip,Word,label,take\ntones/low/a_0.wav,007,no,3")
    (found,) = listed("m.csv", "audio", "label", columns=ColumnSettings(audio="clip", label="Word"))
    assert (found.fields["label"], found.fields["take"], found.problem) == ("007", 3, None)


def test_the_real_data_directory_and_manifests():
    folder = shared("speech-files")
    features = [k.stored["features"].read() for k in listed(folder / "kaldi-data-dir", "features", "transcript")]
    assert list(map(len, features)) == [1987, 693, 969]
    assert sum(k.sum(dtype=float) for k in features) == pytest.approx(74140.143, abs=0.1)
    for path in ("kaldi-data-dir", "manifests/lhotse-supervisions.jsonl.gz"):
        first, *_ = utterances = listed(folder / path, "audio", "transcript")
        assert len(utterances) == 3 and first.fields["text"].startswith("SIR EDWARD")
        with pytest.raises(NervpyError, match="allow_pipes"):
            first.audio.read(AudioFormat(16000))
    rows = listed(folder / "manifests/speechbrain-ASR_train.csv", "audio", "transcript")
    assert [k.key for k in rows] == ["spk1_snt1", "spk1_snt2"] and "spk1_snt1.wav" in rows[0].problem
    with pytest.raises(NervpyError, match="_slice2 comes twice"):
        listed(folder / "kaldi-ark/feats_ascii.scp", "features")
    with pytest.raises(NervpyError, match=r"no key in common; they begin with AMI_\w+ and adg04_sr009_trn"):
        listed(folder / "kaldi-ark/feats.ark", "features", "alignment", alignments=folder / "kaldi-ark/ali.ark")


def test_segments_channels_and_archived_audio():
    audio = shared("speech-files/audio")
    Path("wav.ark").write_bytes(b"c " + (audio / "test.wav").read_bytes() + b"d more")
    write_table("wav.scp", {"a": audio / "test.wav", "b": audio / "stereo.wav", "c": "wav.ark:2"})
    write_table("segments", {"u": "a 0.5 -1", "v": "c 1 1.9", "w": "b 0 0.5 1", "x": "a 1 2", "y": "z 0 1"})
    u, v, w, x, y = listed(".", "audio")
    assert [len(k.audio.read(AudioFormat(16000))) for k in (u, v)] == [15001, 7001]
    assert w.audio.read(AudioFormat(8000))[0] * 32768 == 16000 and "recording z has no entry" in y.problem
    with pytest.raises(NervpyError, match="so no segment from 1 to 2"):
        x.audio.read(AudioFormat(16000))


def test_a_pipe_runs_only_with_the_command_lines_consent(tones):
    folder = lay_out("kaldi")
    lines = (folder / "wav.scp").read_text().splitlines()
    (folder / "wav.scp").write_text(
        "\n".join([f"{lines[0].split()[0]} touch ran; cat tones/high/a_0.wav |", *lines[1:]])
    )
    nervpy.new("mine", data=folder)
    assert "nervpy.allow_pipes()" in causes("mine.toml")["high-a_0"] and not Path("ran").exists()
    assert CliRunner().invoke(main, ["check", "mine.toml", "--allow-pipes"]).exit_code == 0 and Path("ran").exists()
    assert "nervpy.allow_pipes()" in causes("mine.toml")["high-a_0"]  # though its features are cached now
    Path("tones/high/a_0.wav").unlink()
    with nervpy.allow_pipes():
        assert "exited with 1" in causes("mine.toml")["high-a_0"]


def test_every_bad_utterance_is_reported_at_once_or_skipped_and_counted(capsys):
    _, alignments = make_kaldi()
    short, shorter, lacking, lost, cut = list(alignments)[-5:]
    frames = len(alignments[shorter])
    alignments |= {short: alignments[short][1:], shorter: alignments[shorter][18:], "stranger": [1]}
    write_alignments("kaldi/ali.ark", {key: labels for key, labels in alignments.items() if key != lacking})
    Path("kaldi/feats.scp").write_text(Path("kaldi/feats.scp").read_text().replace(f"{lost} kaldi", f"{lost} gone"))
    Path("kaldi/raw.ark").write_bytes(Path("kaldi/raw.ark").read_bytes()[:-9])
    wanted = {
        shorter: f"{frames} frames of features and {frames - 18}",
        lacking: "no entry in",
        lost: "tried",
        cut: "raw.ark, byte",
    }
    found = causes("hybrid.toml")
    assert found.keys() == wanted.keys() and all(
        cause in found[key] and key in found[key] for key, cause in wanted.items()
    )
    assert sum(split["trimmed"] for split in nervpy.check("hybrid.toml")["splits"].values()) == 1
    with pytest.raises(NervpyError, match="4 bad utterance"):
        nervpy.train("hybrid.toml")
    assert nervpy.train("hybrid.toml", set={"data.skip_bad": True})["skipped_utterances"] == 4
    assert "lacks 1 key(s)" in capsys.readouterr().err


def test_transition_ids_are_refused_on_loading():
    _, alignments = make_kaldi()
    write_alignments("job.ark", {key: 3000 + labels for key, labels in alignments.items()})
    Path("ali.1.gz").write_bytes(gzip.compress(Path("job.ark").read_bytes()))
    with pytest.raises(NervpyError, match=r"2000 classes; .*transition ids"):
        nervpy.train("hybrid.toml", set={"data.alignments": "ali.*.gz", "inputs.pdf.classes": 2000})


@pytest.mark.parametrize("period", [100_000, 200_000])
def test_an_mlf_gives_frames_by_the_features_period(period):
    for suffix in ("mlf", "scp"):
        shutil.copy(shared(f"speech-files/htk/an4-excerpt.{suffix}"), ".")
    Path("000000000.chunk").write_bytes(htk_bytes(np.random.default_rng(0).random((114722, 2)), period=period))
    nervpy.new("mine", data="an4-excerpt.scp")
    apart = {"path": "an4-excerpt.scp"}
    result = nervpy.check("mine.toml", set={"data.valid": apart, "data.test": False})
    if period == 100_000:
        assert result["ok"] and result["splits"]["train"]["frames"] == 198 + 78 and "sil[2]" in result["labels"]
    else:
        assert "cen3-mgah-b: has 198 frames of features and 99" in result["problems"][0]["cause"]


def test_the_report_has_hours_lengths_balance_and_overlap(tones):
    shutil.copy("tones/low/a_2.wav", "tones/low/a_0.wav")
    result = nervpy.check(tones, set={"data.train": "take > 1 and speaker == 'a'"})
    assert result["overlap"]["test"] == {"utterances": ["low/a_0.wav"], "speakers": ["a"]}
    assert result["class_counts"] == {"high": 4, "low": 4, "mid": 4} and not result["overlap"]["valid"]["utterances"]
    train = result["splits"]["train"]
    assert train["hours"] * 3600 == pytest.approx(3 * 0.94) and train["lengths"]["longest"] == 0.28
    assert "test shares 1 utterances (low/a_0.wav)" in CliRunner().invoke(main, ["check", str(tones)]).stdout


def test_lhotse_cuts_and_what_is_refused_by_name(tones):
    def cut(kind="MonoCut", source="file"):
        sources = [{"type": source, "channels": [0], "source": "tones/low/a_5.wav"}]
        part = {"id": "u", "start": 0.05, "duration": 0.1, "channel": 0, "text": "low"}
        Path("cuts.jsonl").write_text(
            json.dumps({"type": kind, "start": 0.1, "recording": {"sources": sources}, "supervisions": [part]})
        )
        return listed("cuts.jsonl", "audio", "transcript")[0]

    close(cut().audio.read(AudioFormat(RATE)), soundfile.read("tones/low/a_5.wav")[0][1200:2000], 0)
    assert "type url" in cut(source="url").problem
    with pytest.raises(NervpyError, match="a MixedCut cannot be read"):
        cut("MixedCut")
