"""Commands where the disk is full, the reader has gone, or nothing is writable."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import types
from numba.core import caching

from nervpy.kernels.cpu.compiler import compile_callback, compile_kernel
from nervpy.terminal import showing_progress


def run(words, stdout):
    command = [sys.executable, "-m", "nervpy", *map(str, words)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("words", [["--help"], ["show", "RUN"]])
def test_a_full_standard_output_gets_one_line(words, trained):
    with Path("/dev/full").open("wb") as full:
        done = run([trained / "run" if word == "RUN" else word for word in words], full)
    assert (done.returncode, done.stderr) == (2, "Error: standard output: No space left on device\n")


def test_a_closed_pipe_ends_a_command_quietly(trained):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(["show", trained / "run"], writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_terminated_command_leaves_no_partial_file(trained):
    Path("kill.py").write_text("import os, signal\nos.fsync = lambda _: signal.raise_signal(signal.SIGTERM)")
    done = run(["export", trained / "run", "-o", "a.nerv", "--plugin", "kill.py"], None)
    assert done.returncode == 143 and {path.name for path in Path().iterdir()} <= {"kill.py", "__pycache__"}


def double(x):
    return 2 * x


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch, capsys):
    def read_only(_):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    with showing_progress(True):
        assert compile_kernel(double, types.int64(types.int64))(np.int64(4)) == 8
        assert compile_callback(double, types.int64(types.int64)).ctypes(5) == 10
    assert capsys.readouterr().err.count("set NUMBA_CACHE_DIR") == 1
