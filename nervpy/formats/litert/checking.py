"""Proves a LiteRT file, in two steps.

The blocked program must give just what the program does. And each operator of the file, on the inputs that LiteRT gave
it, must give what the blocked program's operation does, within a rounding. From end to end there is no sound limit,
since later layers magnify a rounding, and a cell carries it on.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from nervpy.errors import NervpyError
from nervpy.formats.litert.writer import Writer, file_grid
from nervpy.program import interpreter
from nervpy.program.blocks import Blocked
from nervpy.program.grid import Array
from nervpy.program.program import Program, input_value
from nervpy.program.simplifying import with_running_pools
from nervpy.program.values import COMPARISONS, Value, as_value, with_args

# In int8 steps, or 256 of int16's. LiteRT's kernels round in their own ways, and have their own tables.
ALLOWED_STEPS = 1
FLOAT_TOLERANCE = 1e-4
EXACT = ("lstm", "lstm_cell")


def calls_for(blocked: Blocked, inputs: Sequence[Array]) -> list[Array]:
    """A row for each call at each of the blocked program's inputs."""
    frames, size = len(inputs[0]), blocked.frames
    count = -(-frames // size) + blocked.delay
    rows = [np.pad(x, ((0, count * size - frames), (0, 0))).reshape(count, -1) for x in inputs]
    return [*rows, (frames - size * np.arange(count)).clip(0, size)[:, None]][: len(blocked.program.inputs)]


def check_blocks(program: Program, blocked: Blocked, inputs: Sequence[Array]) -> None:
    (wanted,) = interpreter.run(with_running_pools(program), *inputs)
    found = interpreter.run(blocked.program, *calls_for(blocked, inputs))[0][-len(wanted) :]
    if not np.allclose(found, wanted, rtol=FLOAT_TOLERANCE, atol=FLOAT_TOLERANCE):
        raise NervpyError(f"in blocks it gives other outputs, on {len(inputs[0])} frame(s)")


class OperatorCheck:
    """`outputs` has the value at each of the file's outputs, by tensor."""

    def __init__(
        self, program: Program, writer: Writer, inputs: Mapping[str, int], outputs: Mapping[int, Value]
    ) -> None:
        self._program, self._tensors, self._outputs = program, writer.tensors, outputs
        everything = dict.fromkeys([*outputs, *(k for k in writer.tensors.values() if k not in inputs.values())])
        self._files = [
            Interpreter(model_content=writer.file.content(inputs, {f"t{k}": k for k in shown}), num_threads=1)
            for shown in (everything, outputs)
        ]
        for file in self._files:
            file.allocate_tensors()
        self._checked = [value for value in writer.tensors if value.args]
        self._given = {value: input_value(str(k), value.width, value.grid) for k, value in enumerate(writer.tensors)}
        self._singly = Program(tuple(self._given.values()), tuple(as_value(self._alone(k)) for k in self._checked))

    def largest_error(self, calls: Sequence[Array]) -> float:
        found = self._run(calls)
        wanted = interpreter.run(self._singly, *(_as_in_program(value, found[value]) for value in self._given))
        largest = 0.0
        for value, expected in zip(self._checked, wanted):
            error, allowed = _error(value, _as_in_program(value, found[value]), expected)
            if not error <= allowed:
                layer = self._program.origins[value]
                raise NervpyError(f"layer {layer}: LiteRT's {value.op} differs from nervpy's by {error:.3g}")
            largest = max(largest, error)
        return largest

    def _alone(self, value: Value) -> Value:
        """The operation, on inputs in place of its arguments."""
        if value.op == "lstm_cell" or value.op == "where":
            first = value.args[0] if value.args[0] in self._program.constants else self._alone(value.args[0])
            return with_args(value, [first, *(self._given.get(arg, arg) for arg in value.args[1:])])
        return with_args(value, (self._given.get(arg, arg) for arg in value.args))

    def _run(self, calls: Sequence[Array]) -> dict[Value, Array]:
        program = self._program
        state = {old: start_of(old) for old in self._tensors if old.op == "state"}
        rows = []
        for frames in zip(*calls):
            given = state | {x: row[None].astype(dtype_of(x)) for x, row in zip(program.inputs, frames)}
            tensors = {self._tensors[value]: array for value, array in given.items()}
            for file in self._files:
                for value, array in given.items():
                    file.set_tensor(self._tensors[value], array)
                file.invoke()
                tensors |= {k["index"]: file.get_tensor(k["index"]) for k in file.get_output_details()}
            results = {value: tensors[number] for number, value in self._outputs.items()}
            rows.append({value: tensors[number] for value, number in self._tensors.items()} | results | given)
            state = {old: results[program.updates[old]] for old in state}
        return {value: np.concatenate([row[value] for row in rows]) for value in self._tensors}


def dtype_of(value: Value) -> str:
    return grid.dtype if (grid := file_grid(value)) else "float32"


def start_of(state: Value) -> Array:
    start = state.detail.start * (state.grid.scale if state.grid and not file_grid(state) else 1)
    return np.full((1, max(state.width, 1)), max(start, np.finfo(np.float32).min), dtype_of(state))


def _as_in_program(value: Value, found: Array) -> Array:
    return value.grid.integers(found) if value.grid and found.dtype == np.float32 else found


def _error(value: Value, found: Array, wanted: Array) -> tuple[float, float]:
    """And the most that is allowed."""
    with np.errstate(invalid="ignore"):  # frames beyond the utterance may be NaN on both sides
        difference = np.nan_to_num(np.abs(found.astype(np.float64) - wanted), nan=0, posinf=math.inf)
    if value.op in COMPARISONS:
        return float(difference.max()), 0
    if not value.grid:
        return float((difference / np.fmax(np.abs(wanted), 1)).max()), FLOAT_TOLERANCE
    return float(difference.max()) * 256 / (1 - 2 * value.grid.limits[0] - 1), 0 if value.op in EXACT else ALLOWED_STEPS
