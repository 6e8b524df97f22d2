"""Adding stretches of one signal into another, which is all that laying out a scene takes."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import compile_kernel


def add_stretches(out: Matrix, starts: Matrix, sizes: Matrix, loops: Matrix, places: Matrix, gains: Matrix) -> Matrix:
    """Stretch k of `out` gains samples from `places[k]` of the flattened `loops`, going round within that row.

    Returns the energy that each stretch had at its source.
    """
    energies = np.zeros(len(starts))
    _kernel()(out, starts, sizes, loops, places, gains.astype(np.float32), energies)
    return energies


@numba.njit(_nrt=False, fastmath={"reassoc", "contract"}, error_model="numpy")
def _add(target: Matrix, source: Matrix, gain: float) -> Any:
    energy = np.float32(0)
    for n in range(len(source)):
        target[n] += gain * source[n]
        energy += source[n] * source[n]
    return energy


def _add_stretches(
    out: Matrix, starts: Matrix, sizes: Matrix, loops: Matrix, places: Matrix, gains: Matrix, energies: Matrix
) -> None:
    for k in range(len(starts)):
        row, column = divmod(places[k], loops.shape[1])
        done = 0
        while gains[k] and done < sizes[k]:
            source = loops[row, column : column + sizes[k] - done]
            energies[k] += _add(out[starts[k] + done :], source, gains[k])
            done += len(source)
            column = 0


@cache
def _kernel() -> Any:
    floats, indices = types.float32[::1], types.intp[::1]
    signature = types.void(floats, indices, indices, types.float32[:, ::1], indices, floats, types.float64[::1])
    return compile_kernel(_add_stretches, signature)
