"""The one time loop that runs every traced program on the CPU."""

from collections.abc import Collection, Mapping
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nervpy.devices.device import Matrix
from nervpy.kernels.cpu import product, shared_product
from nervpy.kernels.cpu.emit import ProductCall, Rows, StepEmitter
from nervpy.kernels.cpu.launch import MATRIX, WHOLE, Kernel, scratch
from nervpy.kernels.cpu.narrow import NarrowAddress
from nervpy.kernels.cpu.packing import narrow_width
from nervpy.kernels.cpu.routine import ARGUMENTS
from nervpy.kernels.cpu.simd import FLOAT_BYTES, INT64, Address, denormals_flushed
from nervpy.kernels.schedule import Product, Schedule
from nervpy.kernels.stores import Stores

TIME_LOOP: Any = None  # each compiled copy of `_run` gets its own

_kernels: dict[str, Kernel] = {}


def _run(address: int) -> None:
    matrices, steps, streams, reverse, products = ARGUMENTS(address)
    TIME_LOOP(matrices, steps, streams, reverse != 0, products)


class FusedRunner:
    def __init__(self, program: Stores, rounded: Collection[str] = ()) -> None:
        """The `rounded` matrices hold bfloat16, as uint16."""
        self._schedule = schedule = Schedule(program, rounded)
        self.weights = list(dict.fromkeys(phase.weights for phase in schedule.phases if isinstance(phase, Product)))
        self._given = [(name, columns) for name, columns in schedule.columns.items() if name not in schedule.scratch]
        self._packed: dict[str, Any] = dict.fromkeys(self.weights)
        self._shared_weights = 0  # how many a team could multiply by
        self._per_word = 1
        self._narrow_width = 0  # words for the widest operand's row
        names, listing = [*dict(self._given), *schedule.scratch, *self.weights], schedule.listing()
        if listing not in _kernels:
            matrices, products = types.UniTuple(MATRIX, len(names)), types.UniTuple(WHOLE, len(ProductCall._fields))
            kinds = matrices, WHOLE, WHOLE, WHOLE, products
            _kernels[listing] = Kernel(_run, *kinds, variant=listing, TIME_LOOP=_time_loop(schedule, names))
        self._kernel = _kernels[listing]

    def set_weights(self, weights: Mapping[str, Matrix]) -> None:
        self._per_word = per_word = product.per_word()
        self._packed = {name: product.pack(weights[name], packed, per_word) for name, packed in self._packed.items()}
        self._shared_weights = per_word * sum(packed.size for packed in self._packed.values())
        self._narrow_width = max((narrow_width(len(weights[name])) for name in self._packed), default=0)

    def _arguments(self, buffers: Mapping[str, Matrix], steps: int, streams: int) -> list[Matrix]:
        matrices, heights = [], (steps * streams, streams, 1)
        for name, columns in self._given:  # the kernel checks no bounds
            matrix = buffers[name]
            (height, width), size = matrix.shape, _address_type(self._schedule, name).value_bytes
            if width != columns or height not in heights or (matrix.strides[1] != size and width > 1):
                raise ValueError(f"{name} must have {heights[0]} contiguous rows of {columns}, not {matrix.shape}")
            if name in self._schedule.written and not matrix.flags.writeable:
                raise ValueError(f"{name} is read-only")
            matrices.append(matrix)
        for name, columns in self._schedule.scratch.items():
            matrices.append(scratch().matrix(name, 1 if name in self._schedule.totals else streams, columns))
        return matrices

    def run(self, buffers: Mapping[str, Matrix], steps: int, streams: int, reverse: bool = False) -> None:
        if not steps * streams:
            return
        matrices, packed = self._arguments(buffers, steps, streams), list(self._packed.values())
        routine, narrow = product.step_product(self._per_word).address if packed else 0, (0, 0)
        if packed and self._per_word > 1:
            rows = scratch().matrix("narrow operand", streams, self._narrow_width)
            narrow = rows.ctypes.data, self._narrow_width * FLOAT_BYTES
        if self._shared_weights and (size := shared_product.size_for(self._shared_weights)) > 1:
            routine, packed = shared_product.stand_ins(size, routine, packed)
        self._kernel((*matrices, *packed), steps, streams, reverse, (routine, *narrow))


def _address_type(schedule: Schedule, name: str) -> type[Address]:
    return NarrowAddress if name in schedule.rounded else Address


def _time_loop(schedule: Schedule, names: list[str]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        matrices, steps, streams, reverse, products = args
        arrays = [context.make_array(MATRIX)(context, builder, m) for m in cgutils.unpack_tuple(builder, matrices)]

        def rows_at(step: Any, name: str, array: Any) -> Rows:
            height, columns = cgutils.unpack_tuple(builder, array.shape)
            is_shared, moves = builder.icmp_signed("==", height, INT64(1)), builder.icmp_signed(">", height, streams)
            stride = builder.select(is_shared, INT64(0), builder.extract_value(array.strides, 0))
            first_row = builder.select(moves, builder.mul(step, streams), INT64(0))
            return Rows(_address_type(schedule, name)(builder, array.data).plus(first_row, stride), stride, columns)

        with denormals_flushed(builder), cgutils.for_range(builder, steps) as loop:
            step = builder.select(reverse, builder.sub(builder.sub(steps, INT64(1)), loop.index), loop.index)
            rows = {name: rows_at(step, name, array) for name, array in zip(names, arrays)}
            emitter = StepEmitter(builder, rows, streams, ProductCall(*cgutils.unpack_tuple(builder, products)))
            for name in schedule.totals:
                emitter.clear(name)
            for phase in schedule.phases:
                emitter.emit(phase)

    def time_loop(context: Any, matrices: Any, steps: Any, streams: Any, reverse: Any, products: Any) -> Any:
        return types.void(matrices, types.int64, types.int64, types.boolean, products), generate

    return intrinsic(time_loop)
