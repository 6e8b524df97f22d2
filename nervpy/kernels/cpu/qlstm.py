"""The integer LSTM: int8 weights and activations, int16 gates and cell. It gives LiteRT's integers, bit for bit."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.errors import NervpyError
from nervpy.kernels.cpu import integer_lstm
from nervpy.kernels.cpu.integer_product import pack
from nervpy.program.arithmetic import constant
from nervpy.program.integer.fixed_point import multiplier
from nervpy.program.integer.lstm import sigmoid_table, tanh_table
from nervpy.program.integer.lstm_tensors import Tensors
from nervpy.program.integer.lstm_validation import validate
from nervpy.program.values import Value


class QLSTM:
    """`tensors` maps the names in docs/reference/runtimes.md to arrays; others are ignored. Threads may share one."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        validate(tensors)
        self.tensors = model = Tensors(tensors)
        (self.cells, self.inputs), self.outputs = model["w_f"].shape, model["r_f"].shape[1]
        self.cell = self._prepare(model)

    def run(self, x: Matrix, h0: Matrix | None = None, c0: Matrix | None = None) -> tuple[Matrix, Matrix, Matrix]:
        """From int8 [step, stream, input] and a state, by default the zero one: the outputs, and the final h and c."""
        steps, streams = x.shape[:2] if x.ndim == 3 else (0, 0)
        h, c = (zero if given is None else given for zero, given in zip(self.zero_state(streams), (h0, c0)))
        wanted = (
            ("x", "int8", (steps, streams, self.inputs)),
            ("h0", "int8", (streams, self.outputs)),
            ("c0", "int16", (streams, self.cells)),
        )
        for given, (name, dtype, shape) in zip((x, h, c), wanted):
            if given.dtype != dtype or given.shape != shape:
                raise NervpyError(f"{name} must be {dtype} of shape {shape}, not {given.dtype} {given.shape}")
        y, h, c = np.empty((steps, streams, self.outputs), np.int8), h.copy(), c.copy()
        self._kernel(self.cell, integer_lstm.Scratch.of(self.cell), x.copy(), h, c, y)
        return y, h, c

    @cached_property
    def _kernel(self) -> Any:
        return integer_lstm.kernel_for(self.cell)

    def zero_state(self, streams: int) -> tuple[Matrix, Matrix]:
        return np.full((streams, self.outputs), self.cell.z_h, np.int8), np.zeros((streams, self.cells), np.int16)

    def _prepare(self, model: Tensors) -> integer_lstm.Cell:
        def by_gate(kind: str, dtype: type, is_present: bool = True) -> Matrix:
            rows = [model.named.get(f"{kind}_{k}", np.zeros(self.cells)) for k in model.gates if is_present]
            return np.array(rows, dtype).reshape(len(rows), self.cells)

        gains = {k: model.scale(f"ln_{k}") if model.has_norm else np.float32(0) for k in model.gates}
        factors = [
            (
                model.product_multiplier(f"w_{k}"),
                model.product_multiplier(f"r_{k}"),
                model.peephole_multiplier(k),
                multiplier(gain),
            )
            for k, gain in gains.items()
        ]
        w, r = (pack(model.stacked(kind)) for kind in "wr")
        return integer_lstm.Cell(
            w=w,
            r=r,
            w_p=pack(model["w_p"]) if model.has_projection else w[:0],
            bias=by_gate("b", np.int32),
            peephole=by_gate("p", np.int16, model.has_peephole),
            gain=by_gate("ln", np.int16, model.has_norm),
            b_p=np.array(model.named.get("b_p", np.zeros(self.outputs)), np.int32),
            multipliers=np.array(factors, np.int64),
            least_variance=np.array([model.least_variance(k) for k in model.gates], np.int64),
            sigmoid=_table(sigmoid_table()),
            tanh_gate=_table(tanh_table(3)),
            tanh_cell=_table(tanh_table(15 + model.cell_exponent)),
            hidden_multiplier=model.hidden_multiplier(),
            projection_multiplier=model.product_multiplier("w_p") if model.has_projection else (0, 0),
            z_x=model.zero_point("x"),
            z_h=model.zero_point("h"),
            z_m=model.zero_point("m"),
            cell_exponent=model.cell_exponent,
            cell_limits=model.cell_limits,
            output_limits=model.output_limits,
        )


@cache
def _table(value: Value) -> Matrix:
    return constant(value).astype(np.int16)
