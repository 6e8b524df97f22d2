"""Filterbank energies, with a frame in each lane of a vector. Training on scenes makes them anew at every step."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from nervpy.devices.device import Device, Matrix
from nervpy.kernels.cpu.compiler import compile_kernel
from nervpy.kernels.cpu.simd import FLOAT_BYTES, LANES, Address, Vector, splat

ROW_BYTES = LANES * FLOAT_BYTES


class Filterbank:
    """Each frame loses its mean, is pre-emphasised and windowed, and its power spectrum is multiplied by `weights`."""

    def __init__(self, window: Matrix, preemphasis: float, remove_dc: bool, weights: Matrix) -> None:
        self._fft_size = 2 * (len(weights) - 1)
        half = self._fft_size // 2
        turns = np.exp(-2j * np.pi * np.arange(half + 1) / self._fft_size)
        reversed_bits = np.array([int(f"{k % half:0{half.bit_length() - 1}b}"[::-1], 2) for k in range(half + 1)])
        filters, bins = np.nonzero(weights.T)
        self._framing = window, np.float32(preemphasis), remove_dc
        self._transform = np.float32(turns.real), np.float32(turns.imag), reversed_bits
        self._weights = filters.copy(), bins.copy(), weights[bins, filters]

    def __call__(self, samples: Matrix, starts: Matrix, out: Matrix) -> None:
        """`out` gets a row for the frame at each start: a column for each filter, and then the frame's energy."""
        work = Device().zeros(2 * self._fft_size + out.shape[1], LANES)
        signal, power, sums = np.split(work, [self._fft_size, 2 * self._fft_size])
        _kernel()(samples, starts, out, signal, power, sums, *self._framing, *self._transform, *self._weights)


def _on_rows(rows: int, numbers: int) -> Callable[[Callable[..., None]], Any]:
    """Makes an intrinsic of vector arithmetic. It takes a tuple of addresses, and one of float32 numbers."""
    signature = types.void(types.UniTuple(types.int64, rows), types.UniTuple(types.float32, numbers))

    def decorate(arithmetic: Callable[..., None]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            places = [Address(builder, builder.extract_value(args[0], k)) for k in range(rows)]
            factors = [Vector(builder, splat(builder, builder.extract_value(args[1], k))) for k in range(numbers)]
            arithmetic(*places, *factors)

        return intrinsic(lambda context, addresses, values: (signature, generate))

    return decorate


@_on_rows(2, 2)
def _butterfly(a: Address, b: Address, cos: Vector, sin: Vector) -> None:
    """A complex number is a row and the next."""
    a_real, a_imag, b_real, b_imag = a.load(), a.plus(LANES).load(), b.load(), b.plus(LANES).load()
    real, imag = a_real - b_real, a_imag - b_imag
    a.store(a_real + b_real)
    a.plus(LANES).store(a_imag + b_imag)
    b.store(real * cos - imag * sin)
    b.plus(LANES).store(real * sin + imag * cos)


@_on_rows(3, 2)
def _power(out: Address, a: Address, mirror: Address, cos: Vector, sin: Vector) -> None:
    """One bin of a real signal, from the transform of its even and odd samples as real and imaginary parts."""
    a_real, a_imag, b_real, b_imag = a.load(), a.plus(LANES).load(), mirror.load(), mirror.plus(LANES).load()
    odd_real, odd_imag = a_imag + b_imag, b_real - a_real
    real = a_real + b_real + odd_real * cos - odd_imag * sin
    imag = a_imag - b_imag + odd_real * sin + odd_imag * cos
    out.store((real * real + imag * imag) * 0.25)


@_on_rows(2, 1)
def _add_weighted(total: Address, values: Address, weight: Vector) -> None:
    total.store(total.load() + values.load() * weight)


@numba.njit(_nrt=False, fastmath={"reassoc", "contract"}, error_model="numpy")
def _mean_and_energy(frame: Matrix, remove_dc: bool) -> tuple[Any, Any]:
    mean = energy = np.float32(0)
    if remove_dc:
        for n in range(len(frame)):
            mean += frame[n]
        mean /= np.float32(len(frame))
    for n in range(len(frame)):
        energy += (frame[n] - mean) * (frame[n] - mean)
    return mean, energy


def _energies(
    samples: Matrix,
    starts: Matrix,
    out: Matrix,
    signal: Matrix,
    power: Matrix,
    sums: Matrix,
    window: Matrix,
    preemphasis: float,
    remove_dc: bool,
    cos: Matrix,
    sin: Matrix,
    reversed_bits: Matrix,
    filters: Matrix,
    bins: Matrix,
    weights: Matrix,
) -> None:
    size, half = len(window), len(signal) // 2
    signal_at, power_at, sums_at = np.int64(signal.ctypes.data), np.int64(power.ctypes.data), np.int64(sums.ctypes.data)
    for first in range(0, len(starts), LANES):
        count = min(LANES, len(starts) - first)
        signal[size:] = 0
        sums[:] = 0
        for lane in range(count):
            frame = samples[starts[first + lane] :][:size]
            mean, sums[-1, lane] = _mean_and_energy(frame, remove_dc)
            before = frame[0] - mean
            for n in range(size):
                value = frame[n] - mean
                signal[n, lane] = (value - preemphasis * before) * window[n]
                before = value
        span = half // 2
        while span:
            step = half // span
            for block in range(0, half, 2 * span):
                for k in range(span):
                    a = signal_at + 2 * ROW_BYTES * (block + k)
                    _butterfly((a, a + 2 * ROW_BYTES * span), (cos[k * step], sin[k * step]))
            span //= 2
        for k in range(half + 1):
            a = signal_at + 2 * ROW_BYTES * reversed_bits[k]
            mirror = signal_at + 2 * ROW_BYTES * reversed_bits[half - k]
            _power((power_at + ROW_BYTES * k, a, mirror), (cos[k], sin[k]))
        for k in range(len(weights)):
            _add_weighted((sums_at + ROW_BYTES * filters[k], power_at + ROW_BYTES * bins[k]), (weights[k],))
        for lane in range(count):
            for k in range(len(sums)):
                out[first + lane, k] = sums[k, lane]


@cache
def _kernel() -> Any:
    floats, indices, rows = types.float32[::1], types.intp[::1], types.float32[:, ::1]
    framing, tables = (floats, types.float32, types.boolean), (floats, floats, indices, indices, indices, floats)
    return compile_kernel(_energies, types.void(floats, indices, rows, rows, rows, rows, *framing, *tables))
