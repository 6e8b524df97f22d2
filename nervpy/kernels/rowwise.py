"""Functions of one row at a time, each run as a single fused loop."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from nervpy.devices import context, cuda_streams
from nervpy.devices.device import Matrix, array_module
from nervpy.kernels.choice import kernels_for, takes_gpu_kernels
from nervpy.kernels.runners import make_runner
from nervpy.kernels.stores import Runner, Store, Stores
from nervpy.parallel import threads
from nervpy.program.derivatives import Gradients
from nervpy.program.functions import row_sum
from nervpy.program.values import SCALAR, Slot, Value, as_value, load, spread

type Formula = Callable[..., Value | tuple[Value, ...]]
type Matrices = Matrix | tuple[Matrix, ...]

NUMBERS = int, float, np.number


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
        kernels = kernels_for(*buffers.values())
        if numbers:  # a GPU's kernels take them by value
            buffers["numbers"] = (np if kernels else array_module(like)).asarray([numbers], like.dtype)
        shapes = tuple(widths), tuple(m.shape[1] for m in outputs + totals), len(outputs)
        if (key := (shapes, kernels, *options.items())) not in self._runners:
            self._runners[key] = make_runner(self._trace(*shapes, options), kernels)
        runner = self._runners[key]
        heights = list(map(len, buffers.values()))
        rows = min(heights) and max(heights)
        if kernels != "cpu":
            for part in (
                cuda_streams.as_written([arg for arg in args if not isinstance(arg, NUMBERS)], rows) if rows else ()
            ):
                runner.run(_rows(buffers, part), 1, part.stop - part.start)
        elif totals or (count := threads.worth(rows * max(1, *widths, like.shape[1]))) == 1:
            runner.run(buffers, rows, 1)
        else:
            parts = threads.cut(rows, count)
            threads.parallel_map(lambda part: runner.run(_rows(buffers, part), part.stop - part.start, 1), parts)

    def gradient(self, *positions: int, masked: bool = False) -> "rowwise":
        """The function from (gradient at the result, arguments) to the gradients at the arguments in `positions`.

        If `masked`, a last argument is a column, and rows where it is 0 give no gradient.
        """

        def backward(error: Value, *args: Value, **options: Hashable) -> tuple[Value, ...]:
            (result,) = _as_tuple(self.formula(*args[: len(args) - masked], **options))
            gradients = Gradients([(as_value(result), error)], args[-1] > 0 if masked else None)
            return tuple(gradients.of(args[at]) for at in positions)

        return rowwise(backward)

    def _trace(self, inputs: tuple[int, ...], outputs: tuple[int, ...], kept: int, options: Any) -> Stores:
        def traced_width(columns: int) -> int:
            return SCALAR if columns == 1 else columns

        args = [
            load(Slot(f"in{k}"), traced_width(columns))
            if columns
            else load(Slot("numbers", inputs[:k].count(0), inputs.count(0)), SCALAR)
            for k, columns in enumerate(inputs)
        ]
        stores = []
        for k, (columns, value) in enumerate(zip(outputs, _as_tuple(self.formula(*args, **options)), strict=True)):
            width = traced_width(columns)
            if width == SCALAR and value.width == 1:
                value = row_sum(value)
            if value.width not in (SCALAR, width):
                raise ValueError(f"a result of width {value.width} does not fit a matrix of {columns} columns")
            stores.append(Store(Slot(f"out{k}"), spread(value, width), accumulate=k >= kept))
        return tuple(stores)


def assign(out: Matrix, values: Matrix | float) -> None:
    """`out[...] = values`, in a form that can be recorded. `out` may be a view by step."""
    if tape := context.current().tape:
        tape.assign(out, values)
    elif out.ndim == 2 and takes_gpu_kernels(out):
        _copy(values, out=out)
    else:
        out[...] = values


_copy = rowwise(lambda x: x)


def _rows(buffers: dict[str, Matrix], part: slice) -> dict[str, Matrix]:
    return {name: matrix[part] if len(matrix) > 1 else matrix for name, matrix in buffers.items()}


def _as_tuple(items: Any) -> tuple[Any, ...]:
    return items if isinstance(items, tuple) else (items,)
