"""LiteRT's fused integer LSTM, with its state as ordinary tensors."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nervpy.advice import either
from nervpy.errors import NervpyError
from nervpy.formats.litert.flatbuffer import ABSENT, FlatModel, record
from nervpy.program.grid import Grid
from nervpy.program.integer.lstm_tensors import GATE_SCALE, Tensors

CONSTANTS = (
    *(f"{kind}_{k}" for kind, gates in zip("wrpb", ("ifgo", "ifgo", "ifo", "ifgo")) for k in gates),
    "w_p",
    "b_p",
)


def micro_obstacle(model: Tensors) -> str | None:
    options = {"layer norm": model.has_norm, "peepholes": model.has_peephole, "a projection": model.has_projection}
    used = [name for name, is_used in (options | {"CIFG": "i" not in model.gates}).items() if is_used]
    advice = either("`quantize --for c`", 'quantize(..., target="c")')
    return f"its LSTM has {' and '.join(used)}; {advice} gives one that runs there" if used else None


def lstm_step(file: FlatModel, model: Tensors, x: int, h: int, c: int) -> tuple[int, int]:
    """The new h and c. The operator changes variable tensors, so the state is copied into those and out again."""
    (cells, inputs), outputs = model["w_f"].shape, model["r_f"].shape[1]
    if model.has_peephole and outputs > cells:
        raise NervpyError("LiteRT cannot run peepholes with a projection wider than the cell")
    # LiteRT applies peepholes over the output's width, so that is padded to the cell's and cut afterwards.
    padding = cells - outputs if model.has_peephole else 0
    pads = {"w_p": [(0, padding), (0, 0)], "b_p": [(0, padding)]} | {f"r_{k}": [(0, 0), (0, padding)] for k in "ifgo"}
    h_grid, c_grid, width = model.grid("h"), model.grid("c"), outputs + padding

    def constant(key: str) -> int:
        if key not in model.named:
            return ABSENT
        return file.constant(
            np.pad(model[key], pads.get(key, 0)), Grid(1.0 if key[0] == "b" else float(model.scale(key)), 0)
        )

    def reshaped(tensor: int, grid: Grid, *shape: int) -> int:
        return file.operator("RESHAPE", [tensor, file.numbers(*shape)], file.tensor(grid.dtype, shape, grid))

    def variable(grid: Grid, size: int, *parts: int) -> int:
        tensor = file.tensor(grid.dtype, [1, size], grid, isVariable=True)
        return file.operator("CONCATENATION", parts, tensor, record("ConcatenationOptions", axis=1))

    def first_columns(count: int) -> int:
        return file.operator(
            "SLICE", [y, file.numbers(0, 0), file.numbers(1, count)], file.tensor("int8", [1, count], h_grid)
        )

    filler = [file.constant(np.zeros((1, padding), np.int8), h_grid)] if padding else []
    state = variable(h_grid, width, h, *filler), variable(c_grid, cells, c)
    given = [reshaped(x, model.grid("x"), 1, 1, inputs), *map(constant, CONSTANTS), *state]
    scales = [model.gate_scale(k) if k in model.gates else GATE_SCALE for k in "ifgo"]
    between = [file.tensor("int16", [0], Grid(float(scale), 0)) for scale in scales]
    z_m = model.zero_point("m") * (-1 if model.has_projection else 1)  # LiteRT negates it with a projection
    between.append(file.tensor("int8", [0], Grid(float(model.scale("m")), z_m)))
    options = record(
        "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
        timeMajor=True,
        cellClip=float(model.clip("cell_clip")),
        projClip=float(model.clip("proj_clip")),
    )
    steps, gains = file.tensor("int8", [1, 1, width], h_grid), [constant(f"ln_{k}") for k in "ifgo"]
    file.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", [*given, *gains], steps, options, intermediates=between)
    y = reshaped(steps, h_grid, 1, width)
    # A delegate orders operators by their tensors alone, so the copy of the cell must seem to need the output.
    first = file.operator("CAST", [first_columns(1)], file.tensor("int32", [1, 1]))
    after_the_step = file.operator("LESS", [first, first], file.tensor("bool", [1, 1]))
    new_c = file.operator("SELECT_V2", [after_the_step, state[1], state[1]], file.tensor("int16", [1, cells], c_grid))
    return first_columns(outputs) if padding else y, new_c
