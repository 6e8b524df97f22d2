"""Kernels that move and fold rows, so that a recorded step needs no NumPy. Each row of a matrix is contiguous."""

import math
from typing import Any

import numpy as np
from numba import types

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu.compiler import inlined
from nervpy.kernels.cpu.launch import BY_STEP, INDICES, MATRIX, REAL, WHOLE, kernel
from nervpy.kernels.cpu.routine import ARGUMENTS, copy, floats_at, row_of
from nervpy.kernels.cpu.simd import FLOAT_BYTES


@inlined
def _fill(target: Any, value: float) -> None:
    for j in range(len(target)):
        target[j] = value


@inlined
def _add(target: Any, source: Any) -> None:
    for j in range(len(target)):
        target[j] += source[j]


@kernel(BY_STEP, BY_STEP)
def assign(address: int) -> None:
    """`values` has the shape of `out`, and any of its strides may be 0."""
    out, values = ARGUMENTS(address)
    for step in range(len(out)):
        targets, sources = out[step], values[step]
        for row in range(len(targets)):
            if sources.strides[1]:
                copy(row_of(targets, row), row_of(sources, row))
            else:
                _fill(row_of(targets, row), sources[row, 0])


@kernel(MATRIX, MATRIX, REAL)
def fill_rows(address: int) -> None:
    matrix, is_kept, value = ARGUMENTS(address)
    for row in range(len(matrix)):
        if not is_kept[row, 0]:
            _fill(row_of(matrix, row), np.float32(value))


@kernel(MATRIX, INDICES, INDICES, WHOLE)
def take_streams(address: int) -> None:
    """From time-major rows of `count` streams, whose address and size `source` holds. Zeros follow their end."""
    out, source, streams, count = ARGUMENTS(address)
    size = out.shape[1] * FLOAT_BYTES
    for step in range(len(out) // len(streams)):
        for k in range(len(streams)):
            target, start = row_of(out, step * len(streams) + k), (step * count + streams[k]) * size
            if start < source[1]:
                copy(target, floats_at(source[0] + start, len(target)))
            else:
                _fill(target, np.float32(0))


@kernel(INDICES, MATRIX, WHOLE, MATRIX)
def row_numbers(address: int) -> None:
    rows, numbers, count, strays = ARGUMENTS(address)
    for k in range(len(rows)):
        rows[k] = int(numbers[k, 0]) if 0 <= numbers[k, 0] < count else 0
        strays[0, 0] += rows[k] != numbers[k, 0]


@kernel(MATRIX, MATRIX, INDICES)
def take_rows(address: int) -> None:
    out, a, rows = ARGUMENTS(address)
    for k in range(len(rows)):
        copy(row_of(out, k), row_of(a, rows[k]))


@kernel(MATRIX, MATRIX, INDICES)
def add_to_rows(address: int) -> None:
    out, a, rows = ARGUMENTS(address)
    for k in range(len(rows)):
        _add(row_of(out, rows[k]), row_of(a, k))


@kernel(MATRIX, MATRIX, INDICES, WHOLE, WHOLE, WHOLE, WHOLE, WHOLE)
def windows(address: int) -> None:
    """Gathers each window from the frames, or adds its errors to theirs."""
    taps, frames, lengths, first, spacing, stride, repeats_edges, is_backward = ARGUMENTS(address)
    streams, width = len(lengths), frames.shape[1]
    for step in range(len(taps) // streams):
        for stream in range(streams):
            window = row_of(taps, step * streams + stream)
            for k in range(len(window) // width):
                wanted, tap = step * stride + first + k * spacing, window[k * width : (k + 1) * width]
                time = max(min(wanted, lengths[stream] - 1), 0)
                frame, is_used = row_of(frames, time * streams + stream), repeats_edges or 0 <= wanted < lengths[stream]
                if is_backward:
                    if is_used:
                        _add(frame, tap)
                elif is_used:
                    copy(tap, frame)
                else:
                    _fill(tap, np.float32(0))


@kernel(MATRIX, MATRIX, WHOLE)
def fold_steps(address: int) -> None:
    """The sum or the maximum over time. As in NumPy, a NaN wins."""
    out, a, is_maximum = ARGUMENTS(address)
    for stream in range(len(out)):
        total = row_of(out, stream)
        copy(total, row_of(a, stream))
        for row in range(stream + len(out), len(a), len(out)):
            frame = row_of(a, row)
            if is_maximum:
                for j in range(len(total)):
                    total[j] = frame[j] if (frame[j] > total[j]) | (frame[j] != frame[j]) else total[j]
            else:
                _add(total, frame)


@inlined
def _column_sum(table: Matrix, column: int) -> float:
    total = 0.0
    for row in range(len(table)):
        total += table[row, column]
    return total


@kernel(types.float64[::1], MATRIX, WHOLE)
def tally(address: int) -> None:
    totals, table, only_finite = ARGUMENTS(address)
    for column in range(len(totals)):
        total = _column_sum(table, column)
        if column == 0 and only_finite and not math.isfinite(total):
            return
        totals[column] += total


@kernel(MATRIX, MATRIX)
def root_of_sum(address: int) -> None:
    out, column = ARGUMENTS(address)
    out[0, 0] = math.sqrt(np.float32(_column_sum(column, 0)))
