"""Matrices and kernels. Layers use this package, and never ask which device they are on."""

from nervpy.cumat.matrix import (
    add,
    add_to_rows,
    colsum,
    column_sums,
    context_rows,
    ctc,
    decompress,
    mul,
    softmax,
    take_rows,
)
from nervpy.devices.device import Device, Matrix, Workspace, array_module, to_host
from nervpy.kernels.rowwise import assign, rowwise
from nervpy.program.functions import (
    ACTIVATIONS,
    clamp,
    columns_of,
    dropout_mask,
    equal,
    exp,
    log,
    log_sum_exp,
    maximum,
    relu,
    row_max,
    row_mean,
    row_softmax,
    row_sum,
    sigmoid,
    sqrt,
    standardize,
    stream_sum,
    tanh,
    uniform,
    where,
    width_of,
)
from nervpy.program.values import Value, concat, split

__all__ = [
    "ACTIVATIONS", "Device", "Matrix", "Value", "Workspace", "add", "add_to_rows", "array_module", "assign", "clamp",
    "colsum", "column_sums", "columns_of", "concat", "context_rows", "ctc", "decompress", "dropout_mask", "equal",
    "exp", "log", "log_sum_exp", "maximum", "mul", "relu", "row_max", "row_mean", "row_softmax", "row_sum", "rowwise",
    "sigmoid", "softmax", "split", "sqrt", "standardize", "stream_sum", "take_rows", "tanh", "to_host", "uniform",
    "where", "width_of",
]  # fmt: skip
