"""A stand-in for CuPy. Like the real one it refuses to mix with NumPy arrays, and it counts waits for the host."""

import operator
from functools import partial
from types import SimpleNamespace

import numpy as np

transfers = 0


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._array
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array met a device array")
    return type(value)(map(_unwrap, value)) if isinstance(value, list | tuple) else value


def _wrap(value):
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function):
    def call(*args, **keywords):
        return _wrap(function(*_unwrap(args), **{name: _unwrap(value) for name, value in keywords.items()}))

    return call


def _to_host(convert):
    def call(array):
        global transfers
        transfers += 1
        return convert(array._array)

    return call


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    __float__, __bool__ = _to_host(float), _to_host(bool)

    def __init__(self, array):
        self._array = array

    def __array__(self, *args, **keywords):
        raise TypeError("implicit conversion of a device array to NumPy")

    def __getattr__(self, name):
        if name.startswith("_") or name in ("ctypes", "tolist", "item"):
            raise AttributeError(name)
        found = getattr(self._array, name)
        return _on_device(found) if callable(found) else _wrap(found)


for _name in ["getitem", "setitem", "neg", "invert", "lt", "gt", "le", "ge", "eq", "ne", "iadd", "isub", "imul"]:
    setattr(ndarray, f"__{_name}__", _on_device(getattr(operator, _name)))
for _name in ["add", "sub", "mul", "truediv", "matmul", "pow", "xor", "rshift"]:
    _function = _on_device(getattr(operator, _name))
    setattr(ndarray, f"__{_name}__", _function)
    setattr(ndarray, f"__r{_name}__", lambda a, b, function=_function: function(b, a))
ndarray.__len__ = _on_device(len)

cuda = SimpleNamespace(Device=lambda: SimpleNamespace(mem_info=(2**33, 2**33)))
get_default_memory_pool = partial(SimpleNamespace, free_bytes=lambda: 0)
asnumpy = _to_host(np.array)
add = _on_device(np.add)
add.at = _on_device(np.add.at)


def asarray(values, dtype=None):
    return ndarray(np.array(values._array if isinstance(values, ndarray) else values, dtype))


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return _on_device(getattr(np, name))
