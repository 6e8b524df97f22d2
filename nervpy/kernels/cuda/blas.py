"""Matrix products by cuBLAS, called directly, since CuPy's own call refuses to be recorded in a graph."""

import ctypes
import threading
from functools import cache
from typing import Any

from nervpy.devices import context, cuda_streams
from nervpy.devices.device import Device, Matrix

COMPUTE_TYPES = {"float32": 68, "float16": 74, "tf32": 77}  # all take and give float32, and sum in it
FLOAT32, ANY_ALGORITHM = 0, -1
WORKSPACE_BYTES = 8 << 20


@cache
def library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


class _Handles(threading.local):
    def __init__(self) -> None:
        self.handle, self.workspaces = ctypes.c_void_p(), dict[int, Matrix]()


_handles = _Handles()


def takes(out: Matrix, a: Matrix, b: Matrix) -> bool:
    forms = [_form(matrix) for matrix in (out, a, b)]
    return all(forms) and not forms[0][0]  # type: ignore[index]


def multiply(a: Matrix, b: Matrix, adds: bool, out: Matrix) -> None:
    """out = a @ b, or with `adds`, out += a @ b. cuBLAS goes by columns, so it is asked for the transpose."""
    (is_a_turned, a_step), (is_b_turned, b_step), (_, out_step) = map(_form, (a, b, out))  # type: ignore[misc]
    one, beta = ctypes.c_float(1), ctypes.c_float(adds)
    sides = (_address(b), FLOAT32, b_step, _address(a), FLOAT32, a_step)
    result = (_address(out), FLOAT32, out_step, COMPUTE_TYPES[context.current().precision], ANY_ALGORITHM)
    with cuda_streams.task([a, b], [out]):
        sizes = out.shape[1], len(out), len(b)
        _call(
            "cublasGemmEx",
            _handle(),
            is_b_turned,
            is_a_turned,
            *sizes,
            ctypes.pointer(one),
            *sides,
            ctypes.pointer(beta),
            *result,
        )


def _form(matrix: Matrix) -> tuple[int, int] | None:
    """Whether the matrix is a transposed view, and the distance between its lines in memory."""
    (rows, columns), (down, across) = matrix.shape, (stride // 4 for stride in matrix.strides)
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return 0, down if rows > 1 else columns
    if (down == 1 or rows == 1) and across >= rows:
        return 1, across
    return None


def _handle() -> ctypes.c_void_p:
    """Set to the current stream, with a workspace for that stream alone."""
    xp = Device("cuda").xp
    if not _handles.handle:
        _call("cublasCreate_v2", ctypes.pointer(_handles.handle))
    if (stream := xp.cuda.get_current_stream().ptr) not in _handles.workspaces:
        _handles.workspaces[stream] = xp.empty(WORKSPACE_BYTES, "uint8")
    _call("cublasSetStream_v2", _handles.handle, ctypes.c_void_p(stream))
    _call(
        "cublasSetWorkspace_v2",
        _handles.handle,
        _address(_handles.workspaces[stream]),
        ctypes.c_size_t(WORKSPACE_BYTES),
    )
    return _handles.handle


def _address(matrix: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(matrix.data.ptr)


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")
