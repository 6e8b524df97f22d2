"""Acoustic models on frame labels, from a Kaldi directory to a decoder's archive."""

import threading
from pathlib import Path

import kaldi_native_io as kio
import numpy as np
import pytest
from click.testing import CliRunner
from corpora import make_kaldi, write_alignments, write_table
from helpers import close

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.cumat import Device
from nervpy.data import cache, speakers
from nervpy.data.sequences import Batch, Sequences
from nervpy.data.speech_files import ark
from nervpy.recipe.recipe import Recipe
from nervpy.training import workloads
from nervpy.training.experiment import Experiment


def kaldi_reads(path):
    with kio.SequentialFloatMatrixReader(f"ark:{path}") as reader:
        return {key: np.array(value) for key, value in reader}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"inputs.feats.label_delay": 3, "inputs.feats.deltas": 1, "gconf.chunk_steps": 10},
        {"layers.main": "splice(1, stride=2) >> lstm(16) >> affine(5)", "gconf.epochs": 12},
        {
            "layers.main": "conv1d(8, stride=2) >> gru(8, direction='both') >> affine(5)",
            "gconf.chunk_steps": 8,
            "gconf.chunk_context": [4, 3],
        },
        {
            "layers.main": "affine(16) >> relu() >> affine(5)",
            "gconf.buffer_size": 300,
            "gconf.batch_size": 64,
            "inputs.feats.splice": 2,
        },
    ],
)
@pytest.mark.slow
def test_frame_labels_train(changes):
    make_kaldi()
    assert nervpy.train("hybrid.toml", set=changes)["test"]["accuracy"] > 0.95


def test_the_archive_holds_log_posteriors_less_log_priors():
    features, alignments = make_kaldi()
    path = nervpy.train("hybrid.toml", set={"data.test": "speaker == 's0'", "data.valid": "speaker == 's1'"})["model"]
    counts = np.bincount(np.concatenate([labels for key, labels in alignments.items() if key[1] in "23"]))
    model, log_priors = nervpy.load(path), np.log([*counts / counts.sum(), 1])
    piped = CliRunner().invoke(main, ["predict", path, "--data", "kaldi", "--scores", "log-likelihoods", "-o", "ark:-"])
    Path("out.ark").write_bytes(piped.stdout_bytes)
    nervpy.predict(model, "kaldi/raw.ark", out="out.npz")
    found = kaldi_reads("out.ark")
    assert list(found) == list(features)
    for key, frames in features.items():
        close(np.load("out.npz")[key], posteriors := model.run(model.features(frames)))
        close(found[key], np.log(posteriors) - log_priors, 1e-4)


@pytest.mark.slow
def test_swb_dnn_trains_on_a_kaldi_directory():
    make_kaldi()
    Path("dnn.toml").write_text(
        'include = ["swb-dnn"]\n[data]\nformat = "kaldi"\n[inputs]\nfeats = { source = "features" }\n'
        'label = { source = "alignment", classes = 4 }'
    )
    changes = {"root": "kaldi", "hidden": 32, "depth": 2, "gconf.batch_size": 16}
    assert nervpy.train("dnn.toml", set=changes)["test"]["accuracy"] > 0.95


def first_batch(**changes):
    experiment = Experiment(
        Recipe.load("hybrid.toml", changes | {"data.test": False, "data.valid": "speaker == 's1'"}), Device()
    )
    return {name: each.unpad()[0] for name, each in experiment.open_split("train").batch([0]).inputs.items()}


def test_a_label_delay_lets_the_model_hear_ahead_in_streams_too(trained):
    x = next(iter(make_kaldi()[0].values()))
    close(first_batch(**{"inputs.feats.label_delay": 2})["feats"], np.concatenate([x[2:], x[-1:], x[-1:]]), 0)
    model = nervpy.load(
        nervpy.train(trained / "tones.toml", set={"inputs.feats.label_delay": 3, "gconf.epochs": 1})["model"]
    )
    stream, audio = model.stream(), np.random.default_rng(0).uniform(-1, 1, 3000)
    *_, last = [stream.push_audio(piece) for piece in np.split(audio, 30)] + [stream.finish()]
    close(last[-1], model.run(model.features(audio))[0], 1e-4)


def test_speakers_are_normalised_in_training_and_in_predict():
    features, _ = make_kaldi()
    own, x = np.concatenate([v for key, v in features.items() if key.startswith("s0")]), features["s0-000"]
    changes = {"inputs.feats.normalize": "speaker", "inputs.feats.speaker_variance": True}
    close(first_batch(**changes)["feats"], (x - own.mean(0)) / own.std(0))
    with kio.DoubleMatrixWriter("ark,scp:kaldi/cmvn.ark,kaldi/cmvn.scp") as writer:
        for k in range(4):
            writer.write(f"s{k}", speakers.statistics(np.array([[k + 1.0] * 6, [k + 5] * 6])))
    close(first_batch(**changes)["feats"], (x - 3) / 2)
    model = nervpy.load(nervpy.train("hybrid.toml", set=changes | {"gconf.epochs": 1})["model"])
    nervpy.predict(model, "kaldi", out="out.ark")
    state = model.inputs["feats"].state()
    close(kaldi_reads("out.ark")["s0-000"], model.run(((x - 3) / 2 - state["mean"]) / state["deviation"]))


def test_ivectors_go_with_every_frame():
    features, _ = make_kaldi()
    write_table("kaldi/ivectors.ark", {f"s{k}": f"[ {k + 1} 7 ]" for k in range(4)})
    Path("hybrid.toml").unlink()
    nervpy.new("hybrid", data="kaldi")
    assert first_batch()["ivector"].tolist() == [[1, 7]] * len(features["s0-000"])
    assert (
        nervpy.train("hybrid.toml", set={"hidden": 32, "data.valid": 0.1, "data.test": 0.1})["test"]["accuracy"] > 0.9
    )
    Path("kaldi/ivectors.ark").write_bytes(b"".join(ark.record(key, x[::10]) for key, x in features.items()))
    close(first_batch()["ivector"][:20], features["s0-000"][[0, 10]].repeat(10, 0), 0)


def test_frame_labels_follow_audio_that_augmentation_stretches(tones):
    files = {f"{file.parent.name}{file.stem}": file for file in Path("tones").glob("*/*.wav")}
    make_kaldi("other")
    Path("kaldi").mkdir()
    write_table("kaldi/wav.scp", files)
    write_alignments(
        "kaldi/ali.ark", {key: [len(file.parent.name) - 3] * (13 + 3 * int(key[-1])) for key, file in files.items()}
    )
    changes = {"inputs.feats.source": "audio", "augment.tempo": [0.7, 1.3], "augment.speed": [0.9, 1.1]}
    assert nervpy.train("hybrid.toml", set=changes)["valid"]["accuracy"] > 0.95


def test_context_frames_are_heard_but_never_scored():
    def weights(change):
        learner, batch = workloads.prepare(workloads.Workload("lstm(4)", 3, 5, 6, 2), Device())
        inputs = {name: Sequences(each.values.copy(), each.lengths) for name, each in batch.inputs.items()}
        if change:
            inputs[change].values[[0, 1, 5]] = 1
        learner.step(Batch(inputs, scored=np.array([[2, 5], [2, 4]])))
        assert learner.network.totals()["softmax_ce0"]["frames"] == 5
        return learner.network.dag.get_params()["lstm0_r"].trans

    assert np.array_equal(weights(None), weights("label")) and not np.array_equal(weights(None), weights("x"))


def test_a_corpus_larger_than_memory_is_read_ahead_on_another_thread(monkeypatch):
    make_kaldi()
    in_memory, readers, read = nervpy.train("hybrid.toml"), set(), ark.Entry.read
    monkeypatch.setattr(cache, "MEMORY_BYTES", 3000)
    monkeypatch.setattr(ark.Entry, "read", lambda self: readers.add(threading.current_thread().name) or read(self))
    assert nervpy.train("hybrid.toml")["test"] == in_memory["test"] and "nervpy-reader_0" in readers


def test_a_failure_leaves_no_partial_archive(trained):
    Path("bad.wav").write_text("")
    with pytest.raises(NervpyError, match=r"bad\.wav"):
        nervpy.predict(trained / "run", trained / "tones/low/a_0.wav", "bad.wav", out="out.ark")
    assert [file.name for file in Path().iterdir()] == ["bad.wav"]
