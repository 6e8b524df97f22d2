"""The one runner of traced programs on a GPU."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nervpy.advice import option
from nervpy.devices import context, cuda_streams
from nervpy.devices.device import Device, Matrix, Workspace
from nervpy.errors import NervpyError
from nervpy.kernels.cuda import launcher
from nervpy.kernels.cuda.emit import KernelWriter
from nervpy.kernels.cuda.launcher import Kernel, Loaded, type_of
from nervpy.kernels.cuda.meetings import COUNTER_SPACING
from nervpy.kernels.cuda.products import Operand
from nervpy.kernels.cuda.tiling import Tiling, tilings
from nervpy.kernels.schedule import Product, Schedule
from nervpy.kernels.stores import Stores

LAST_TYPES = "*fp32+", "*i32+", "i32", "i32", "i32", "i32"


class Launch(NamedTuple):
    tiling: Tiling
    kernels: Sequence[Loaded]  # one, or one for each stage
    shared_values: int  # that the parts of each block exchange
    must_meet: bool


class TritonRunner:
    def __init__(self, program: Stores) -> None:
        self._schedule = schedule = Schedule(program)
        self._given = {name: columns for name, columns in schedule.columns.items() if name not in schedule.scratch}
        self._weights: dict[str, Any] = dict.fromkeys(k.weights for k in schedule.phases if isinstance(k, Product))
        self._launches: dict[Hashable, Launch] = {}
        self._work = Workspace(Device("cuda"))

    def set_weights(self, weights: Mapping[str, Matrix]) -> None:
        self._weights = {name: weights[name] for name in self._weights}

    def run(self, buffers: Mapping[str, Matrix], steps: int, streams: int, reverse: bool = False) -> None:
        if not steps * streams:
            return
        given = {name: buffers[name] for name in self._given}
        operands = {name: self._operand(name, matrix, steps, streams) for name, matrix in given.items()}
        operands |= {name: Operand("shared", *_strides(matrix)) for name, matrix in self._weights.items()}
        matrices = {
            name: matrix for name, matrix in (given | self._weights).items() if operands[name].kind != "numbers"
        }
        arguments = [
            *matrices.values(),
            *(number for k in given.values() if isinstance(k, np.ndarray) for number in k[0]),
        ]
        types = tuple(map(type_of, arguments))
        tiling, kernels, shared_values, must_meet = self._launch(operands, types, steps, streams)
        grid, way = (tiling.blocks(streams), tiling.parts), -1 if reverse else 1
        partials = self._work.matrix("partials", max(1, grid[0] * shared_values), 1)
        counters = self._work.matrix("counters", grid[0] if must_meet else 1, COUNTER_SPACING)
        written = [matrix for name, matrix in matrices.items() if name in self._schedule.written]
        if must_meet or shared_values:
            written += partials, counters
        order, arguments = range(steps)[::way], [*arguments, partials, counters.view(np.int32)]
        with cuda_streams.task(list(matrices.values()), written, resident=grid[0] * grid[1] * must_meet):
            for first, count in [(step, 1) for step in order] if tiling.by_stage else [(order[0], steps)]:
                for kernel in kernels:
                    kernel.launch(grid, [*arguments, *np.array([first, count, way, streams], np.int32)], must_meet)

    def _operand(self, name: str, matrix: Matrix, steps: int, streams: int) -> Operand:
        """The kernel checks no bounds."""
        height, width = matrix.shape
        if width != self._given[name] or height not in (steps * streams, streams, 1):
            raise ValueError(f"{name} must have {steps * streams} rows of {self._given[name]}, not {matrix.shape}")
        if isinstance(matrix, np.ndarray):
            return Operand("numbers")
        return Operand(
            "shared" if height == 1 else "frames" if height == steps * streams else "streams", *_strides(matrix)
        )

    def _launch(self, operands: Mapping[str, Operand], types: tuple[str, ...], steps: int, streams: int) -> Launch:
        step = context.current() if self._weights or steps > 1 else context.StepContext()
        precision, beside = step.precision, step.loops_at_once
        if (key := (*operands.values(), types, steps > 1, streams, precision, beside)) in self._launches:
            return self._launches[key]
        for tiling in tilings(self._schedule, steps, streams, precision, launcher.chip().processors, beside):
            stages = range(len(self._schedule.stages)) if tiling.by_stage else [None]
            is_loop = bool(self._weights or steps > 1) and not tiling.by_stage
            writers = [KernelWriter(self._schedule, operands, tiling, precision, is_loop, k) for k in stages]
            kernels = [launcher.loaded(Kernel(writer.source(), (*types, *LAST_TYPES))) for writer in writers]
            if all(kernel.fits for kernel in kernels):
                launch = Launch(tiling, kernels, writers[0].shared_values, writers[0].meets)
                return self._launches.setdefault(key, launch)
        raise NervpyError(f"a layer's kernel does not fit this GPU's shared memory; use {option('device', 'cpu')}")


def _strides(matrix: Matrix) -> tuple[int, int]:
    row, column = (stride // 4 * (size > 1) for stride, size in zip(matrix.strides, matrix.shape))
    return row, column
