"""From a program to the stages of a stream, which run in one compiled call."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nervpy.devices.device import FLOAT32, Matrix
from nervpy.errors import NervpyError
from nervpy.kernels.cpu.dataflow import NOT_FINITE, Dataflow, Step, Tap
from nervpy.kernels.streaming.assembler import Assembler, row, size_of
from nervpy.kernels.streaming.block import Block
from nervpy.kernels.streaming.foreign import Callback
from nervpy.program.integer.expansion import in_whole_numbers
from nervpy.program.program import Program
from nervpy.program.simplifying import with_running_pools
from nervpy.program.stages import Stage, stages
from nervpy.program.timing import require_streaming, window_of
from nervpy.program.values import Value

RING_BYTES = 1 << 30
BLOCK_FRAMES = 24
CACHED_WEIGHTS = 1 << 17  # so few stay in the second-level cache from one frame to the next


class Plan:
    """What the streams of a program share. Its inputs and outputs are floats."""

    def __init__(self, program: Program, in_bulk: bool = False) -> None:
        """`in_bulk` suits long pushes. It gives the same frames, and its streams are slower to start."""
        require_streaming(program)
        self.program = with_running_pools(in_whole_numbers(program, keeps_lstm=True))
        self.stages = stages(self.program, by_layer=False)
        self.frames_at_once = 1
        if in_bulk and self._gains_by_blocks():
            self.stages, self.frames_at_once = stages(self.program), BLOCK_FRAMES
        self.shared: dict[Hashable, Any] = {}  # constants and packed weights

    def start(self) -> "Pipeline":
        return Pipeline(self)

    def _gains_by_blocks(self) -> bool:
        """Running results, calls to Python and faulty lookups are each handled as their frame comes."""
        values = self.program.values
        weights = sum(value.detail.weights.values.size for value in values if value.op == "affine")
        is_even = all(math.isfinite(stage.timing.stride) for stage in self.stages)
        return weights > CACHED_WEIGHTS and is_even and not any(k.op in ("foreign", "lookup") for k in values)


class Pipeline:
    """One stream's way through a plan. Its inputs stand side by side, and so do its outputs."""

    def __init__(self, plan: Plan) -> None:
        program, self._plan = plan.program, plan
        self._steps: list[Step] = []
        self._assembled: list[Assembler] = []
        self._callbacks: list[Callback] = []
        self._taps = _taps_of(0, program.inputs)
        self._reach = 1
        for stage in plan.stages:
            if stage.apart is None:
                self._arithmetic(stage)
            elif stage.apart.op == "last":  # a stream gives each result so far
                self._taps[stage.apart] = self._taps[stage.inputs[0]]
            else:
                self._window(stage.apart, stage.timing.stride)
        self.width = sum(value.width for value in program.outputs)
        outputs = [self._taps[value] for value in program.outputs]
        if not self._steps or outputs != [Tap(len(self._steps), 0, self._steps[-1].y.size)]:
            self._steps.append(Step(outputs, y := row(self.width), y))
        if 8 * self._reach * sum(step.y.size for step in self._steps) > RING_BYTES:
            raise NervpyError(
                f"cannot stream: {self._reach:,} frames of context would need over {RING_BYTES >> 30} GiB"
            )
        self._flow = Dataflow(
            sum(value.width for value in program.inputs), self._steps, self._reach, plan.frames_at_once
        )
        self._start = self.state()
        may_fail = self._callbacks or any(each.bad_numbers for each in self._assembled)
        self.run = self._run_and_raise if may_fail else self._flow.push

    def push(self, inputs: Sequence[Matrix], is_last: bool) -> Matrix:
        """From equally many float32 frames at each input, the output frames that are ready."""
        x = inputs[0] if len(inputs) == 1 else np.hstack(inputs)
        y = np.empty((len(x) + is_last * self._flow.capacity, self.width), FLOAT32)
        return self.ready(y, self.run(x, y, is_last))

    @staticmethod
    def ready(y: Matrix, frames: int) -> Matrix:
        if frames == NOT_FINITE:
            raise NervpyError("the frames hold values that are NaN or infinite")
        return y[:frames]

    def state(self) -> list[Matrix]:
        """Without the frames that windows hold."""
        return [each.state.copy() for each in self._assembled]

    def reset(self, state: Sequence[Matrix] | None = None) -> None:
        self._flow.reset()
        for each, values in zip(self._assembled, state or self._start):
            each.state[:] = values
            for count in each.bad_numbers.values():
                count[0] = 0
        for callback in self._callbacks:
            callback.error = None

    def _arithmetic(self, stage: Stage) -> None:
        self._assembled.append(made := Assembler(stage, self._plan.shared))
        taps = [self._taps[value] for value in stage.inputs]
        others = [
            Assembler(stage, self._plan.shared) for _ in range(1, int(self._plan.frames_at_once // stage.timing.stride))
        ]
        block = Block([made, *others]) if others else None
        self._add(Step(taps, made.x, made.y, made.routine, 1, math.isinf(stage.timing.stride), block), stage.outputs)

    def _window(self, value: Value, stride: float) -> None:
        window = window_of(value)
        rate = int(stride // window.stride) if math.isfinite(stride) else 0
        self._reach += window.stride + window.back + window.ahead * rate
        edges: dict[str, Any] = {
            "repeats_edges": window.repeats_edges,
            "fill": value.grid.zero_point if value.grid else 0,
        }
        taps = [self._taps[arg]._replace(offset=offset, **edges) for arg in value.args for offset in window.offsets]
        x = y = row(sum(tap.width for tap in taps))
        callback = None
        if value.op == "foreign":
            y, counts = row(value.width), partial(self._counts, len(self._steps) + 1, taps)
            self._callbacks.append(callback := Callback(value, x, y, counts))
        self._add(Step(taps, x, y, callback, window.stride, not rate), [value])

    def _add(self, step: Step, outputs: Sequence[Value]) -> None:
        self._steps.append(step)
        self._taps |= _taps_of(len(self._steps), outputs)

    def _counts(self, step: int, taps: Sequence[Tap]) -> tuple[int, int]:
        return self._flow.frames_made(step), min(self._flow.frames_made(tap.step) for tap in taps)

    def _run_and_raise(self, x: Matrix, y: Matrix, is_last: bool) -> int:
        frames = self._flow.push(x, y, is_last)
        for callback in self._callbacks:
            if callback.error:
                raise callback.error
        for value, count in (pair for each in self._assembled for pair in each.bad_numbers.items()):
            if count[0]:
                layer = self._plan.program.origins[value]
                raise NervpyError(f"layer {layer} is given a number that is none of its classes; call reset() to go on")
        return frames


def _taps_of(step: int, values: Sequence[Value]) -> dict[Value, Tap]:
    sizes = list(map(size_of, values))
    return {value: Tap(step, sum(sizes[:k]), sizes[k]) for k, value in enumerate(values)}
