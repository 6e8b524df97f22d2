"""What a manifest's rows stand for, and what HTK's words spell."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from corpora import htk_bytes
from helpers import RATE

from nervpy import NervpyError
from nervpy.data import readers
from nervpy.data.audio import AudioFormat
from nervpy.data.settings import DataSettings
from nervpy.data.speech_files import mlf

RAMP = np.arange(RATE, dtype=np.int16)  # one second, whose samples tell their place


@pytest.fixture(autouse=True)
def ramp(in_scratch_folder):
    soundfile.write("a.wav", RAMP, RATE)


def read(path, sources=("audio", "transcript"), all_as_test=True, **settings):
    settings = DataSettings(format=readers.detect(Path(path)), path=Path(path), **settings)
    return readers.read(readers.Request(settings, {k: k for k in sources}, 1, all_as_test))


def lines(path, *rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def heard(utterance):
    """The first sample's number, and how many there are."""
    samples = utterance.audio.read(AudioFormat(RATE))
    return round(samples[0] * 32768), len(samples)


@pytest.mark.parametrize(
    ("times", "wanted"),
    [
        ({"duration": 0.25}, (0, 2000)),
        ({"duration": 0.995}, (0, 8000)),
        ({"duration": 0.995, "offset": 0}, (0, 8000)),
        ({"duration": 0.25, "offset": 0}, (0, 2000)),
        ({"duration": 30}, (0, 8000)),
        ({"duration": 0}, (0, 8000)),
        ({"duration": 0, "offset": 0.5}, (4000, 4000)),
        ({"duration": None, "offset": 0.5}, (4000, 4000)),
    ],
)
def test_nemos_durations(times, wanted):
    other = {"audio_filepath": "a.wav", "text": "y", "offset": 0.75, "duration": 0.125}
    found = read(lines("m.json", {"audio_filepath": "a.wav", "text": "x", **times}, other))["test"]
    assert list(map(heard, found)) == [wanted, (6000, 1000)]


def test_a_duration_alone_cuts_nothing_elsewhere_nor_under_the_first_rules():
    Path("m.csv").write_text("wav,duration,text\na.wav,0.25,x")
    nemo = lines("m.json", {"audio_filepath": "a.wav", "text": "x", "duration": 0.25})
    assert heard(read("m.csv")["test"][0]) == heard(read(nemo, version=1)["test"][0]) == (0, 8000)


@pytest.mark.parametrize(
    ("header", "good", "bad", "column"),
    [
        ("start,end", "0.25,0.5", ",0.75", "start"),
        ("start,end", "0.25,0.5", ",", "start"),
        ("start,end", "0.25,0.5", "0.5,", "end"),
        ("offset,duration", "0.25,0.25", ",0.25", "offset"),
        ("start,stop", "2000,4000", "4000,", "stop"),
    ],
)
def test_a_blank_time_names_its_row(header, good, bad, column):
    Path("m.csv").write_text(f"wav,{header},text\na.wav,{good},x\na.wav,{bad},y\n")
    first, second = read("m.csv")["test"]
    assert heard(first) == (2000, 2000) and f"m.csv, line 3 has no {column}" in second.problem


def test_a_blank_duration_that_would_cut_names_its_row():
    Path("m.csv").write_text("audio_filepath,duration,text\na.wav,0.25,x\na.wav,,y\n")
    assert "m.csv, line 3 has no duration" in read("m.csv")["test"][1].problem


def test_repeated_rows_count_again_in_training_alone():
    rows = [{"audio_filepath": "a.wav", "offset": k / 20, "duration": 0.05, "text": "x"} for k in range(20)]
    once = read(lines("once.json", *rows), all_as_test=False)
    thrice = read(lines("thrice.json", *rows * 3), all_as_test=False)
    for split, times in {"train": 3, "valid": 1, "test": 1}.items():
        assert sorted(u.key for u in thrice[split]) == sorted([u.key for u in once[split]] * times) != []


def test_parts_may_start_together():
    rows = [{"audio_filepath": "a.wav", "offset": 0.5, "duration": k, "text": str(k)} for k in (0.125, 0.25)]
    assert list(map(heard, read(lines("m.json", *rows))["test"])) == [(4000, 1000), (4000, 2000)]


def cut(start, parts, files=("a.wav",), **more):
    sources = [{"type": "file", "channels": [k], "source": file} for k, file in enumerate(files)]
    return {
        "type": "MonoCut",
        "start": start,
        "recording": {"id": "r", "sources": sources},
        "supervisions": parts,
    } | more


def part(id, start, **more):
    return {"id": id, "start": start, "duration": 0.5, "text": id} | more


def test_a_supervision_that_two_cuts_share_is_one_utterance():
    first = cut(0, [part("a", 0), part("b", 0.3)])
    found = read(lines("cuts.jsonl", first, cut(0.4, [part("a", -0.4), part("b", -0.1)])))["test"]
    assert [(u.key, heard(u)) for u in found] == [("a", (0, 4000)), ("b", (2400, 4000))]
    with pytest.raises(NervpyError, match="line 2: the key a comes twice"):
        read(lines("cuts.jsonl", first, cut(0.4, [part("a", 0)])))


@pytest.mark.parametrize(
    ("of_part", "of_cut", "of_recipe"),
    [({"channel": [0, 1]}, {}, 1), ({"channel": [0, 1]}, {"channel": 1}, None), ({}, {"channel": 1}, None)],
)
def test_the_channel_asked_for_where_each_has_a_file(of_part, of_cut, of_recipe):
    soundfile.write("b.wav", RAMP + 100, RATE)
    row = cut(0, [part("a", 0, **of_part)], ("a.wav", "b.wav"), **of_cut)
    assert heard(read(lines("cuts.jsonl", row), channel=of_recipe)["test"][0]) == (100, 4000)


def test_htks_quotes_and_escapes():
    words = {r"\'EM": "'EM", '"\'TIS"': "'TIS", r"caf\303\251": "café", '"a b"': "a b", "IT'S": "IT'S", "'EM": "'EM"}
    labels = "".join(f"{k}00000 {k + 1}00000 {word} -1.5\n" for k, word in enumerate(words))
    Path("x.mlf").write_text(f'#!MLF!#\n"*/\\303\\251.lab"\n{labels}.\n')
    ((name, found),) = mlf.read(Path("x.mlf"))
    assert (name, found.names, found.words) == ("*/é.lab", list(words.values()), list(words.values()))
    Path("x.mlf").write_text('#!MLF!#\n"u.lab"\ncaf\\351\n.\n')
    with pytest.raises(NervpyError, match=r"x.mlf, line 2: the escapes in caf\\351 are not UTF-8"):
        list(mlf.read(Path("x.mlf")))


def test_suffixes_in_capitals():
    for folder in ("htk", "lhotse", "folder"):
        Path(folder).mkdir()
    Path("htk/u.fbk").write_bytes(htk_bytes(np.ones((3, 2))))
    Path("htk/ALL.SCP").write_text("u.fbk")
    Path("htk/ALL.MLF").write_text('#!MLF!#\n"u.lab"\na\n.\n')
    lines("lhotse/CUTS.JSONL", cut(0, [part("a", 0)]))
    shutil.copy("a.wav", "folder/U.WAV")
    Path("folder/U.TXT").write_text("a")
    assert [read(k, ["transcript"])["test"][0].fields["text"] for k in ("htk", "lhotse", "folder")] == ["a"] * 3
