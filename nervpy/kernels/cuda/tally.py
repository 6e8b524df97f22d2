"""The kernel for `cumat.matrix.tally`: one program sums a narrow table's columns, in float64."""

import numpy as np

from nervpy.devices import cuda_streams
from nervpy.devices.device import Matrix
from nervpy.kernels.cuda import launcher
from nervpy.kernels.cuda.launcher import Kernel, type_of
from nervpy.kernels.cuda.tiling import power_of_two

SOURCE = """\
def kernel(totals, table, height, width, only_finite):
    rows, columns = tl.arange(0, 1024)[:, None], tl.arange(0, {columns})
    sums, first = tl.zeros((1024, {columns}), tl.float64), height * 0
    while first < height:
        inside = (first + rows < height) & (columns[None, :] < width)
        sums += tl.load(table + (first + rows) * width + columns[None, :], inside, 0.0).to(tl.float64)
        first += 1024
    total = tl.sum(sums, 0)
    judged = tl.sum(tl.where(columns < only_finite, total, 0.0), 0)[None]
    wanted = (columns < width) & (tl.abs(judged) < float("inf"))
    tl.atomic_add(totals + columns, total, wanted, sem="relaxed")
"""


def run(totals: Matrix, table: Matrix, only_finite: bool) -> None:
    """On a contiguous table."""
    arguments = [totals, table, *np.array([*table.shape, only_finite], np.int32)]
    kernel = Kernel(SOURCE.format(columns=power_of_two(table.shape[1])), tuple(map(type_of, arguments)))
    with cuda_streams.task([table], [totals.reshape(1, -1)]):
        launcher.loaded(kernel).launch((1, 1), arguments)
