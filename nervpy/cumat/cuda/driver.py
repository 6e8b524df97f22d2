"""The one runner of traced programs on a GPU."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nervpy.cumat import lanes
from nervpy.cumat.cuda import launcher
from nervpy.cumat.cuda.emit import COUNTER_SPACING, KernelWriter, Operand
from nervpy.cumat.cuda.launcher import Kernel, Loaded, type_of
from nervpy.cumat.cuda.tiling import Tiling, tilings
from nervpy.cumat.device import Device, Matrix, Workspace, conditions
from nervpy.cumat.program import Program
from nervpy.cumat.rowwise import assign
from nervpy.cumat.schedule import REDUCED, Product, Schedule
from nervpy.errors import NervpyError

LAST_TYPES = "*fp32+", "*i32+", "i32", "i32", "i32", "i32"


class Plan(NamedTuple):
    tiling: Tiling
    kernels: Sequence[Loaded]  # one, or one for each stage


class TritonRunner:
    def __init__(self, program: Program) -> None:
        self._schedule = schedule = Schedule(program)
        self._given = {name: columns for name, columns in schedule.columns.items() if name not in schedule.scratch}
        self._weights: dict[str, Any] = dict.fromkeys(k.weights for k in schedule.phases if isinstance(k, Product))
        self._plans: dict[Hashable, Plan] = {}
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
        tiling, kernels = self._plan(operands, tuple(map(type_of, arguments)), steps, streams)
        grid, way = (tiling.blocks(streams), tiling.parts), -1 if reverse else 1
        must_meet = tiling.parts > 1 and not tiling.by_stage and bool(steps > 1 or self._weights)
        partials, counters = self._scratch(tiling, streams, must_meet)
        if must_meet:
            assign(counters, 0)
        written = [matrix for name, matrix in matrices.items() if name in self._schedule.written]
        written += [partials, counters] * (must_meet or tiling.by_stage)
        order, arguments = range(steps)[::way], [*arguments, partials, counters.view(np.int32)]
        with lanes.task(list(matrices.values()), written, resident=grid[0] * grid[1] * must_meet):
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

    def _plan(self, operands: Mapping[str, Operand], types: tuple[str, ...], steps: int, streams: int) -> Plan:
        precision, beside = conditions.get() if self._weights or steps > 1 else ("float32", 1)
        if (key := (*operands.values(), types, steps > 1, streams, precision, beside)) in self._plans:
            return self._plans[key]
        for tiling in tilings(self._schedule, steps, streams, precision, launcher.chip().processors, beside):
            stages = range(len(self._schedule.stages)) if tiling.by_stage else [None]
            is_loop = bool(self._weights or steps > 1) and not tiling.by_stage
            sources = (KernelWriter(self._schedule, operands, tiling, precision, is_loop, k).source() for k in stages)
            kernels = [launcher.loaded(Kernel(source, (*types, *LAST_TYPES))) for source in sources]
            if all(kernel.fits for kernel in kernels):
                return self._plans.setdefault(key, Plan(tiling, kernels))
        raise NervpyError("a layer's kernel does not fit this GPU's shared memory; use --device cpu")

    def _scratch(self, tiling: Tiling, streams: int, must_meet: bool) -> tuple[Matrix, Matrix]:
        """Each part's share of each reduction, and the counters."""
        columns = tiling.parts * self._schedule.scratch.get(REDUCED, 0) * (must_meet or tiling.by_stage)
        partials = self._work.matrix("partials", streams if columns else 1, columns or 1)
        return partials, self._work.matrix("counters", tiling.blocks(streams) if must_meet else 1, COUNTER_SPACING)


def _strides(matrix: Matrix) -> tuple[int, int]:
    row, column = (stride // 4 * (size > 1) for stride, size in zip(matrix.strides, matrix.shape))
    return row, column
