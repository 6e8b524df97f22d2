"""Chooses between the fused and the plain way of running a program."""

from nervpy.cumat.plain import PlainRunner
from nervpy.cumat.program import Program, Runner


def make_runner(program: Program, fused: bool) -> Runner:
    if not fused:
        return PlainRunner(program)
    from nervpy.cumat.cpu.driver import FusedRunner  # Numba is slow to import, and not every command needs it

    return FusedRunner(program)
