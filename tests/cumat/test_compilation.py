import os
import platform
import subprocess
import sys

import pytest
from helpers import ROOT

CELL = """
import numpy as np
from nervpy import GConf, ParamRepo, cumat, layers

class Cell(layers.RecurrentLayer):
    def step(self, p, x, h):
        return {factor} * cumat.sigmoid(p.product("w", x, 2) + p.recurrent("r", h, 2))

print("result", Cell("k", GConf(), ParamRepo(), [2], size=2).forward_step(np.zeros((1, 2), np.float32))[0][0, 0])
"""


def run(code, **variables):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_an_edited_cell_is_recompiled(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first, second, edited = (run(CELL.format(factor=factor), **settings) for factor in (2, 2, 4))
    assert "data saved" in first and "result 1.0" in first
    assert "data saved" not in second and "result 1.0" in second
    assert edited.count("data saved") == 1 and "result 2.0" in edited


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the narrower instruction sets here are x86's")
@pytest.mark.parametrize(("cpu", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("x86-64", "", 4)])
@pytest.mark.slow
def test_kernels_work_with_narrower_vectors(cpu, features, lanes, tmp_path):
    code = f"""
import numpy as np
from random_models import in_int8, random_model
from nervpy.kernels.cpu.simd import LANES
from nervpy.program import interpreter
from nervpy.testing import check_layer
assert LANES == {lanes}
check_layer("lstm", [21], size=37, layer_norm=True, projection=18)
model = in_int8(random_model("conv1d(19) >> relu() >> gru(21) >> lstm(9) >> affine(5)", widths=(6,)))
x = np.random.default_rng(0).standard_normal((9, 6), np.float32)
assert np.array_equal(model.stream().push(x), interpreter.run(model.program(), x)[0])
"""
    processor = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    run(code, **processor, NUMBA_CACHE_DIR=str(tmp_path), PYTHONPATH=str(ROOT / "tests"))
