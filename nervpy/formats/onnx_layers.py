"""Each kind of operation as ONNX nodes. Tensors are [time, batch, width], and a state is [batch, width]."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from nervpy.core import Layer
from nervpy.core.description import Description
from nervpy.core.operations import Join, Lookup, Pass, Recurrence, StockCell, Window
from nervpy.cumat import Matrix, Value
from nervpy.errors import NervpyError
from nervpy.formats.onnx_nodes import END, Nodes, float_port
from nervpy.program.values import Slot, load, spread

GATE_ORDER = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}  # ONNX's, as places in ours


class State(NamedTuple):
    input: str
    output: str
    width: int
    start: float


class Translator:
    def __init__(self) -> None:
        self.op = Nodes()
        self.states: list[State] = []
        self.can_go_on = True  # whether passing the state back in continues an utterance exactly

    def layer(self, layer: Layer, inputs: Sequence[str]) -> str:
        self._layer = layer
        self._x = inputs[0]
        match layer.operation() if layer.declares("operation") else None:
            case Window() as window:
                return self._window(window)
            case Lookup(table):
                rows = self.op("Cast", self.op("Squeeze", inputs[0], [2]), to=onnx.TensorProto.INT64)
                return self.op("Gather", table, rows)
            case Join():
                return self.op("Concat", *inputs, axis=2)
            case Recurrence(passes):
                return self.op("Concat", *map(self._pass, passes), axis=2)
        if not layer.is_described:
            raise NervpyError("has no ONNX form; a layer of your own needs `describe`")
        return self._pooled(self._described(layer.describe, inputs, False), False)

    def _pass(self, each: Pass) -> str:
        self.can_go_on &= not each.reverse
        if each.stock and each.stock.kind in GATE_ORDER and "w_p" not in each.stock.params:
            y = self._stock(each.stock, each.reverse)
        else:
            y = self._described(each.describe, [self._x], each.reverse)
        return self._pooled(y, each.reverse)

    def _pooled(self, y: str, reverse: bool) -> str:
        return self.op.slice(y, *((0, 1) if reverse else (-1, END)), 0) if math.isinf(self._layer.stride) else y

    def _state(self, width: int, start: float, is_hidden: bool = False) -> tuple[str, str]:
        """The names of a state's first and final values. One that runs backwards always starts afresh."""
        if is_hidden:
            shape = self.op("Concat", self.op("Shape", self._x, start=1, end=2), [width], axis=0)
            return self.op("Expand", np.float32(start), shape), self.op.name()
        name = f"{self._layer.id}.state{len(self.states)}"
        self.states.append(State(name, f"{name}.next", width, start))
        return name, f"{name}.next"

    def _described(self, describe: Callable[..., Value], inputs: Sequence[str], reverse: bool) -> str:
        d = Description()
        loads = [load(Slot(f"in{k}"), width) for k, width in enumerate(self._layer.dim_in)]
        y = describe(d, *loads)
        if not d.starts:
            given = {f"in{k}": name for k, name in enumerate(inputs)}
            return self.op.translate([spread(y, self._layer.dim_out[0])], d, given)[0]
        body = Nodes(self.op)
        firsts, finals = zip(*(self._state(max(s.width, 1), v, reverse) for s, v in d.starts.items()))
        given = {value.detail.buffer: body.name() for value in (*d.starts, *loads)}
        results = [
            body("Identity", name) for name in body.translate([*map(d.updates.__getitem__, d.starts), y], d, given)
        ]
        graph = helper.make_graph(
            body.nodes, "step", list(map(float_port, given.values())), list(map(float_port, results))
        )
        ways = {"scan_input_directions": [int(reverse)] * len(inputs), "scan_output_directions": [int(reverse)]}
        return self.op.several(
            "Scan", [*finals, self.op.name()], *firsts, *inputs, body=graph, num_scan_inputs=len(inputs), **ways
        )[-1]

    def _stock(self, cell: StockCell, reverse: bool) -> str:
        op = self.op
        p = cell.params
        size = len(cell.params["r"])

        def reordered(matrix: Matrix) -> Matrix:
            return np.concatenate([matrix[:, k * size : (k + 1) * size] for k in GATE_ORDER[cell.kind]], 1)

        second_bias = np.zeros_like(p["b"])
        second_bias[:, -size:] = p.get("b_n", 0)
        w, r = reordered(p["w"]), reordered(np.hstack([p["r"], p["r_n"]]) if "r_n" in p else p["r"])
        firsts, finals = zip(*(self._state(size, 0, reverse) for _ in range(1 + (cell.kind == "lstm"))))
        args = [
            w.T[None],
            r.T[None],
            np.hstack([reordered(p["b"]), second_bias]),
            "",
            *(op("Unsqueeze", k, [0]) for k in firsts),
        ]
        args += [np.hstack([p["p_i"], p["p_o"], p["p_f"]])] if "p_f" in p else []
        options = {"hidden_size": size, "direction": "reverse" if reverse else "forward"}
        options |= {"linear_before_reset": int("b_n" in p)} if cell.kind == "gru" else {}
        y, *lasts = op.several(
            cell.kind.upper(), [op.name() for _ in range(1 + len(finals))], self._x, *args, **options
        )
        for last, final in zip(lasts, finals):
            op.several("Squeeze", [final], last, [0])
        return op("Squeeze", y, [1])

    def _window(self, window: Window) -> str:
        op = self.op
        x = self._x
        (width,) = self._layer.dim_in
        back = -window.offsets[0]
        ahead = window.offsets[-1]
        self.can_go_on &= ahead < window.stride and not (back and window.repeats_edges)
        starts = op("Range", 0, op("Squeeze", op("Shape", x, end=1)), window.stride)
        if back and not window.repeats_edges:  # the frames before this call are a state
            first, final = self._state(back * width, 0)
            x = op("Concat", op("Transpose", op("Reshape", first, [0, back, width]), perm=[1, 0, 2]), x, axis=0)
            op.several("Reshape", [final], op("Transpose", op.slice(x, -back, END, 0), perm=[1, 0, 2]), [0, -1])
        pads = [back * window.repeats_edges, 0, 0, ahead, 0, 0]
        padded = op("Pad", x, pads, mode="edge" if window.repeats_edges else "constant")
        taps = [op("Gather", padded, op("Add", starts, back + offset)) for offset in window.offsets]
        if window.weights is not None and window.depthwise:
            y = op("Sum", *(op("Mul", tap, row) for tap, row in zip(taps, window.weights)))
        else:
            y = op("Concat", *taps, axis=2)
            y = y if window.weights is None else op("MatMul", y, window.weights)
        return y if window.bias is None else op("Add", y, window.bias)
