"""Builds ONNX graphs, with the nodes for each operation on a frame. Columns are the last axis; integers are int64."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from nervpy.errors import NervpyError
from nervpy.program.arithmetic import constant
from nervpy.program.program import Program
from nervpy.program.values import Value, in_order

END = np.iinfo(np.int64).max
LARGEST_TRANSFORM = 8192
STORED_VALUES = 1 << 14  # a longer constant is left to the runtime to work out, once, if it has a formula


def port(name: str, kind: int, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def type_of(value: Value) -> int:
    return TensorProto.INT64 if value.grid else TensorProto.FLOAT


class Nodes:
    """An argument is the name of a tensor, or a constant. A loop's body shares the constants of the graph around it."""

    def __init__(self, program: Program, outer: "Nodes | None" = None) -> None:
        self._program, self._outer = program, outer
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = outer.constants if outer else []
        self.names: dict[Value, str] = {}
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()
        self._like = ""  # a tensor that has the leading axes

    def name(self) -> str:
        return f"t.{next(self._numbers)}"  # no input's name has a dot

    def __call__(self, op: str, *args: Any, **attributes: Any) -> str:
        return self.several(op, [self.name()], *args, **attributes)[0]

    def several(self, op: str, outputs: list[str], *args: Any, **attributes: Any) -> list[str]:
        self.nodes.append(helper.make_node(op, [self._tensor(arg) for arg in args], outputs, **attributes))
        return outputs

    def slice(self, x: Any, first: int, end: int, axis: int) -> str:
        return self("Slice", x, [first], [end], [axis])

    def compute(self, values: Sequence[Value], like: str) -> None:
        self._like = like
        for value in (value for value in values if value not in self.names):
            if value.op not in EMITTERS:
                raise NervpyError(f"layer {self._program.origins[value]}: its operation {value.op} has no ONNX form")
            self.names[value] = EMITTERS[value.op](self, value, *value.args)

    def is_constant(self, value: Value) -> bool:
        return value in self._program.constants

    def whole(self, value: Value) -> str:
        """With the leading axes, even if it is a constant."""
        if not self.is_constant(value):
            return self.names[value]
        return self("Expand", value, self("Concat", self("Shape", self._like, end=-1), [1], axis=0))

    def stored(self, array: np.ndarray) -> str:
        """In its own type."""
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array).reshape(array.shape), self.name()))
        return str(self.constants[-1].name)

    def integers(self, array: np.ndarray) -> str:
        """Kept in the narrowest type that holds them."""
        narrow = next(kind for kind in (np.int8, np.int16, np.int32, np.int64) if (array.astype(kind) == array).all())
        if narrow is np.int64 or array.size == 1:
            return self.stored(array.astype(np.int64))
        return (self._outer or self)("Cast", self.stored(array.astype(narrow)), to=TensorProto.INT64)

    def _tensor(self, arg: Any) -> str:
        if isinstance(arg, str):
            return arg
        if isinstance(arg, Value):
            return self.names[arg] if arg in self.names else (self._outer or self)._constant(arg)
        array = np.asarray(arg)
        return self.integers(array) if array.dtype.kind == "i" else self.stored(array.astype(np.float32))

    def _constant(self, value: Value) -> str:
        if value not in self.names and value.width > STORED_VALUES and value.op != "row":
            self.compute([each for each in in_order([value]) if each.width > STORED_VALUES], "")
        elif value not in self.names:
            array = constant(value)
            self.names[value] = self.stored(array) if array.dtype == bool else self._tensor(array)
        return self.names[value]


def _same(name: str) -> Callable[..., str]:
    return lambda op, value, *args: op(name, *args)


def _floor_divide(op: Nodes, a: Any, b: Any) -> str:
    """Div rounds towards zero."""
    return op("Div", op("Sub", a, op("Mod", a, b)), b)


def _power_of_two(op: Nodes, places: Value) -> str:
    return (
        op("Gather", 1 << np.arange(63), places) if not op.is_constant(places) else op.integers(1 << constant(places))
    )


def _round_right(op: Nodes, value: Value, x: Any, places: Value) -> str:
    power = _power_of_two(op, places)
    return _floor_divide(op, op("Add", x, op("Div", power, 2)), power)


def _high_multiply(op: Nodes, value: Value, a: Value, b: Value) -> str:
    return _floor_divide(op, op("Add", op("Mul", a, b), 1 << 30), 1 << 31)


def _scale_down(op: Nodes, value: Value, x: Value, mantissa: Value, places: Value) -> str:
    high, power = _high_multiply(op, value, x, mantissa), _power_of_two(op, places)
    return op("Div", op("Add", high, op("Mul", op("Sign", high), op("Div", power, 2))), power)


def _affine(op: Nodes, value: Value, x: Value) -> str:
    weights, bias, _ = value.detail
    if value.grid:  # unsigned, since some processors saturate the sums of signed products
        unsigned = op("Cast", op("Add", x, 128), to=TensorProto.UINT8), op.stored(weights.values.view(np.uint8) ^ 128)
        middle = op.stored(np.array(128, np.uint8))
        y = op("Cast", op("MatMulInteger", *unsigned, middle, middle), to=TensorProto.INT64)
    else:
        y = op("MatMul", x, weights.values)
    return op("Add", y, bias.values[0]) if bias else y


def _filter(op: Nodes, value: Value, x: Value) -> str:
    weights, bias, _ = value.detail
    frames = op("Reshape", x, op("Concat", op("Shape", x, end=-1), weights.values.shape, axis=0))
    y = op("ReduceSum", op("Mul", frames, weights.values), [-2], keepdims=0)
    return op("Add", y, bias.values[0]) if bias else y


def _convert(op: Nodes, value: Value, x: Value) -> str:
    if x.grid:
        return op("Mul", op("Sub", op("Cast", x, to=TensorProto.FLOAT), float(x.grid.zero_point)), x.grid.scale)
    assert value.grid
    steps = op("Add", op("Round", op("Div", x, value.grid.scale)), float(value.grid.zero_point))
    return op("Cast", op("Clip", steps, *map(float, value.grid.limits)), to=TensorProto.INT64)


def _fourier_matrix(op: Nodes, size: int) -> str:
    """Samples x spectrum, which the runtime works out once. Its own DFT is slower, and inexact for most sizes."""
    if size > LARGEST_TRANSFORM:
        raise NervpyError(f"a window of {size:,} samples is over the limit of {LARGEST_TRANSFORM:,}")
    turns = op("Mod", op("Mul", op("Unsqueeze", op("Range", 0, size, 1), [1]), op("Range", 0, size // 2 + 1, 1)), size)
    angles = 2 * np.pi * np.arange(size) / size
    return op("Concat", op("Gather", np.cos(angles), turns), op("Gather", -np.sin(angles), turns), axis=1)


def _irfft(op: Nodes, value: Value, x: Value) -> str:
    bins = np.arange(x.width // 2)
    shares = np.where((bins == 0) | (2 * bins == value.width), 1, 2) / value.width  # the others stand for two
    return op("MatMul", op("Mul", x, np.tile(shares, 2)), op("Transpose", _fourier_matrix(op, value.width)))


EMITTERS: dict[str, Callable[..., str]] = {
    **{name: _same(name.capitalize()) for name in ("add", "sub", "mul", "div", "less", "equal", "where")},
    **{name: _same(name.capitalize()) for name in ("sigmoid", "tanh", "exp", "log", "sqrt")},
    "maximum": _same("Max"),
    "minimum": _same("Min"),
    "bit_and": _same("BitwiseAnd"),
    "row_sum": lambda op, value, x: op("ReduceSum", x, [-1]),
    "row_max": lambda op, value, x: op("ReduceMax", x, [-1]),
    "column": lambda op, value: op("Cast", op("Range", 0, value.width, 1), to=type_of(value)),
    "spread": lambda op, value, x: op("Expand", x, [value.width]),
    "slice": lambda op, value, x: op.slice(x, value.detail, value.detail + value.width, -1),
    "concat": lambda op, value, *parts: op("Concat", *map(op.whole, parts), axis=-1),
    "lookup": lambda op, value, x: op(
        "Gather", value.detail.values, op("Cast", op("Squeeze", x, [-1]), to=TensorProto.INT64)
    ),
    "gather": lambda op, value, places, table: op("Gather", table, op("Add", places, value.detail)),
    "clamp": lambda op, value, x, low, high: op("Min", op("Max", x, low), high),
    "shift_left": lambda op, value, x, places: op("Mul", x, _power_of_two(op, places)),
    "shift_right": lambda op, value, x, places: _floor_divide(op, x, _power_of_two(op, places)),
    "floor_divide": lambda op, value, a, b: _floor_divide(op, a, b),
    "round_right": _round_right,
    "high_multiply": _high_multiply,
    "scale_down": _scale_down,
    "affine": _affine,
    "filter": _filter,
    "convert": _convert,
    "rfft": lambda op, value, x: op("MatMul", x, _fourier_matrix(op, x.width)),
    "irfft": _irfft,
}
