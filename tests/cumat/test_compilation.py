import os
import platform
import subprocess
import sys

import pytest
from helpers import ROOT

from nervpy.kernels.cpu import simd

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
import pytest
from nervpy.kernels.cpu.simd import LANES
assert LANES == {lanes}
assert pytest.main(["{ROOT}/tests/program/test_kernels.py", "{ROOT}/tests/cumat/test_matrix.py"]) == 0
"""
    run(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.skipif(simd.HAS_BFLOAT16, reason="those tests run as they are")
@pytest.mark.slow
def test_bfloat16_passes_its_tests_by_emulation():
    files = [f"{ROOT}/tests/training/test_precision.py", f"{ROOT}/tests/cumat/test_matrix.py"]
    report = run(f"import pytest; assert pytest.main({files}) == 0", NERVPY_EMULATE_BFLOAT16="1")
    assert "skipped" not in report
