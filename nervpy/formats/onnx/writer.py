"""A program's stages as an ONNX graph. Tensors are [time, batch, width], a state is [batch, width], and audio is
[batch, samples].
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from nervpy.errors import NervpyError
from nervpy.formats.onnx.nodes import END, Nodes, port, type_of
from nervpy.program.grid import Array
from nervpy.program.integer.expansion import in_whole_numbers
from nervpy.program.program import Program
from nervpy.program.simplifying import with_extremes, with_running_pools
from nervpy.program.stages import Stage, stages
from nervpy.program.stock import StockCell, stock_cell
from nervpy.program.values import Value

OPSET, IR_VERSION = 18, 8
GATE_ORDER = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}  # ONNX's, as places in ours


class State(NamedTuple):
    input: str
    output: str
    width: int
    start: float
    type: str


class Writer:
    """A program that begins at samples takes whole recordings, and has no state."""

    def __init__(self, program: Program) -> None:
        self._program = program = with_running_pools(in_whole_numbers(with_extremes(program)))
        self._takes_audio = any(value.op == "frames" for value in program.values)
        self.op = Nodes(program)
        self.op.names = {value: value.detail for value in program.inputs}
        self.states: list[State] = []
        self.chunk_multiple: int | None = None if self._takes_audio else 1  # for passing the state back in
        for stage in stages(program):
            self._stage, self._x = stage, self.op.names[stage.inputs[0]]
            if self.chunk_multiple and math.isfinite(stage.timing.stride):
                self.chunk_multiple = math.lcm(self.chunk_multiple, int(stage.timing.stride))
            if math.isinf(stage.timing.look_ahead):
                self.chunk_multiple = None
            self._write(stage)

    def content(self, names: Mapping[int, str], shown: tuple[str, ...] = ()) -> bytes:
        """`names` are for the program's outputs that the file has. The outputs of the layers `shown` follow them."""
        op, program = Nodes(self._program), self._program
        inputs = [port(x.detail, TensorProto.FLOAT, self._shape(x, "time")) for x in program.inputs]
        given = {name: program.outputs[k] for k, name in names.items()} | {
            f"{k}.shown": program.layers[k][0] for k in shown
        }
        for name, value in given.items():
            op.several("Identity", [name], self.op.names[value])
        outputs = [port(name, TensorProto.FLOAT, self._shape(value, "output_time")) for name, value in given.items()]
        for state in self.states:
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(state.type))
            inputs.append(port(state.input, kind, ["batch", state.width]))
            outputs.append(port(state.output, kind, ["batch", state.width]))
        graph = helper.make_graph(self.op.nodes + op.nodes, "nervpy", inputs, outputs, self.op.constants)
        versions = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=versions, producer_name="nervpy")
        return bytes(model.SerializeToString())

    def _shape(self, value: Value, time: str) -> list[int | str]:
        is_audio = value.op == "samples" or (self._takes_audio and value.op == "input")
        return ["batch", "sample_count"] if is_audio else [time, "batch", value.width]

    def _write(self, stage: Stage) -> None:
        if (value := stage.apart) is not None:
            if value.op not in ACROSS_TIME:
                raise NervpyError(f"layer {self._program.origins[value]}: has no ONNX form, as it lacks `describe`")
            self.op.names[value] = ACROSS_TIME[value.op](self, value)
        elif not stage.updates:
            self.op.compute(stage.values, self._x)
        elif (cell := stock_cell(self._program, stage)) and _has_operator(cell):
            self.op.names[stage.outputs[0]] = self._stock(cell)
        else:
            self._scan(stage)

    def _state(self, like: Value, width: int, start: float) -> tuple[str, Callable[[str], object]]:
        """Its first value, and what to do with its final one. What follows the utterance's end always starts afresh."""
        op = self.op
        if self._takes_audio or math.isinf(self._stage.timing.look_ahead):
            shape = op("Concat", op("Shape", self._x, start=1, end=2), [width], axis=0)
            return op("Expand", int(start) if like.grid else float(start), shape), lambda final: None
        name = f"{self._program.origins[self._stage.outputs[0]]}.state{len(self.states)}"
        finite = max(start, float(np.finfo(np.float32).min))
        self.states.append(State(name, f"{name}.next", width, finite, "int32" if like.grid else "float32"))
        outside = TensorProto.INT32 if like.grid else TensorProto.FLOAT
        return op("Cast", name, to=type_of(like)), lambda final: op.several("Cast", [f"{name}.next"], final, to=outside)

    def _scan(self, stage: Stage) -> None:
        op, body = self.op, Nodes(self._program, self.op)
        firsts, keeps = zip(*(self._state(old, max(old.width, 1), old.detail.start) for old in stage.updates))
        body.names = {value: body.name() for value in (*stage.updates, *stage.inputs)}
        inputs = [port(name, type_of(value)) for value, name in body.names.items()]
        body.compute(stage.values, body.names[stage.inputs[0]])
        made = (*stage.updates.values(), *stage.outputs)
        outputs = [port(body("Identity", body.whole(value)), type_of(value)) for value in made]
        graph = helper.make_graph(body.nodes, "step", inputs, outputs)
        names = [op.name() for _ in made]
        op.several("Scan", names, *firsts, *stage.inputs, body=graph, num_scan_inputs=len(stage.inputs))
        for keep, final in zip(keeps, names):
            keep(final)
        op.names |= zip(stage.outputs, names[len(keeps) :])

    def _stock(self, cell: StockCell) -> str:
        op, p, size = self.op, cell.params, len(cell.params["r"])

        def reordered(matrix: Array) -> Array:
            return np.concatenate([matrix[:, k * size : (k + 1) * size] for k in GATE_ORDER[cell.kind]], 1)

        second_bias = np.zeros_like(p["b"])
        second_bias[:, -size:] = p.get("b_n", 0)
        w, r = reordered(p["w"]), reordered(np.hstack([p["r"], p["r_n"]]) if "r_n" in p else p["r"])
        firsts, keeps = zip(*(self._state(old, size, 0) for old in cell.states))
        args = [w.T[None], r.T[None], np.hstack([reordered(p["b"]), second_bias]), ""]
        args += [op("Unsqueeze", first, [0]) for first in firsts]
        if "p_f" in p:
            args.append(np.hstack([p["p_i"], p["p_o"], p["p_f"]]))
        options = {"linear_before_reset": int("b_n" in p)} if cell.kind == "gru" else {}
        names = [op.name() for _ in range(1 + len(keeps))]
        y, *finals = op.several(cell.kind.upper(), names, self._x, *args, hidden_size=size, **options)
        for keep, final in zip(keeps, finals):
            keep(op("Squeeze", final, [0]))
        return op("Squeeze", y, [1])

    def _window(self, value: Value) -> str:
        op, x, window, width = self.op, self._x, value.detail, value.args[0].width
        if window.ahead >= window.stride or (window.back and window.repeats_edges):
            self.chunk_multiple = None
        count = op("Squeeze", op("Shape", x, end=1))
        times = op("Add", op("Unsqueeze", op("Range", 0, count, window.stride), [1]), list(window.offsets))
        if window.repeats_edges:
            return self._taps(x, op("Min", op("Max", times, 0), op("Sub", count, 1)))
        zero = value.grid.zero_point if value.grid else 0.0
        if window.back:  # the frames before this call are a state
            first, keep = self._state(value, window.back * width, zero)
            x = op("Concat", op("Transpose", op("Reshape", first, [0, -1, width]), perm=[1, 0, 2]), x, axis=0)
            keep(op("Reshape", op("Transpose", op.slice(x, -window.back, END, 0), perm=[1, 0, 2]), [0, -1]))
        return self._taps(op("Pad", x, [0, 0, 0, window.ahead, 0, 0], zero), op("Add", times, window.back))

    def _taps(self, x: str, times: str) -> str:
        return self.op("Reshape", self.op("Transpose", self.op("Gather", x, times), perm=[0, 2, 1, 3]), [0, 0, -1])

    def _frames(self, value: Value) -> str:
        op, (size, shift, lead, tail) = self.op, value.detail
        padded = op("Pad", self._x, [0, lead, 0, tail])
        starts = op("Range", 0, op("Sub", op("Squeeze", op("Shape", padded, start=1)), size - 1), shift)
        frames = op("Gather", padded, op("Add", op("Unsqueeze", starts, [1]), np.arange(size)), axis=1)
        return op("Transpose", frames, perm=[1, 0, 2])

    def _samples(self, value: Value) -> str:
        op, (blocks, like), lead = self.op, value.args, value.detail.lead
        samples = op("Reshape", op("Transpose", blocks, perm=[1, 0, 2]), [0, -1])
        return op("Slice", samples, [lead], op("Add", op("Shape", like, start=1), lead), [1])


def _has_operator(cell: StockCell) -> bool:
    return cell.kind in GATE_ORDER and not cell.has_extras and "w_p" not in cell.params


ACROSS_TIME: dict[str, Callable[[Writer, Value], str]] = {
    "window": Writer._window,
    "last": lambda self, value: self.op.slice(self._x, -1, END, 0),
    "reverse": lambda self, value: self.op("Slice", self._x, [-1], [-END], [0], [-1]),
    "whole_mean": lambda self, value: self.op("Expand", self.op("ReduceMean", self._x, [0]), self.op("Shape", self._x)),
    "frames": Writer._frames,
    "samples": Writer._samples,
}
