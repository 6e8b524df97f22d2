"""Builds ONNX graphs, and translates traced arithmetic into them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nervpy.core.description import Description
from nervpy.cumat import Value
from nervpy.errors import NervpyError
from nervpy.program.values import Slot, in_order

SAME_NAME = ("add", "sub", "mul", "div", "less", "equal", "where", "sigmoid", "tanh", "exp", "log", "sqrt")
REDUCTIONS = {"row_sum": "ReduceSum", "row_max": "ReduceMax"}
END = np.iinfo(np.int64).max


def float_port(name: str, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


class Nodes:
    """An argument is the name of a tensor, or a constant. A loop's body shares the constants of the graph around it."""

    def __init__(self, outer: "Nodes | None" = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = outer.constants if outer else []
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()

    def name(self) -> str:
        return f"t.{next(self._numbers)}"  # no input's name has a dot

    def __call__(self, op: str, *args: Any, **attributes: Any) -> str:
        return self.several(op, [self.name()], *args, **attributes)[0]

    def several(self, op: str, outputs: list[str], *args: Any, **attributes: Any) -> list[str]:
        self.nodes.append(helper.make_node(op, [self._tensor(arg) for arg in args], outputs, **attributes))
        return outputs

    def slice(self, x: str, first: int, end: int, axis: int) -> str:
        return self("Slice", x, [first], [end], [axis])

    def translate(self, values: Sequence[Value], description: Description, given: Mapping[str, str]) -> list[str]:
        """`given` names the tensor behind each load that is not one of the description's matrices."""
        found: dict[Value, str] = {}
        for value in in_order(values):
            found[value] = self._value(value, [found[arg] for arg in value.args], description, given)
        return [found[value] for value in values]

    def _value(self, value: Value, args: list[str], description: Description, given: Mapping[str, str]) -> str:
        if value.op in ("load", "product"):
            slot: Slot = value.detail
            first, end = (k * max(value.width, 1) for k in (slot.block, slot.block + 1))
            if slot.buffer in given:
                return given[slot.buffer] if slot.blocks == 1 else self.slice(given[slot.buffer], first, end, -1)
            block = self._tensor(description.matrices[slot.buffer][:, first:end])
            return self("MatMul", args[0], block) if args else block
        if value.op == "slice":
            return self.slice(args[0], value.detail, value.detail + value.width, -1)
        if value.op in SAME_NAME:
            return self(value.op.capitalize(), *args)
        if value.op in REDUCTIONS:
            return self(REDUCTIONS[value.op], args[0], [-1])
        if value.op == "spread":
            return self("Expand", args[0], [value.width])
        rows = {"constant": value.detail, "width": np.full(value.width, value.width), "column": np.arange(value.width)}
        if value.op not in rows:
            raise NervpyError(f"its operation {value.op} has no ONNX form")
        return self._tensor(np.asarray(rows[value.op], np.float32))

    def _tensor(self, arg: Any) -> str:
        if isinstance(arg, str):
            return arg
        array = np.asarray(arg)
        self.constants.append(
            numpy_helper.from_array(array.astype(np.float32 if array.dtype.kind == "f" else np.int64), self.name())
        )
        return self.constants[-1].name
