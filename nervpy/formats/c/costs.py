"""What an export takes of a board."""

import re
from typing import Any

import numpy as np

from nervpy.advice import flag
from nervpy.errors import NervpyError
from nervpy.formats.c import running
from nervpy.formats.c.source import Printed
from nervpy.program.grid import Array

# Fitted to what gcc -O2 makes for a Cortex-M4. The tests hold the estimates to that.
CODE_BYTES, BYTES_AN_OPERATOR = 600, 16
STACK_BYTES = 1024
MEASURED_STEPS = 200


def estimated(code: Printed) -> dict[str, Any]:
    operators = len(re.findall(r" [-+*/&] | >> ", "".join(code.operation_lines)))
    labels = sum(len(label.encode(errors="replace")) + 5 for label in code.facts.labels)
    return {
        "flash_bytes": code.memory.table_bytes + labels + CODE_BYTES + BYTES_AN_OPERATOR * operators,
        "ram_bytes": code.memory.state_bytes + STACK_BYTES,
        **_rate("multiply_adds", code.multiply_adds, code),
    }


def require_board_tools() -> None:
    if missing := running.missing_board_tools():
        packages = "gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm"
        raise NervpyError(f"{flag('measure')} needs {' and '.join(missing)}; on Debian or Ubuntu, install {packages}")


def measured(code: Printed, example: Array) -> dict[str, dict[str, Any]]:
    """On each emulated board. Flash is the file's own, without the C library."""
    rows, figures = np.resize(example, (MEASURED_STEPS, code.hop)), {}
    for board in running.BOARDS:
        run = running.run(code, [rows], board)
        sizes = {"flash_bytes": run.flash_bytes, "ram_bytes": run.state_bytes + run.stack_bytes}
        figures[board] = sizes | _rate("instructions", run.instructions_a_step, code)
    return figures


def _rate(name: str, a_step: float, code: Printed) -> dict[str, int]:
    if code.takes_samples:
        return {f"{name}_a_second": round(a_step * code.facts.sample_rate / code.hop)}
    return {f"{name}_a_step": round(a_step)}
