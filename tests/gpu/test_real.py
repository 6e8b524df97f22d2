"""`pytest -m gpu`: these need a real GPU, and fail without one."""

import numpy as np
import pytest
from helpers import close, shared

import nervpy
from nervpy.core import layer_types
from nervpy.cumat import Device, to_host
from nervpy.kernels.choice import choose_device, gpu_obstacle
from nervpy.recipe.document import bundled_folder
from nervpy.testing import check_layer
from nervpy.training import workloads

pytestmark = pytest.mark.gpu
PRECISIONS = ("float32", "tf32", "float16")


def test_the_kernels_are_used():
    assert choose_device("auto").name == "cuda" and gpu_obstacle() is None


@pytest.mark.parametrize("name", layer_types())
def test_every_layer(name):
    check_layer(name, device="cuda")


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_replayed_workloads_agree_with_the_cpu(name, precision):
    changes = []
    for device in (Device(), choose_device("cuda")):
        learner, batch = workloads.prepare(workloads.WORKLOADS[name], device, precision)
        params = learner.network.dag.get_params()
        before = [to_host(param.trans).copy() for param in params]
        learner.gconf.lrate = 1.0
        for _ in range(4):
            learner.step(batch)
        changes.append(np.concatenate([(to_host(param.trans) - old).ravel() for param, old in zip(params, before)]))
    assert not learner.slowness and learner.recorder.replays == 3
    assert np.linalg.norm(changes[1] - changes[0]) < (1e-3 if precision == "float32" else 3e-2) * np.linalg.norm(
        changes[0]
    )


@pytest.mark.parametrize("recipe", [file.stem for file in bundled_folder().glob("*.toml") if file.stem != "fsdd"])
def test_every_recipe_trains_and_its_checkpoint_moves_to_the_cpu(recipe, capsys):
    result = nervpy.train(recipe, set={"gconf.epochs": 2}, device="cuda")
    assert "not replayed" not in capsys.readouterr().err and not result["skipped_steps"]
    close(nervpy.eval(result["model"], split="valid", device="cpu")["loss"], result["valid"]["loss"], 1e-2)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_fsdd_reaches_the_cpus_accuracy(precision):
    def accuracy(device):
        changes = {"root": shared("data/fsdd/recordings"), "gconf.precision": precision}
        return np.mean(
            [nervpy.train("fsdd", set=changes | {"gconf.seed": k}, device=device)["test"]["accuracy"] for k in range(3)]
        )

    assert accuracy("cuda") >= accuracy("cpu") - 0.005
