"""From a stage of arithmetic to the instructions that make one of its frames."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from nervpy.devices.device import Device, Matrix
from nervpy.errors import NervpyError
from nervpy.kernels.cpu import bytecode, fourier, frame_routines, integer_product, product
from nervpy.kernels.cpu.bytecode import CODES, Instruction
from nervpy.kernels.cpu.qlstm import QLSTM
from nervpy.kernels.cpu.routine import Routine
from nervpy.kernels.cpu.simd import FLOAT_BYTES, LANES
from nervpy.program.arithmetic import constant
from nervpy.program.grid import WHOLE
from nervpy.program.program import row_value
from nervpy.program.stages import Stage
from nervpy.program.values import Value, as_value, placed


def row(size: int, spare: int = LANES) -> Matrix:
    """With room for a vector that begins at its last column."""
    return Device().zeros(1, size + spare)[0, :size]


def size_of(value: Value) -> int:
    return value.width or LANES


def typed(value: Value, memory: Matrix) -> Matrix:
    return memory.view(np.int32) if value.grid else memory


class Assembler:
    """`x` has the stage's inputs side by side, and `y` its outputs. `shared` keeps what all streams can share."""

    def __init__(self, stage: Stage, shared: dict[Hashable, Any]) -> None:
        self._shared, self.instructions, self._kept = shared, list[Instruction](), list[Any]()
        self.bad_numbers: dict[Value, Matrix] = {}  # for each lookup
        self._cells: dict[Value, Matrix] = {}  # the second result of each LSTM
        self.x, self._rows = _side_by_side(stage.inputs)
        self.state, states = _side_by_side(list(stage.updates))
        for old, memory in states.items():
            typed(old, memory)[:] = old.detail.start
        self._rows |= states
        self._spent = _used_once(stage)
        self.stateless, has_read_state = 0, False  # how many instructions come before the first that does
        for value in stage.values:
            if value not in states:
                self._rows[value] = EMITTERS.get(value.op, Assembler._elementwise)(self, value)
                has_read_state |= any(arg in states for arg in value.args)
                self.stateless = self.stateless if has_read_state else len(self.instructions)
        self.y = self._joined(stage.outputs) if stage.outputs[1:] else self._lasting(stage.outputs[0])
        for old, new in [(old, self._lasting(new)) for old, new in stage.updates.items()]:
            self._add("copy", size_of(old), states[old], new)
        self.routine = bytecode.routine(self.instructions)

    def _row(self, value: Value) -> Matrix:
        if value in self._rows:
            return self._rows[value]
        if value not in self._shared:
            numbers, memory = constant(value), row(size_of(value))
            if numbers.dtype == bool:
                memory.view(np.int32)[:] = -numbers.astype(np.int32)
            else:
                typed(value, memory)[:] = numbers
            self._shared[value] = memory
        found: Matrix = self._shared[value]
        return found

    def _typed(self, value: Value) -> Matrix:
        return typed(value, self._row(value))

    def _lasting(self, value: Value) -> Matrix:
        """Its row, or a copy if that is a part of the state, which is about to change."""
        return self._joined([value]) if np.may_share_memory(self._row(value), self.state) else self._row(value)

    def _joined(self, values: list[Value]) -> Matrix:
        whole, parts = _side_by_side(values)
        for value, part in parts.items():
            self._add("copy", len(part), part, self._row(value))
        return whole

    def _add(self, name: str, width: int, out: Matrix, *operands: Matrix | Value) -> Matrix:
        words = []
        for operand in operands:
            is_single = isinstance(operand, Value) and not operand.width
            memory = self._row(operand) if isinstance(operand, Value) else operand
            if len(memory) < width and not is_single:
                raise ValueError(f"{name} over {width} values is given {len(memory)}")  # the kernel checks no bounds
            words += [memory.ctypes.data, 0 if is_single else FLOAT_BYTES]
        self._kept += [out, *operands]
        self.instructions.append(Instruction(CODES[name], width, out.ctypes.data, *words))
        return out

    def _call(self, routine: Routine) -> None:
        self._kept.append(routine)
        self.instructions.append(Instruction(CODES["call"], 0, 0, routine.address, 0, routine.arguments.address))

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def _elementwise(self, value: Value) -> Matrix:
        name = f"integer {value.op}" if value.grid and value.op != "where" else value.op
        if name not in CODES:
            raise NervpyError(f"the operation {value.op} is for training alone")
        width = max(1, *(arg.width for arg in value.args))
        spent = (self._rows[arg] for arg in value.args if arg in self._spent and arg.width == value.width)
        return self._add(name, width, next(spent, row(size_of(value))), *value.args)

    def _concat(self, value: Value) -> Matrix:
        out = row(value.width)
        for part, columns in placed(value.args):
            self._add("copy", len(columns), out[columns.start :], part)
        return out

    def _convert(self, value: Value) -> Matrix:
        (x,) = value.args
        grid = value.grid or x.grid
        assert grid
        width, out = max(value.width, 1), row(size_of(value))
        self._add("dequantize" if x.grid else "quantize", width, out, x, *map(as_value, grid[:2]))
        return (
            out if x.grid else self._add("integer clamp", width, out, out, *(as_value(k, WHOLE) for k in grid.limits))
        )

    def _gather(self, value: Value) -> Matrix:
        places, table = value.args
        out, entries = self._add("gather", max(value.width, 1), row(size_of(value)), places), self._row(table)
        fields = {"b": entries.ctypes.data, "b_step": len(entries) - 1, "c": value.detail}
        self.instructions[-1] = self.instructions[-1]._replace(**fields)
        return out

    def _affine(self, value: Value) -> Matrix:
        x, weights = self._typed(value.args[0]), value.detail.weights
        if weights.values.shape != (len(x), value.width):
            raise ValueError(f"weights of {weights.values.shape} do not lead from {len(x)} to {value.width} values")
        out = row(value.width, integer_product.PANEL)
        if value.grid:
            packed = self._once(("packed", weights), lambda: integer_product.pack(weights.values.T))
            self._call(frame_routines.integer_affine(x, out.view(np.int32), packed))
        else:
            packed = self._once(("packed", weights), lambda: product.pack(np.asarray(weights.values, np.float32), None))
            addresses = x.ctypes.data, len(x), packed.ctypes.data, 0, product.step_product(1).address, 1
            self.instructions.append(Instruction(CODES["product"], value.width, out.ctypes.data, *addresses))
        return self._with_bias(value, out)

    def _filter(self, value: Value) -> Matrix:
        x, out, weights = self._typed(value.args[0]), row(value.width), value.detail.weights
        taps = self._once(("taps", weights), lambda: np.array(weights.values, x.dtype, order="C").reshape(-1, len(out)))
        self._call(frame_routines.filtered(x, typed(value, out), taps))
        return self._with_bias(value, out)

    def _with_bias(self, value: Value, out: Matrix) -> Matrix:
        if not (bias := value.detail.bias):
            return out
        return self._add("integer add" if value.grid else "add", value.width, out, out, row_value(bias, value.grid))

    def _lookup(self, value: Value) -> Matrix:
        out, self.bad_numbers[value] = row(value.width), np.zeros(1, np.int64)
        y = typed(value, out)
        table = self._once(("table", value.detail), lambda: np.array(value.detail.values, y.dtype).reshape(-1, len(y)))
        self._call(frame_routines.lookup(self._row(value.args[0]), y, table, self.bad_numbers[value]))
        return out

    def _lstm(self, value: Value) -> Matrix:
        lstm = self._once(value.detail, lambda: QLSTM(value.detail.named))
        if [k.width for k in (*value.args, value)] != [lstm.inputs, lstm.outputs, lstm.cells, lstm.outputs]:
            raise ValueError("an LSTM's tensors do not fit its values")
        results = row(lstm.outputs + lstm.cells)
        new_state = np.split(results.view(np.int32), [lstm.outputs])
        self._call(frame_routines.integer_lstm(lstm.cell, *map(self._typed, value.args), *new_state))
        self._cells[value] = results[lstm.outputs :]
        return results[: lstm.outputs]

    def _transform(self, value: Value) -> Matrix:
        x, out = self._row(value.args[0]), row(value.width)
        self._call(fourier.rfft(x, out) if value.op == "rfft" else fourier.irfft(x, out))
        return out


def _used_once(stage: Stage) -> set[Value]:
    """Those with a row of their own, which their user may overwrite. That leaves more of the cache to the weights."""
    uses = Counter([*(arg for value in stage.values for arg in value.args), *stage.outputs, *stage.updates.values()])
    own = (value for value in stage.values if value.op == "affine" or value.op not in (*EMITTERS, "state"))
    return {value for value in own if uses[value] == 1 and value.width}


def _side_by_side(values: list[Value]) -> tuple[Matrix, dict[Value, Matrix]]:
    sizes = list(map(size_of, values))
    whole = row(sum(sizes))
    return whole, dict(zip(values, np.split(whole, np.cumsum(sizes)[:-1].astype(int))))


# Any other operation is one instruction of the same name.
EMITTERS: dict[str, Callable[[Assembler, Value], Matrix]] = {
    "slice": lambda self, value: self._row(value.args[0])[value.detail :][: value.width],
    "spread": lambda self, value: self._add("copy", value.width, row(value.width), value.args[0]),
    "concat": Assembler._concat,
    "convert": Assembler._convert,
    "gather": Assembler._gather,
    "affine": Assembler._affine,
    "filter": Assembler._filter,
    "lookup": Assembler._lookup,
    "lstm": Assembler._lstm,
    "lstm_cell": lambda self, value: self._cells[value.args[0]],
    "rfft": Assembler._transform,
    "irfft": Assembler._transform,
}
