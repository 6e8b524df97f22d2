"""Which device is taken, and what is said about it."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import close

import nervpy
from nervpy import GConf, NervpyError, ParamRepo
from nervpy.cumat import Device
from nervpy.devices import context
from nervpy.kernels.choice import choose_device
from nervpy.kernels.cuda import blas, probe
from nervpy.parallel import ranks
from nervpy.recipe.wiring import Wiring
from nervpy.terminal import showing_progress
from nervpy.training.step import Learner


def make_learner(**settings):
    graph = Wiring({}, {}, {"x": {}, "y": {}}).graph("train", "(x >> affine(4), y) >> softmax_ce()")
    return Learner(graph, {"x": 3, "y": 1}, ParamRepo(), GConf(device=Device("cuda"), **settings))


@pytest.mark.parametrize("has_trained", [True, False])
def test_a_rank_stays_on_its_own_gpu_in_every_thread(cupy, trained, monkeypatch, has_trained):
    if has_trained:
        choose_device("cuda", 1)
    else:
        monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_RANK", "3")
    model, x = nervpy.load(trained / "run", device="cuda"), np.ones((4, 12))
    assert {param.trans.device.id for param in model.params} == {1}
    with ThreadPoolExecutor(1) as pool:
        close(pool.submit(model.run, x).result(), nervpy.load(trained / "run", device="cpu").run(x))


@pytest.mark.parametrize(("operator", "library"), [("__add__", "libnvrtc.so.12"), ("__matmul__", "libcublas.so.12")])
def test_auto_takes_the_cpu_where_cupy_lacks_a_library(cupy, monkeypatch, capsys, operator, library):
    def missing(*_):
        raise ImportError(f"{library}: cannot open shared object file")

    monkeypatch.setattr(probe, "_verdicts", [None])
    assert choose_device("auto").name == "cuda"
    monkeypatch.setattr(cupy.ndarray, operator, missing)
    with showing_progress(True):
        assert choose_device("auto").name == "cpu"
    assert f"using the CPU, as CuPy has no usable GPU: {library}" in capsys.readouterr().err
    with pytest.raises(NervpyError, match=library):
        choose_device("cuda")


def test_without_the_kernels_auto_takes_the_cpu_and_cuda_says_so_before_a_step(cupy, capsys):
    with showing_progress(True):
        assert choose_device("auto").name == "cpu"
        assert capsys.readouterr().err == "using the CPU, as the GPU's kernels cannot be used: there is no Triton\n"
        make_learner()
        assert "plain CuPy operations" in capsys.readouterr().err


def test_without_cupy_auto_says_nothing(capsys):
    with showing_progress(True):
        assert choose_device("auto").name == "cpu"
    assert not capsys.readouterr().err


@pytest.mark.parametrize("broken", ["tf32", "float16"])
def test_the_probe_tries_the_precision_that_is_used(simulated_gpu, monkeypatch, broken):
    def multiply(*arguments, working=blas.multiply):
        if context.current().precision != broken:
            working(*arguments)

    monkeypatch.setattr(blas, "multiply", multiply)
    probe._verdicts.clear()
    if broken == "tf32":
        assert probe.obstacle() == "a trial of the kernels gave wrong numbers in tf32"
    else:
        assert probe.obstacle() is None
        with pytest.raises(NervpyError, match="cannot use float16"):
            make_learner(precision="float16")


@pytest.mark.parametrize(("version", "is_trusted"), [((4, 1, 6), False), ((5, 0, 3), True)])
def test_open_mpi_is_believed_about_cuda_from_version_5(monkeypatch, version, is_trusted):
    mpi = SimpleNamespace(__file__="MPI.so", get_vendor=lambda: ("Open MPI", version))
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", mpi)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(MPIX_Query_cuda_support=lambda: 1))
    monkeypatch.delenv(ranks.CUDA_AWARE_VARIABLE, raising=False)
    assert ranks._is_cuda_aware() == is_trusted
