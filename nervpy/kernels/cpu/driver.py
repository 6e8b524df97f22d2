"""The one time loop that runs every traced program on the CPU."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nervpy.devices.device import Device, Matrix, Workspace
from nervpy.kernels.cpu import product, team
from nervpy.kernels.cpu.compiler import compile_kernel
from nervpy.kernels.cpu.emit import ProductCall, Rows, StepEmitter
from nervpy.kernels.cpu.handoff import await_python, leave_python
from nervpy.kernels.cpu.simd import FLOAT_BYTES, INT64, LANES, Address, denormals_flushed
from nervpy.kernels.schedule import Product, Schedule
from nervpy.kernels.stores import Stores
from nervpy.parallel.threads import IN_PYTHON_ADDRESS

Products = tuple[int, int, int]  # the fields of emit.ProductCall
TIME_LOOP: Any = None  # each compiled copy of `_run` gets its own

_kernels: dict[str, Any] = {}
_compiling = threading.Lock()


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.work = Workspace(Device())


_scratch = _Scratch()


def _run(
    matrices: tuple[Matrix, ...], steps: int, streams: int, reverse: bool, products: Products, handoff: int
) -> None:
    leave_python(handoff)
    TIME_LOOP(matrices, steps, streams, reverse, products)
    await_python(handoff)


class FusedRunner:
    def __init__(self, program: Stores) -> None:
        self._schedule = schedule = Schedule(program)
        self.weights = list(dict.fromkeys(phase.weights for phase in schedule.phases if isinstance(phase, Product)))
        self._given = [(name, columns) for name, columns in schedule.columns.items() if name not in schedule.scratch]
        self._packed: dict[str, Any] = dict.fromkeys(self.weights)
        self._shared_weights = 0  # how many a team could multiply by
        self._per_word = 1
        self._narrow_width = 0  # words for the widest operand's row
        names, listing = [*dict(self._given), *schedule.scratch, *self.weights], schedule.listing()
        with _compiling:
            if listing not in _kernels:
                matrices = types.UniTuple(product.MATRIX, len(names))
                products = types.UniTuple(types.int64, len(ProductCall._fields))
                signature = types.void(matrices, types.int64, types.int64, types.boolean, products, types.int64)
                _kernels[listing] = compile_kernel(_run, signature, listing, TIME_LOOP=_time_loop(schedule, names))
        self._kernel = _kernels[listing]

    def set_weights(self, weights: Mapping[str, Matrix]) -> None:
        self._per_word = per_word = product.per_word()
        self._packed = {name: product.pack(weights[name], packed, per_word) for name, packed in self._packed.items()}
        self._shared_weights = per_word * sum(packed.size for packed in self._packed.values())
        self._narrow_width = (max((len(weights[name]) for name in self._packed), default=0) // (2 * LANES) + 1) * LANES

    def _arguments(self, buffers: Mapping[str, Matrix], steps: int, streams: int) -> tuple[Matrix, ...]:
        matrices, heights = [], (steps * streams, streams, 1)
        for name, columns in self._given:  # the kernel checks no bounds
            matrix = buffers[name]
            height, width = matrix.shape
            if width != columns or height not in heights or (matrix.strides[1] != FLOAT_BYTES and width > 1):
                raise ValueError(f"{name} must have {heights[0]} contiguous rows of {columns}, not {matrix.shape}")
            if name in self._schedule.written and not matrix.flags.writeable:
                raise ValueError(f"{name} is read-only")
            matrices.append(matrix)
        for name, columns in self._schedule.scratch.items():
            matrices.append(_scratch.work.matrix(name, 1 if name in self._schedule.totals else streams, columns))
        return *matrices, *self._packed.values()

    def run(self, buffers: Mapping[str, Matrix], steps: int, streams: int, reverse: bool = False) -> None:
        if not steps * streams:
            return
        matrices = self._arguments(buffers, steps, streams)
        routine = product.step_product(self._per_word).address if self.weights else 0
        narrow = 0, 0
        if self._per_word > 1:
            rows = _scratch.work.matrix("narrow operand", streams, self._narrow_width)
            narrow = rows.ctypes.data, self._narrow_width * FLOAT_BYTES
        if self._shared_weights and (size := team.size_for(self._shared_weights)) > 1:

            def loop(address: int, packed: Sequence[Matrix]) -> None:
                given = *matrices[: -len(packed)], *packed
                self._kernel(given, steps, streams, reverse, (address, *narrow), IN_PYTHON_ADDRESS)

            team.run(size, routine, list(self._packed.values()), loop)
        else:
            self._kernel(matrices, steps, streams, reverse, (routine, *narrow), IN_PYTHON_ADDRESS)


def _time_loop(schedule: Schedule, names: list[str]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        matrices, steps, streams, reverse, products = args
        arrays = [
            context.make_array(product.MATRIX)(context, builder, m) for m in cgutils.unpack_tuple(builder, matrices)
        ]

        def rows_at(step: Any, array: Any) -> Rows:
            height, columns = cgutils.unpack_tuple(builder, array.shape)
            is_shared, moves = builder.icmp_signed("==", height, INT64(1)), builder.icmp_signed(">", height, streams)
            stride = builder.select(is_shared, INT64(0), builder.extract_value(array.strides, 0))
            first_row = builder.select(moves, builder.mul(step, streams), INT64(0))
            return Rows(Address(builder, array.data).plus(first_row, stride), stride, columns)

        with denormals_flushed(builder), cgutils.for_range(builder, steps) as loop:
            step = builder.select(reverse, builder.sub(builder.sub(steps, INT64(1)), loop.index), loop.index)
            rows = {name: rows_at(step, array) for name, array in zip(names, arrays)}
            emitter = StepEmitter(builder, rows, streams, ProductCall(*cgutils.unpack_tuple(builder, products)))
            for name in schedule.totals:
                emitter.clear(name)
            for phase in schedule.phases:
                emitter.emit(phase)

    def time_loop(context: Any, matrices: Any, steps: Any, streams: Any, reverse: Any, products: Any) -> Any:
        return types.void(matrices, types.int64, types.int64, types.boolean, products), generate

    return intrinsic(time_loop)
