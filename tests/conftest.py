import os
import sys

import fake_cupy
import pytest
from helpers import TONES_RECIPE, make_tones
from hypothesis import settings
from simulated_gpu import SimulatedGPU

import nervpy
from nervpy.devices import selection
from nervpy.kernels.cuda import probe

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NERVPY_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cupy(monkeypatch):
    """A GPU on which Triton cannot run."""
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    monkeypatch.setattr(fake_cupy, "current", fake_cupy.CurrentDevice())
    monkeypatch.setattr(selection, "_number", None)
    monkeypatch.setattr(probe, "_verdicts", ["there is no Triton"])
    return fake_cupy


@pytest.fixture
def simulated_gpu(cupy, monkeypatch):
    return SimulatedGPU(monkeypatch)


@pytest.fixture(autouse=True)
def no_gpu_unless_asked_for(request, monkeypatch):
    """Or else `auto` would take a real one."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def tones(tmp_path):
    """A recipe beside a small corpus of its own, which a test may damage."""
    make_tones(tmp_path / "tones")
    (tmp_path / "tones.toml").write_text(TONES_RECIPE)
    return tmp_path / "tones.toml"


@pytest.fixture(scope="session")
def trained(tmp_path_factory, private_cache):
    """A folder with the corpus `tones`, its recipe, and a finished run in `run`."""
    folder = tmp_path_factory.mktemp("trained")
    make_tones(folder / "tones")
    (folder / "tones.toml").write_text(TONES_RECIPE)
    nervpy.train(folder / "tones.toml", out=folder / "run", device="cpu")
    return folder


@pytest.fixture(autouse=True)
def sharded_however_small(monkeypatch):
    """Or else models of the tests' size would never be shared among threads."""
    monkeypatch.setattr("nervpy.runtime.sharing.SHARD_COST", 0)
