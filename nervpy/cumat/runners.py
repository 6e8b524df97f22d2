"""Chooses between the fused and the plain way of running a program."""

from nervpy.cumat.plain import PlainRunner
from nervpy.cumat.program import Program, Runner


def make_runner(program: Program, kernels: str | None) -> Runner:
    """Numba and Triton are slow to import, and not every command needs them."""
    if kernels == "cpu":
        from nervpy.cumat.cpu.driver import FusedRunner

        return FusedRunner(program)
    if kernels == "cuda":
        from nervpy.cumat.cuda.driver import TritonRunner

        return TritonRunner(program)
    return PlainRunner(program)
