"""Native functions with their arguments laid out in memory beforehand.

Handing a kernel its arrays anew at every call would cost more than a frame of a small model does.
"""

import struct
import threading
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic

from nervpy.kernels.cpu.compiler import compile_callback, inlined
from nervpy.kernels.cpu.simd import FLOAT_BYTES, INT64, call_at

ARGUMENTS: Any = None  # in a function that is compiled here: from the address to the tuple that was laid out there
_compiled: dict[tuple[Any, ...], Any] = {}
_compiling = threading.Lock()


class Arguments:
    """Nested tuples of arrays, ints and floats, as 64-bit words. The arrays are borrowed, and kept alive here."""

    def __init__(self, *values: Any) -> None:
        self._values, self._words = values, words_of(values)
        self.address: int = self._words.buffer_info()[0]

    def compiled(self, compile: Callable[..., Any], function: Any, signature: Any) -> Any:
        """`function`, in which `ARGUMENTS(address)` gives values of these types."""
        kind = typeof(self._values)
        with _compiling:
            if (function, kind) not in _compiled:
                _compiled[function, kind] = compile(function, signature, str(kind), ARGUMENTS=reader(kind))
        return _compiled[function, kind]


class Routine:
    """`function(address)` with its arguments, for native code to call as `address(arguments.address)`."""

    def __init__(self, function: Callable[[int], None], *values: Any) -> None:
        self.arguments = Arguments(*values)
        callback = self.arguments.compiled(compile_callback, function, types.void(types.int64))
        self.address: int = callback.address


@inlined
def copy(target: Any, source: Any) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@intrinsic
def call_routine(context: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call_at(builder, *args)

    return types.void(types.int64, types.int64), generate


@intrinsic
def floats_at(context: Any, address: Any, size: Any) -> Any:
    """Like `numba.carray`, which helpers cannot use."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _borrowed(context, builder, signature.return_type, args[0], [args[1]], [INT64(FLOAT_BYTES)])

    return types.float32[::1](types.int64, types.int64), generate


@intrinsic
def row_of(context: Any, matrix: Any, row: Any) -> Any:
    """`matrix[row]`, which the caller knows to be contiguous, so that loops over it are vectorised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = context.make_array(matrix)(context, builder, args[0])
        offset, width = (
            builder.mul(args[1], builder.extract_value(whole.strides, 0)),
            builder.extract_value(whole.shape, 1),
        )
        address = builder.add(builder.ptrtoint(whole.data, INT64), offset)
        return _borrowed(context, builder, signature.return_type, address, [width], [INT64(FLOAT_BYTES)])

    return types.float32[::1](matrix, types.int64), generate


def _borrowed(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any], strides: list[Any]) -> Any:
    """An array with no reference count."""
    array, size = context.make_array(kind)(context, builder), context.get_abi_sizeof(context.get_data_type(kind.dtype))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=INT64(size), meminfo=None)
    return array._getvalue()


def words_of(values: tuple[Any, ...]) -> "array[int]":
    words = array("q")
    for value in values:
        if isinstance(value, np.ndarray):
            words.extend((value.ctypes.data, *value.shape, *value.strides))
        elif isinstance(value, tuple):
            words += words_of(value)
        elif isinstance(value, (int, np.integer)):
            words.append(int(value))
        else:
            words.frombytes(struct.pack("d", value))
    return words


def reader(kind: Any) -> Any:
    """The reverse of `words_of`, in a kernel."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, count = builder.inttoptr(args[0], INT64.as_pointer()), 0

        def word() -> Any:
            nonlocal count
            count += 1
            return builder.load(builder.gep(first, [INT64(count - 1)]))

        def read(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [read(member) for member in kind])
            if not isinstance(kind, types.Array):
                return builder.bitcast(word(), context.get_value_type(kind))
            address, shape, strides = word(), *([word() for _ in range(kind.ndim)] for _ in range(2))
            return _borrowed(context, builder, kind, address, shape, strides)

        return read(kind)

    return intrinsic(lambda context, address: (kind(types.int64), generate))
