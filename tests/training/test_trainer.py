import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import close, weights

import nervpy
from nervpy import NervpyError
from nervpy.cumat import Device
from nervpy.parallel import threads
from nervpy.training import workloads
from nervpy.training.schedule import Schedule, Verdict

AUGMENT = {"augment.speed": [0.9, 1.1], "augment.noise": {"colors": ["pink"]}, "augment.time_masks": 1}


@pytest.mark.parametrize("sharded_however_small", [False])  # as when `trained` was made
def test_a_run_folder_is_complete_and_its_recipe_reproduces_it(trained):
    names = {file.name for file in (trained / "run").iterdir()} - {".lock"}
    assert names == {"best.safetensors", "latest.safetensors", "recipe.toml", "metrics.jsonl", "scores.json"}
    records = [json.loads(line) for line in (trained / "run/metrics.jsonl").read_text().splitlines()]
    assert [record["epoch"] for record in records] == [1, 2, 3, 4, 5, 6]
    again = nervpy.train(trained / "run/recipe.toml")
    assert again["test"]["accuracy"] == 1 and again["valid"]["loss"] == min(
        record["valid"]["loss"] for record in records
    )
    assert np.array_equal(weights(again["model"]), weights(trained / "run"))


def test_a_run_is_never_overwritten(tones):
    first, second = (nervpy.train(tones, set={"gconf.epochs": 1})["model"] for _ in range(2))
    assert [Path(first).parent.name, Path(second).parent.name] == ["tones", "tones-2"]
    with pytest.raises(NervpyError, match="never overwritten"):
        nervpy.train(tones, out="runs/tones")


def test_the_seed_decides_the_weights_and_threads_change_only_rounding(tones, monkeypatch):
    def run(**changes):
        settings = {
            f"gconf.{key}": value
            for key, value in ({"epochs": 2, "optimizer": "sgd", "batch_size": 13} | changes).items()
        }
        return weights(nervpy.train(tones, set=AUGMENT | settings)["model"])

    monkeypatch.setattr("nervpy.parallel.threads.CORES", 3)
    three = run(threads=3)
    assert np.array_equal(three, run(threads=3)) and not np.allclose(three, run(threads=3, seed=1))
    close(run(threads=1), three)


def test_a_bad_epoch_is_undone_under_halving(tones, monkeypatch):
    judge = Schedule.judge

    def only_the_first_is_good(self, scores):
        return Verdict(self.progress.epoch == 0, self.progress.epoch > 0, judge(self, scores).stop)

    monkeypatch.setattr(Schedule, "judge", only_the_first_is_good)
    nervpy.train(tones, out="run", set={"gconf.schedule": "halving", "gconf.epochs": 2})
    assert np.array_equal(weights("run/latest.safetensors"), weights("run/best.safetensors"))


def test_starting_from_a_checkpoint_with_frozen_parameters(trained, capsys):
    changes = {"gconf.start_from": trained / "run", "gconf.freeze": ["lstm0"], "data.train": "speaker == 'a'"}
    changes["layers.main"] = "lstm(hidden) >> mean_pool() >> affine(label.classes, id='head')"
    before = nervpy.load(trained / "run")
    after = nervpy.load(nervpy.train(trained / "tones.toml", set=changes)["model"])
    assert "left out: affine0_bp, affine0_ltp\n  newly made: head_bp, head_ltp" in capsys.readouterr().err
    assert np.array_equal(after.params["lstm0_r"].trans, before.params["lstm0_r"].trans)
    assert after.params["head_bp"].trans.any() and after.inputs["feats"].state() == before.inputs["feats"].state()


def test_several_criteria_are_weighed(tones):
    train = "((feats >> main, label) >> softmax_ce(), (feats >> affine(3), label) >> softmax_ce(weight=0.25))"
    scores = nervpy.train(tones, set={"model.train": train})["valid"]
    close(scores["loss"], scores["softmax_ce0_loss"] + 0.25 * scores["softmax_ce1_loss"])
    assert scores["softmax_ce1_loss"] < 0.6 * np.log(3)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_log_names_a_layer_that_leaves_the_fused_path(tones, capsys, cupy, device):
    main = "bn_lstm(8) >> batch_norm() >> mean_pool() >> affine(3)"
    assert nervpy.train(tones, set={"layers.main": main, "gconf.epochs": 15}, device=device)["test"]["accuracy"] == 1
    assert ("layer bn_lstm0 leaves the fused path: batch normalisation" in capsys.readouterr().err) == (
        device == "cuda"
    )


def test_a_checkpoint_moves_between_devices(tones, cupy):
    result = nervpy.train(tones, device="cuda")
    close(nervpy.eval(result["model"], device="cpu")["loss"], result["test"]["loss"])


def test_a_step_never_waits_for_the_device(cupy):
    learner, batch = workloads.prepare(workloads.Workload("lstm(4) >> dropout()", 3, 5, 6, 2), Device("cuda"))
    learner.gconf.clip_norm, before = 1.0, cupy.transfers
    learner.step(batch)
    assert cupy.transfers == before


def test_the_steady_state_allocates_no_large_buffer():
    learner, batch = workloads.prepare(workloads.WORKLOADS["kws"], Device())
    with threads.limited_to(1):
        learner.step(batch)
        tracemalloc.start()
        learner.step(batch)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 3200 * 128 * 4 / 4  # a quarter of one layer's output


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_workloads_have_the_peers_shapes(name):
    learner, _ = workloads.prepare(workloads.WORKLOADS[name], Device())
    products = sum(param.trans.size for param in learner.network.dag.get_params() if param.decays)
    sizes = {"kws": 218_624, "gru": 655_360, "am": 6_942_720, "blstm": 8_427_520, "lstmp": 9_039_872}
    sizes |= {"ln_small": 135_936, "ln_large": 2_766_848, "dnn_small": 1_523_712, "dnn_swb": 32_190_464}
    assert products == sizes[name]


def test_accuracy_is_the_first_criterions(tones):
    blind = "feats >> combiner([0]) >> mean_pool() >> affine(3)"
    nervpy.train(
        tones,
        out="run",
        set={"model.train": f"((feats >> main, label) >> softmax_ce(), ({blind}, label) >> softmax_ce())"},
    )
    assert json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])["valid"]["accuracy"] == 1


def test_a_start_never_renames_classes_or_freezes_random_weights(trained, capsys):
    changes = {"gconf.start_from": trained / "run", "inputs.label.classes": ["mid", "low", "high"]}
    nervpy.train(trained / "tones.toml", set=changes | {"gconf.epochs": 1})
    assert "newly made: affine0_bp, affine0_ltp\n" in capsys.readouterr().err
    with pytest.raises(NervpyError, match="would keep affine0_bp, affine0_ltp random"):
        nervpy.train(trained / "tones.toml", set=changes | {"gconf.freeze": ["affine0"]})


def test_a_run_that_fails_at_once_frees_its_folder(tones):
    with pytest.raises(NervpyError, match="no checkpoint was saved"):
        nervpy.train(tones, out="run", set={"gconf.lrate": 1e38, "gconf.precision": "float32"})
    assert not Path("run").exists()
