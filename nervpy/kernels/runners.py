"""Chooses between the fused and the plain way of running a program."""

from collections.abc import Collection

from nervpy.kernels.pieces import in_pieces
from nervpy.kernels.plain import PlainRunner
from nervpy.kernels.stores import Runner, Stores


def make_runner(program: Stores, kernels: str | None, rounded: Collection[str] = ()) -> Runner:
    """Numba and Triton are slow to import, and not every command needs them."""
    program = in_pieces(program)
    if kernels == "cpu":
        from nervpy.kernels.cpu.driver import FusedRunner

        return FusedRunner(program, rounded)
    if rounded:
        raise ValueError("only the CPU's kernels take matrices of bfloat16")
    if kernels == "cuda":
        from nervpy.kernels.cuda.driver import TritonRunner

        return TritonRunner(program)
    return PlainRunner(program)
