"""Nerv's matrix operations, where no array operator already says the same. Each writes its first argument."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from nervpy.devices import context
from nervpy.devices.cuda_streams import Region
from nervpy.devices.device import Matrix, Workspace, array_module, to_host
from nervpy.errors import NervpyError
from nervpy.kernels.choice import takes_gpu_kernels, takes_kernels
from nervpy.kernels.ctc import ctc as plain_ctc
from nervpy.kernels.rowwise import assign, rowwise
from nervpy.parallel import ranks
from nervpy.program.functions import columns_of, equal, row_softmax, row_sum, sqrt, where
from nervpy.program.values import Value


def mul(out: Matrix, a: Matrix, b: Matrix, plus: Matrix | None = None) -> None:
    """out = a @ b + plus. `plus` may be a row or `out` itself, and transposed views cost nothing extra."""
    if a.shape[1] != len(b) or out.shape != (len(a), b.shape[1]):
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {out.shape}")
    results = (out,) if plus is None else (out, plus)
    if plus is not None and plus.shape not in (out.shape, (1, out.shape[1])):
        raise ValueError(f"cannot add {plus.shape} to a product of {out.shape}")
    if a.size and b.size and takes_kernels(a, b, any_strides=True) and takes_kernels(*results) and out.flags.writeable:
        kernels("product").multiply(a, b, plus, out)
    elif a.size and b.size and takes_gpu_kernels(a, b, *results) and kernels("blas", "cuda").takes(out, a, b):
        if plus is not None and Region.of(plus) != Region.of(out):
            assign(out, plus)
        kernels("blas", "cuda").multiply(a, b, plus is not None, out)
    elif plus is None:
        array_module(out).matmul(a, b, out=out)
    else:
        array_module(out).add(a @ b, plus, out=out)


def add(out: Matrix, terms: Sequence[Matrix], factors: Sequence[float] | None = None) -> None:
    """out = the sum of `terms`, in order, each times its factor."""
    if factors is None:
        _sum(*terms, out=out)
    else:
        _weighted_sum(*terms, *factors, out=out)


def colsum(out: Matrix, a: Matrix) -> None:
    """out (1 x columns) = the sum of the rows of `a`."""
    assign(out, 0)
    _sum(a, add_to=out)


def column_sums(a: Matrix, work: Workspace) -> Matrix:
    """The gradient of a bias, in a buffer that the next call overwrites."""
    sums = work.matrix("column sums", 1, a.shape[1])
    colsum(sums, a)
    return sums


def sum_steps(out: Matrix, a: Matrix) -> None:
    """out (a row for each stream) = the sum over time of the time-major `a`."""
    _fold_steps(out, a, "sum")


def max_steps(out: Matrix, a: Matrix) -> None:
    """Likewise the maximum, or 0 if there are no steps."""
    _fold_steps(out, a, "max")


def _fold_steps(out: Matrix, a: Matrix, fold: str) -> None:
    if not a.size:
        assign(out, 0)
    elif takes_kernels(out, a) and out.shape[1] == a.shape[1] and len(a) % len(out) == 0:
        kernels("rows").fold_steps(out, a, fold == "max")
    else:
        out[...] = getattr(a.reshape(-1, *out.shape), fold)(0)


def norm(out: Matrix, a: Matrix, squares: Matrix) -> None:
    """out (1 x 1) = the root of the sum of the squares of `a`. The column `squares` is overwritten, with each row's."""
    _sum_of_squares(a, out=squares)
    if takes_kernels(out, squares):
        kernels("rows").root_of_sum(out, squares)
    else:
        _root_of_sum(squares.reshape(1, -1), out=out)


def tally(totals: Matrix, table: Matrix, only_finite: bool) -> None:
    """Add each column's sum to a float64 vector; with `only_finite`, none unless the first column's is finite."""
    if takes_kernels(table):
        kernels("rows").tally(totals, table, only_finite)
    elif takes_gpu_kernels(table) and table.flags.c_contiguous:
        kernels("tally", "cuda").run(totals, table, only_finite)
    else:
        sums, xp = table.sum(0, dtype="float64"), array_module(table)
        totals += xp.where(xp.isfinite(sums[:1]), sums, 0) if only_finite else sums


def add_up(total: Matrix) -> None:
    """Replace a matrix by its sum over the shards and the ranks that share the batch."""
    if tape := context.current().tape:
        tape.meet(_add_up_shards, total)
    else:
        ranks.add_up(total)


def _add_up_shards(totals: Sequence[Matrix]) -> None:
    add(totals[0], totals)
    for total in totals[1:]:
        assign(total, totals[0])


def is_first_shard() -> bool:
    """It alone may change what the shards share, such as rolling statistics."""
    tape = context.current().tape
    return not tape or tape.lane_number == 0


def softmax(out: Matrix, a: Matrix) -> None:
    _softmax(a, out=out)


def decompress(out: Matrix, classes: Matrix) -> None:
    """out = a one-hot row for each class number in the column `classes`."""
    _one_hot(classes, out, out=out)


def row_numbers(numbers: Matrix, count: int, strays: Matrix, work: Workspace) -> Matrix:
    """A column as indices. Any that is not a whole number below `count` becomes 0, and is counted in `strays`."""
    if takes_kernels(numbers, strays):
        rows = work.matrix("row numbers", len(numbers), np.dtype(np.intp).itemsize // numbers.itemsize).view(np.intp)
        kernels("rows").row_numbers(rows[:, 0], numbers, count, strays)
    else:
        rows = array_module(numbers).where((numbers >= 0) * (numbers < count), numbers, 0).astype("intp")
        strays += (rows != numbers).sum()
    return rows


def take_rows(out: Matrix, a: Matrix, rows: Matrix) -> None:
    """out[i] = the rows of `a` that rows[i] lists, side by side."""
    if context.current().tape:
        kernels("rows").take_rows(out.reshape(rows.size, a.shape[1]), a, rows.reshape(-1))
    else:
        out[...] = a.take(rows, 0).reshape(out.shape)


def add_to_rows(out: Matrix, a: Matrix, rows: Matrix) -> None:
    """The gradient of `take_rows`: add each part of a[i] to the row of `out` that rows[i] lists for it."""
    parts, rows = a.reshape(rows.size, out.shape[1]), rows.reshape(-1)
    is_usable = takes_kernels(out, parts) and out.flags.writeable and rows.size
    if is_usable and (context.current().tape or 0 <= rows.min() <= rows.max() < len(out)):
        kernels("rows").add_to_rows(out, parts, np.asarray(rows, np.intp))
    else:
        array_module(out).add.at(out, rows, parts)


def ctc(
    loss: Matrix,
    usable: Matrix,
    occupancy: Matrix | None,
    scores: Matrix,
    lengths: Matrix,
    labels: Matrix,
    counts: Matrix,
) -> None:
    """From log posteriors, each stream's loss, 1 if it is long enough, and how likely each frame is to be each class.

    `scores` and `labels` are time-major, and `lengths` and `counts` are vectors of indices.
    """
    if occupancy is not None:
        assign(occupancy, 0)
    if takes_gpu_kernels(scores):
        kernels("ctc", "cuda").run(loss, usable, occupancy, scores, lengths, labels, counts)
        return
    lengths, counts = (np.asarray(to_host(each), np.intp) for each in (lengths, counts))
    xp, host, numbers = array_module(scores), to_host(scores), to_host(labels)
    if not context.current().tape:
        _check_ctc(host, lengths, numbers, counts)
    shares = host[:0] if occupancy is None else to_host(occupancy)
    if takes_kernels(loss, usable, shares, scores, labels):
        kernels("ctc").run(loss, usable, shares, scores, lengths, labels, counts)
        return
    losses = np.empty(len(lengths))
    plain_ctc(losses, shares, host, lengths, numbers[:, 0], counts)
    usable[:, 0], loss[:, 0] = xp.asarray(losses != np.inf), xp.asarray(np.where(losses == np.inf, 0, losses))
    if occupancy is not None and shares is not occupancy:
        occupancy[...] = xp.asarray(shares)


def _check_ctc(scores: Matrix, lengths: Matrix, labels: Matrix, counts: Matrix) -> None:
    if len(lengths) != len(counts) or any(k.max() * len(k) > len(m) for k, m in ((lengths, scores), (counts, labels))):
        raise ValueError(f"the lengths {lengths} and {counts} do not fit {len(scores)} scores and {len(labels)} labels")
    is_label = (np.arange(len(labels) // len(counts))[:, None] < counts).reshape(-1)
    require_ctc_classes(labels[is_label], scores.shape[1])


def require_ctc_classes(labels: Matrix, classes: int) -> None:
    if not ((labels >= 1) & (labels < classes)).all():
        raise NervpyError(f"a CTC target holds classes from 1 to {classes - 1}, since 0 is the blank")


def context_rows(lengths: Matrix, times: Matrix, offsets: Sequence[int]) -> Matrix:
    """Nerv's `expand_frm` as an index into a time-major matrix, on the host: [time, stream, offset] -> row.

    Past either end of a stream, its edge frame stands in.
    """
    wanted = times[:, None, None] + np.asarray(offsets)
    clamped = np.maximum(np.minimum(wanted, lengths[:, None] - 1), 0)
    rows: Matrix = clamped * len(lengths) + np.arange(len(lengths))[:, None]
    return rows


@cache
def kernels(module: str, device: str = "cpu") -> Any:
    """Numba is slow to import, and not every command needs it."""
    return importlib.import_module(f"nervpy.kernels.{device}.{module}")


@rowwise
def _sum(first: Value, *rest: Value) -> Value:
    return sum(rest, first)


@rowwise
def _weighted_sum(*terms_then_factors: Value) -> Value:
    half = len(terms_then_factors) // 2
    first, *rest = (a * b for a, b in zip(terms_then_factors[:half], terms_then_factors[half:]))
    return sum(rest, first)


_softmax = rowwise(row_softmax)


@rowwise
def _sum_of_squares(x: Value) -> Value:
    return row_sum(x * x)


@rowwise
def _root_of_sum(row: Value) -> Value:
    return sqrt(row_sum(row))


@rowwise
def _one_hot(classes: Value, like: Value) -> Value:
    return where(equal(columns_of(like), classes), 1, 0)
