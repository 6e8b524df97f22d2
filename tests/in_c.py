"""The compilers and boards that exports to C are tried on."""

import os
import shutil

import pytest

from nervpy.formats.c import running

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-ffp-contract=off")
SANITIZED = (*STRICT, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
TARGETS = ("gcc", "clang", "m4", "m55")


def require(*programs):
    if not all(map(shutil.which, programs)) and not os.environ.get("CI"):
        pytest.skip(f"needs {' and '.join(programs)}")


def on(target, monkeypatch):
    """The keywords of `running.run` for it."""
    if target in running.BOARDS:
        require(running.ARM_GCC, running.QEMU)
        return {"board": target, "flags": STRICT}
    require(target)
    monkeypatch.setenv("CC", target)
    return {"flags": SANITIZED}


def targets_for(number):
    """One in turn, or all of them with NERVPY_EVERY_TARGET=1."""
    return TARGETS if os.environ.get("NERVPY_EVERY_TARGET") else [TARGETS[number % len(TARGETS)]]
