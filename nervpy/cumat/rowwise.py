"""Functions of one row at a time, each run as a single fused loop."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from nervpy.cumat import threads
from nervpy.cumat.derive import Gradients
from nervpy.cumat.device import Matrix, array_module, takes_kernels
from nervpy.cumat.program import Runner, Store
from nervpy.cumat.runners import make_runner
from nervpy.cumat.trace import SCALAR, Slot, Value, load, spread

Formula = Callable[..., Value | tuple[Value, ...]]
Matrices = Matrix | tuple[Matrix, ...]

NUMBERS = int, float, np.number
THREADED_FROM = 2**18  # values


class rowwise:
    """Decorates a formula on traced values, so that it can be called on matrices: `f(x, 0.5, out=y)`.

    An argument is a number or a matrix; one row or one column spreads, as in NumPy. Results go to `out`, which may
    be an argument too. Any further results are added to `add_to`, summed over the rows if that has only one.
    Keyword arguments are fixed when the formula is compiled.
    """

    def __init__(self, formula: Formula) -> None:
        functools.update_wrapper(self, formula)
        self.formula = formula
        self._runners: dict[Hashable, Runner] = {}

    def __call__(self, *args: Matrix | float, out: Matrices = (), add_to: Matrices = (), **options: Hashable) -> None:
        outputs, totals = _as_tuple(out), _as_tuple(add_to)
        buffers = {f"out{k}": matrix for k, matrix in enumerate(outputs + totals)}
        numbers, widths = [], []
        for k, arg in enumerate(args):
            if isinstance(arg, NUMBERS):
                numbers.append(arg)
                widths.append(0)
            else:
                buffers[f"in{k}"] = arg
                widths.append(arg.shape[1])
        like = buffers["out0"]
        if numbers:
            buffers["numbers"] = array_module(like).asarray([numbers], like.dtype)
        fused = takes_kernels(*buffers.values())
        shapes = tuple(widths), tuple(m.shape[1] for m in outputs + totals), len(outputs)
        if (runner := self._runners.get(key := (shapes, fused, *options.items()))) is None:
            runner = self._runners[key] = make_runner(self._trace(*shapes, options), fused)
        heights = list(map(len, buffers.values()))
        rows = min(heights) and max(heights)
        if not fused:
            runner.run(buffers, min(rows, 1), rows)
        elif totals or rows * like.shape[1] < THREADED_FROM:
            runner.run(buffers, rows, 1)
        else:

            def run_part(part: slice) -> None:
                runner.run({k: m[part] if len(m) > 1 else m for k, m in buffers.items()}, part.stop - part.start, 1)

            threads.parallel_map(run_part, threads.cut(rows, threads.available()))

    def gradient(self, *positions: int) -> "rowwise":
        """The function from (gradient at the result, arguments) to the gradients at the arguments in `positions`."""

        def backward(error: Value, *args: Value, **options: Hashable) -> tuple[Value, ...]:
            (result,) = _as_tuple(self.formula(*args, **options))
            gradients = Gradients([(result, error)])
            return tuple(gradients.of(args[position]) for position in positions)

        return rowwise(backward)

    def _trace(self, inputs: tuple[int, ...], outputs: tuple[int, ...], kept: int, options: Any) -> tuple[Store, ...]:
        def traced_width(columns: int) -> int:
            return SCALAR if columns == 1 else columns

        args = [
            load(Slot(f"in{k}"), traced_width(columns))
            if columns
            else load(Slot("numbers", inputs[:k].count(0), inputs.count(0)), SCALAR)
            for k, columns in enumerate(inputs)
        ]
        stores = []
        for k, (value, columns) in enumerate(zip(_as_tuple(self.formula(*args, **options)), outputs, strict=True)):
            if value.width not in (SCALAR, traced_width(columns)):
                raise ValueError(f"a result of width {value.width} does not fit a matrix of {columns} columns")
            stores.append(Store(Slot(f"out{k}"), spread(value, traced_width(columns)), accumulate=k >= kept))
        return tuple(stores)


def _as_tuple(items: Any) -> tuple[Any, ...]:
    return items if isinstance(items, tuple) else (items,)
