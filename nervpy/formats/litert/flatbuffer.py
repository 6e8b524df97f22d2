"""Writes LiteRT's file: tensors, which go by their numbers, and operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nervpy.program.grid import Array, Grid

ABSENT = -1
LAST_OLD_CODE = 127
VERSIONS = {"BROADCAST_TO": 2, "FULLY_CONNECTED": 5}  # or else 1


def record(kind: str, **fields: Any) -> Any:
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The schema asks for this alignment, which its Python code leaves out. A board reads the weights in place."""

    def Pack(self, builder: flatbuffers.Builder) -> Any:
        builder.Prep(16, len(self.data))
        return super().Pack(builder)


class FlatModel:
    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self._operators: list[Any] = []
        self._codes: dict[str, int] = {}
        self._buffers = [schema.BufferT()]
        self._stored: dict[bytes, int] = {}

    def tensor(self, dtype: str, shape: Sequence[int], grid: Grid | None = None, **fields: Any) -> int:
        if grid:
            fields["quantization"] = record("QuantizationParameters", scale=[grid.scale], zeroPoint=[grid.zero_point])
        kind = getattr(schema.TensorType, dtype.upper())
        self.tensors.append(record("Tensor", name=f"t{len(self.tensors)}", type=kind, shape=list(shape), **fields))
        return len(self.tensors) - 1

    def constant(self, values: Array, grid: Grid | None = None, scales: Array | None = None, axis: int = 0) -> int:
        """`scales` has one for each place along the axis. Equal contents are stored once."""
        if (content := values.tobytes()) not in self._stored:
            self._stored[content] = len(self._buffers)
            self._buffers.append(buffer := _AlignedBuffer())
            buffer.data = np.frombuffer(content, np.uint8)
        fields: dict[str, Any] = {"buffer": self._stored[content]}
        if scales is not None:
            numbers = {"scale": scales.astype(np.float32), "zeroPoint": np.zeros(len(scales), np.int64)}
            fields["quantization"] = record("QuantizationParameters", quantizedDimension=axis, **numbers)
        return self.tensor(values.dtype.name, values.shape, grid, **fields)

    def numbers(self, *numbers: int) -> int:
        return self.constant(np.array(numbers, np.int32))

    def operator(self, name: str, inputs: Sequence[int], y: int, options: Any = None, **fields: Any) -> int:
        """Returns y."""
        if options:
            kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            fields |= {"builtinOptionsType": kind, "builtinOptions": options}
        code = self._codes.setdefault(name, len(self._codes))
        self._operators.append(record("Operator", opcodeIndex=code, inputs=list(inputs), outputs=[y], **fields))
        return y

    def content(self, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> bytes:
        for name, number in (*outputs.items(), *inputs.items()):
            self.tensors[number].name = name
        ends = {"inputs": inputs, "outputs": outputs}
        graph = record(
            "SubGraph",
            tensors=self.tensors,
            operators=self._operators,
            **{k: list(v.values()) for k, v in ends.items()},
        )
        maps = {
            end: [record("TensorMap", name=k, tensorIndex=v) for k, v in named.items()] for end, named in ends.items()
        }
        model = record(
            "Model",
            version=3,
            operatorCodes=list(map(_code, self._codes)),
            subgraphs=[graph],
            buffers=self._buffers,
            signatureDefs=[record("SignatureDef", signatureKey="serving_default", **maps)],
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def _code(name: str) -> Any:
    number, version = getattr(schema.BuiltinOperator, name), VERSIONS.get(name, 1)
    return record("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, LAST_OLD_CODE), version=version)
