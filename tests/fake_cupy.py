"""A stand-in for CuPy. Like the real one it refuses to mix with NumPy arrays, and it counts waits for the host.

It also records graphs. A replay runs the latest work that its streams and events allow first, so that a missing
dependency gives wrong numbers. Atomic additions come in a new order each time. There are two devices, and an array
works only while its own is the thread's current one.
"""

import heapq
import itertools
import operator
import threading
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

transfers = 0
is_dry = False  # whether kernels are left unrun, so that arrays hold junk
IN_PLACE = {"setitem", "iadd", "isub", "imul", "fill", "at"}
shuffler = np.random.default_rng(0)


class CurrentDevice(threading.local):
    number = 0


current = CurrentDevice()


class Device:
    mem_info = (2**33, 2**33)

    def __init__(self, number=None):
        self.id = current.number if number is None else number

    def use(self):
        current.number = self.id

    def synchronize(self):
        pass


class Work:
    def __init__(self, action, after):
        self.action, self.after = action, after


class Stream:
    numbers = itertools.count()

    def __init__(self, non_blocking=False):
        self.ptr, self.latest, self.graph = next(self.numbers), set(), None

    def __enter__(self):
        _current.append(self)

    def __exit__(self, *_):
        _current.pop()

    def begin_capture(self):
        self.graph, self.latest = Graph(), set()
        _capturing.append(self.graph)

    def end_capture(self):
        graph = _capturing.pop()
        needed = {earlier for work in graph.works for earlier in work.after}
        assert {work for work in graph.works if work not in needed} <= self.latest, "a stream was not joined"
        return graph

    def record(self, event=None):
        return SimpleNamespace(graph=self.graph, latest=set(self.latest), synchronize=lambda: None)

    def wait_event(self, event):
        if _capturing:
            assert event.graph is _capturing[0]
            self.graph, self.latest = event.graph, event.latest | (self.latest if self.graph is event.graph else set())


class Graph:
    def __init__(self):
        self.works = []

    def launch(self, stream=None):
        numbers = {work: k for k, work in enumerate(self.works)}
        waiting = {work: len(work.after) for work in self.works}
        ready = [-k for work, k in numbers.items() if not work.after]
        heapq.heapify(ready)
        while ready:
            (done := self.works[-heapq.heappop(ready)]).action()
            for work in (work for work in self.works if done in work.after):
                waiting[work] -= 1
                if not waiting[work]:
                    heapq.heappush(ready, -numbers[work])


_current, _capturing = [Stream()], []


def enqueue(action):
    if not _capturing:
        return action()
    stream = _current[-1]
    assert stream.graph is _capturing[0], "work on a stream that is not being captured"
    stream.graph.works.append(work := Work(action, stream.latest))
    stream.latest = {work}


def _unwrap(value):
    if isinstance(value, ndarray):
        assert value.device.id == current.number, "an array of another device"
        return value._array
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array met a device array")
    return type(value)(map(_unwrap, value)) if isinstance(value, list | tuple) else value


def _wrap(value):
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function):
    def call(*args, **keywords):
        action = partial(function, *_unwrap(args), **{name: _unwrap(value) for name, value in keywords.items()})
        if _capturing and (function.__name__ in IN_PLACE or "out" in keywords):
            enqueue(action)
            return keywords.get("out", args[0])
        if is_dry and function.__name__ == "at":
            return None
        with np.errstate(all="ignore"):
            unfed = (_capturing or is_dry) and function.__name__ == "take"  # only the shape counts
            result = _wrap(action(mode="clip") if unfed else action())
        sources = [*action.args, getattr(function, "__self__", None)]
        if _capturing and isinstance(result, ndarray) and not any(result.is_view_of(source) for source in sources):
            enqueue(lambda: np.copyto(result._array, action()))
        return result

    return call


def _to_host(convert):
    def call(array):
        global transfers
        transfers += 1
        if _capturing:
            raise RuntimeError("operation not permitted when stream is capturing")
        return convert(array._array)

    return call


def _base(array):
    return array if not isinstance(array.base, np.ndarray) else _base(array.base)


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    __float__, __bool__ = _to_host(float), _to_host(bool)

    def __init__(self, array):
        self._array, self.device = array, Device()

    def __array__(self, *args, **keywords):
        raise TypeError("implicit conversion of a device array to NumPy")

    def __getattr__(self, name):
        if name.startswith("_") or name in ("ctypes", "tolist", "item"):
            raise AttributeError(name)
        found = getattr(self._array, name)
        return _on_device(found) if callable(found) else _wrap(found)

    def __len__(self):
        return len(self._array)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._array.ctypes.data, mem=SimpleNamespace(ptr=_base(self._array).ctypes.data))

    def is_view_of(self, other):
        return isinstance(other, np.ndarray) and _base(other) is _base(self._array)

    def set(self, values, stream=None):
        self._array[...] = values


for _name in ["getitem", "setitem", "neg", "invert", "lt", "gt", "le", "ge", "eq", "ne", "iadd", "isub", "imul"]:
    setattr(ndarray, f"__{_name}__", _on_device(getattr(operator, _name)))
for _name in ["add", "sub", "mul", "truediv", "matmul", "pow", "xor", "rshift"]:
    _function = _on_device(getattr(operator, _name))
    setattr(ndarray, f"__{_name}__", _function)
    setattr(ndarray, f"__r{_name}__", lambda a, b, function=_function: function(b, a))


def at(target, rows, parts):
    """`add.at`, which CuPy does with atomic additions."""
    order = shuffler.permutation(len(rows))
    np.add.at(target, rows[order], parts[order])


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    Event=lambda disable_timing: None,
    MemoryPool=lambda allocator: SimpleNamespace(malloc=allocator),
    using_allocator=nullcontext,
    get_current_stream=lambda: _current[-1],
    alloc_pinned_memory=bytearray,
    runtime=SimpleNamespace(getDeviceCount=lambda: 2, getDevice=lambda: current.number),
)
get_default_memory_pool = partial(SimpleNamespace, malloc=None, free_bytes=lambda: 0, free_all_blocks=lambda: None)
asnumpy = _to_host(np.array)
add = _on_device(np.add)
add.at = _on_device(at)


def asarray(values, dtype=None):
    assert isinstance(values, ndarray) or not _capturing, "a replay would not repeat this copy from the host"
    return ndarray(np.array(values._array if isinstance(values, ndarray) else values, dtype))


def empty(shape, dtype):
    return ndarray(np.full(shape, 99, dtype))


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return _on_device(getattr(np, name))
