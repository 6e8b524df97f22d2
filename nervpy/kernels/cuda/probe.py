"""Tries the kernels once on this GPU, so that where they cannot run the plain CuPy path does."""

import numpy as np

from nervpy.devices.context import Precision, StepContext, using
from nervpy.devices.device import Device, to_host
from nervpy.kernels.plain import PlainRunner
from nervpy.kernels.stores import Runner, Store
from nervpy.program.functions import standardize, tanh
from nervpy.program.values import Slot, Weights, load

LEAST_CAPABILITY = 80
STEPS, STREAMS, WIDTH = 3, 5, 40
USUAL_PRECISIONS: tuple[Precision, ...] = ("float32", "tf32")  # each has instructions of its own
TOLERANCES = {"float32": 1e-3, "tf32": 2e-2, "float16": 2e-2}  # relative
_verdicts: list[str | None] = []


def obstacle() -> str | None:
    """Why the kernels cannot be used, if they cannot."""
    if not _verdicts:
        _verdicts.append(trial(*USUAL_PRECISIONS))
    return _verdicts[0]


def trial(*precisions: Precision) -> str | None:
    """Why the kernels cannot be used in these precisions, if they cannot."""
    try:
        import triton  # noqa: F401

        from nervpy.kernels.cuda.launcher import chip

        if chip().capability < LEAST_CAPABILITY:
            return f"its compute capability is below {LEAST_CAPABILITY / 10}"
        for precision in precisions:
            with using(StepContext(precision=precision)):  # free of any recording that the caller has begun
                if not _error() < TOLERANCES[precision]:
                    return f"a trial of the kernels gave wrong numbers in {precision}"
        return None
    except Exception as error:  # a missing package, or a Triton, driver or library that does not fit
        return f"{type(error).__name__}: {error}"


def _error() -> float:
    """Of a small time loop whose programs must meet, and a product."""
    from nervpy.kernels.cuda import blas
    from nervpy.kernels.cuda.driver import TritonRunner

    program = (
        Store(Slot("state.new"), tanh(standardize(load(Slot("state.old"), WIDTH) @ Weights("w", WIDTH, WIDTH)))),
    )
    start, w = (np.random.default_rng(0).standard_normal((rows, WIDTH)) for rows in ((STEPS + 1) * STREAMS, WIDTH))

    def history(runner: Runner, device: Device) -> np.ndarray:
        rows = device.from_host(start)
        runner.set_weights({"w": device.from_host(w)})
        runner.run({"state.old": rows[:-STREAMS], "state.new": rows[STREAMS:]}, STEPS, STREAMS)
        return rows

    gpu = Device("cuda")
    blas.multiply(history(TritonRunner(program), gpu), gpu.from_host(w).T, False, found := gpu.zeros(*start.shape))
    wanted = history(PlainRunner(program), Device()) @ w.T
    return float(np.linalg.norm(to_host(found) - wanted) / np.linalg.norm(wanted))
