"""Compiles an export and runs it: on this machine, or on a Cortex-M that QEMU emulates."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nervpy.errors import NervpyError, abridge
from nervpy.formats.c.source import Printed
from nervpy.program.grid import Array

ARM_GCC, ARM_SIZE, QEMU = "arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm"
SECONDS_ALLOWED = 600
CALIBRATION = 2_000_000  # instructions


class Board(NamedTuple):
    machine: str
    flags: str
    code_address: int
    stack_address: int


BOARDS = {
    "m4": Board("mps2-an386", "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16", 0x10000, 0x20400000),
    "m55": Board("mps3-an547", "-mcpu=cortex-m55", 0x60000000, 0x20080000),
}


class Run(NamedTuple):
    frames: list[Array]  # for each utterance: frames x (outputs, and then answers)
    state_bytes: int
    passes_self_test: bool
    # These are measured on a board.
    instructions_a_step: float
    stack_bytes: int
    flash_bytes: int


def host_compiler() -> list[str] | None:
    """`CC`, or else the first of the usual ones."""
    commands = [shlex.split(os.environ["CC"])] if os.environ.get("CC", "").strip() else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in commands if shutil.which(command[0])), None)


def missing_board_tools() -> list[str]:
    return [tool for tool in (ARM_GCC, ARM_SIZE, QEMU) if not shutil.which(tool)]


def run(
    printed: Printed,
    utterances: Sequence[Array],
    board: str | None = None,
    flags: Sequence[str] = (),
    self_test: str = "",
    name: str = "model",
) -> Run:
    """Each utterance has a row for each step. `flags` are for compiling the export."""
    source, header = printed.files(name, "model.h", self_test)
    harness = Path(__file__).with_name("harness.c").read_text().replace("$", name)
    answers = "".join(f"(float){name}_{answer.name}(&state), " for answer in printed.facts.answers)
    defines = [f"-DANSWERS={answers}", *([f"-D{name}_SELF_TEST"] if self_test else [])]
    kind = np.int16 if printed.takes_samples else np.float32
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file, content in (("model.c", source), ("model.h", header), ("main.c", harness)):
            (folder / file).write_text(content)
        (folder / "in.bin").write_bytes(
            b"".join(np.int32(len(k)).tobytes() + k.astype(kind).tobytes() for k in utterances)
        )
        report, flash = (
            _on_board(folder, BOARDS[board], [*flags, *defines]) if board else _on_host(folder, [*flags, *defines])
        )
        rows = np.fromfile(folder / "out.bin", np.float32).reshape(-1, printed.outputs + len(printed.facts.answers))
    ticks, known, state_bytes, stack_bytes, passes = map(int, report.split())
    ends = np.flatnonzero(rows[:, 0].view(np.int32) == -1)
    frames = [each[:-1] for each in np.split(rows, ends + 1)[:-1]]
    instructions = CALIBRATION * ticks / known / max(1, sum(map(len, utterances)))
    return Run(frames, state_bytes, bool(passes), instructions, stack_bytes, flash)


def _on_host(folder: Path, flags: Sequence[str]) -> tuple[str, int]:
    compiler = host_compiler()
    assert compiler
    _command(folder, *compiler, *flags, "model.c", "main.c", "-o", "main.exe", "-lm")
    return _command(folder, str(folder / "main.exe")), 0


def _on_board(folder: Path, board: Board, flags: Sequence[str]) -> tuple[str, int]:
    gcc = [ARM_GCC, "-O2", "-mthumb", "-mfloat-abi=hard", *board.flags.split(), *flags]
    _command(folder, *gcc, "-c", "model.c")
    code, data, *_ = _command(folder, ARM_SIZE, "model.o").splitlines()[1].split()
    layout = f"-Wl,--section-start=.vectors=0,-Ttext-segment={board.code_address:#x}"
    _command(
        folder, *gcc, f"-DSTACK={board.stack_address:#x}", layout, "main.c", "model.o", "--specs=rdimon.specs", "-lm"
    )
    options = "-nic none -display none -monitor none -serial null -semihosting -icount shift=0 -kernel a.out"
    return _command(folder, QEMU, "-M", board.machine, *options.split()), int(code) + int(data)


def _command(folder: Path, *words: str) -> str:
    try:
        done = subprocess.run(
            words, cwd=folder, capture_output=True, text=True, errors="replace", timeout=SECONDS_ALLOWED
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NervpyError(f"{Path(words[0]).name} could not be run: {error}") from None
    if done.returncode:
        lines = done.stderr.splitlines()
        causes = [line.strip() for line in lines if "error" in line.lower()] or lines or [f"status {done.returncode}"]
        raise NervpyError(f"{Path(words[0]).name} failed: {abridge(causes, 3)}")
    return done.stdout
