"""The one runner of traced programs on a GPU."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nervpy.devices import context, cuda_streams
from nervpy.devices.device import Device, Matrix, Workspace
from nervpy.errors import NervpyError
from nervpy.kernels.cuda import launcher
from nervpy.kernels.cuda.emit import COUNTER_SPACING, KernelWriter
from nervpy.kernels.cuda.launcher import Kernel, Loaded, type_of
from nervpy.kernels.cuda.products import Operand
from nervpy.kernels.cuda.tiling import Tiling, tilings
from nervpy.kernels.schedule import REDUCED, Product, Schedule
from nervpy.kernels.stores import Store, Stores
from nervpy.program.values import Slot, spread

LAST_TYPES = "*fp32+", "*i32+", "i32", "i32", "i32", "i32"


class Launch(NamedTuple):
    tiling: Tiling
    kernels: Sequence[Loaded]  # one, or one for each stage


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
        tiling, kernels = self._launch(operands, tuple(map(type_of, arguments)), steps, streams)
        grid, way = (tiling.blocks(streams), tiling.parts), -1 if reverse else 1
        must_meet = tiling.parts > 1 and not tiling.by_stage and bool(steps > 1 or self._weights)
        partials, counters = self._scratch(tiling, streams, must_meet)
        if must_meet:
            _zeroing().run({"counters": counters}, 1, len(counters))
        written = [matrix for name, matrix in matrices.items() if name in self._schedule.written]
        written += [partials, counters] * (must_meet or tiling.by_stage)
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
            sources = (KernelWriter(self._schedule, operands, tiling, precision, is_loop, k).source() for k in stages)
            kernels = [launcher.loaded(Kernel(source, (*types, *LAST_TYPES))) for source in sources]
            if all(kernel.fits for kernel in kernels):
                return self._launches.setdefault(key, Launch(tiling, kernels))
        raise NervpyError("a layer's kernel does not fit this GPU's shared memory; use --device cpu")

    def _scratch(self, tiling: Tiling, streams: int, must_meet: bool) -> tuple[Matrix, Matrix]:
        """Each part's share of each reduction, and the counters."""
        columns = tiling.parts * self._schedule.scratch.get(REDUCED, 0) * (must_meet or tiling.by_stage)
        partials = self._work.matrix("partials", streams if columns else 1, columns or 1)
        return partials, self._work.matrix("counters", tiling.blocks(streams) if must_meet else 1, COUNTER_SPACING)


@cache
def _zeroing() -> TritonRunner:
    return TritonRunner((Store(Slot("counters"), spread(0, COUNTER_SPACING)),))


def _strides(matrix: Matrix) -> tuple[int, int]:
    row, column = (stride // 4 * (size > 1) for stride, size in zip(matrix.strides, matrix.shape))
    return row, column
