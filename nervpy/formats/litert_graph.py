"""Writes LiteRT's flatbuffer for one stream of int8 frames, [time, 1, width]."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nervpy.cumat import Matrix
from nervpy.errors import NervpyError
from nervpy.kernels.integer.tensors import GATE_SCALE, Tensors
from nervpy.program.grid import Grid

TYPES = {"int8": schema.TensorType.INT8, "int16": schema.TensorType.INT16, "int32": schema.TensorType.INT32}
OPS, OPTIONS = schema.BuiltinOperator, schema.BuiltinOptions
POOLINGS = {"mean": OPS.MEAN, "max": OPS.REDUCE_MAX}
ABSENT = -1


def _record(kind: Any, **fields: Any) -> Any:
    record = kind()
    vars(record).update(fields)
    return record


class Graph:
    """Each method adds an operator, and returns the number of its output tensor."""

    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.codes: list[Any] = []
        self.buffers = [schema.BufferT()]
        self.state_bytes = 0

    def frames(self, name: str, width: int, grid: Grid) -> int:
        return self._tensor(name, "int8", [1, 1, width], grid, shapeSignature=[-1, 1, width])

    def lstm(self, name: str, x: int, model: Tensors) -> int:
        cells, _ = model["w_f"].shape
        outputs = model["r_f"].shape[1]
        if model.has_peephole and outputs > cells:
            raise NervpyError("LiteRT cannot run peepholes with a projection wider than the cell")
        # LiteRT applies peepholes over the output's width, so that is padded to the cell's and cut afterwards.
        padding = cells - outputs if model.has_peephole else 0
        pads = {"w_p": [(0, padding), (0, 0)], "b_p": [(0, padding)]}
        pads |= {f"r_{k}": [(0, 0), (0, padding)] for k in "ifgo"}

        def constant(key: str) -> int:
            if key not in model.named:
                return ABSENT
            grid = Grid(1.0 if key[0] == "b" else float(model.scale(key)), 0)
            return self._constant(f"{name}/{key}", np.pad(model[key], pads.get(key, 0)), grid)

        h = Grid(float(model.scale("h")), model.zero_point("h"))
        width = outputs + padding
        keys = [
            f"{kind}_{k}" for kind, gates in (("w", "ifgo"), ("r", "ifgo"), ("p", "ifo"), ("b", "ifgo")) for k in gates
        ]
        inputs = [x, *map(constant, [*keys, "w_p", "b_p"])]
        inputs.append(self._tensor(f"{name}/h", "int8", [1, width], h, isVariable=True))
        inputs.append(self._tensor(f"{name}/c", "int16", [1, cells], Grid(float(model.scale("c")), 0), isVariable=True))
        inputs += [constant(f"ln_{k}") for k in "ifgo"]
        scales = [model.gate_scale(k) if k in model.gates else GATE_SCALE for k in "ifgo"]
        between = [self._tensor(f"{name}/a_{k}", "int16", [0], Grid(float(s), 0)) for k, s in zip("ifgo", scales)]
        z_m = model.zero_point("m") * (-1 if model.has_projection else 1)  # LiteRT negates it with a projection
        between.append(self._tensor(f"{name}/m", "int8", [0], Grid(float(model.scale("m")), z_m)))
        clips = {"cellClip": float(model.clip("cell_clip")), "projClip": float(model.clip("proj_clip"))}
        options = _record(
            schema.UnidirectionalSequenceLSTMOptionsT,
            fusedActivationFunction=schema.ActivationFunctionType.TANH,
            timeMajor=True,
            **clips,
        )
        y = self._operator(OPS.UNIDIRECTIONAL_SEQUENCE_LSTM, 1, inputs, self.frames(name, width, h), options, between)
        self.state_bytes += width + 2 * cells
        if not padding:
            return y
        begin = self._constant(f"{name}/begin", np.zeros(3, np.int32))
        size = self._constant(f"{name}/size", np.array([-1, -1, outputs], np.int32))
        cut = self.frames(f"{name}/cut", outputs, h)
        return self._operator(OPS.SLICE, 2, [y, begin, size], cut, schema.SliceOptionsT())

    def affine(self, name: str, x: int, weights: Matrix, bias: Matrix, scale: float, grids: tuple[Grid, Grid]) -> int:
        ltp = self._constant(f"{name}/ltp", weights.T, Grid(scale, 0))
        bp = self._constant(f"{name}/bp", bias.reshape(-1), Grid(scale * grids[0].scale, 0))
        options = _record(schema.FullyConnectedOptionsT, keepNumDims=True)
        return self._operator(OPS.FULLY_CONNECTED, 5, [x, ltp, bp], self.frames(name, bias.size, grids[1]), options)

    def pool(self, name: str, x: int, pooling: str, width: int, grid: Grid) -> int:
        axis = self._constant(f"{name}/axis", np.zeros(1, np.int32))
        y = self._tensor(name, "int8", [1, 1, width], grid)
        return self._operator(POOLINGS[pooling], 2, [x, axis], y, _record(schema.ReducerOptionsT, keepDims=True))

    def content(self, x: int, outputs: Sequence[int]) -> bytes:
        graph = _record(
            schema.SubGraphT, tensors=self.tensors, inputs=[x], outputs=list(outputs), operators=self.operators
        )
        model = _record(schema.ModelT, version=3, operatorCodes=self.codes, subgraphs=[graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _tensor(self, name: str, dtype: str, shape: Sequence[int], grid: Grid | None, **fields: Any) -> int:
        numbers = grid and _record(schema.QuantizationParametersT, scale=[grid.scale], zeroPoint=[grid.zero_point])
        self.tensors.append(
            _record(schema.TensorT, name=name, type=TYPES[dtype], shape=list(shape), quantization=numbers, **fields)
        )
        return len(self.tensors) - 1

    def _constant(self, name: str, values: Matrix, grid: Grid | None = None) -> int:
        self.buffers.append(_record(schema.BufferT, data=np.frombuffer(values.tobytes(), np.uint8)))
        return self._tensor(name, values.dtype.name, values.shape, grid, buffer=len(self.buffers) - 1)

    def _operator(
        self, code: int, version: int, inputs: list[int], y: int, options: Any, between: list[int] | None = None
    ) -> int:
        self.codes.append(_record(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, version=version))
        kind = getattr(OPTIONS, type(options).__name__.removesuffix("T"))
        wiring = {"opcodeIndex": len(self.codes) - 1, "inputs": inputs, "outputs": [y], "intermediates": between}
        self.operators.append(_record(schema.OperatorT, builtinOptionsType=kind, builtinOptions=options, **wiring))
        return y
