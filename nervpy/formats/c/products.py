"""Prints the operations that have weights, and lays those out as the inner loops of `support.c` read them."""

from collections.abc import Callable, Iterator

import numpy as np

from nervpy.formats.c import text
from nervpy.formats.c.memory import Buffer, Memory
from nervpy.program.grid import Array
from nervpy.program.values import Value

# Takes the value, its buffer, its argument's, and a name.
type Printer = Callable[[Value, Buffer, Buffer, Memory, str], list[str]]

# These match `support.c`.
FLOAT_BLOCK, BAND_BLOCK = 8, 4  # outputs that are summed at once; inputs of a band that are taken at once
INT8_ROWS, INT8_WORD, INT8_DEPTH = 4, 4, 16
LARGEST_WEIGHT_SUM = 65_000  # of magnitudes; on a Cortex-M4, a sum is 256 times its true size

BANDED_UP_TO = 0.5  # of the weights


def room_for(value: Value) -> int:
    """Products make whole blocks of outputs."""
    return _rounded(value.width, FLOAT_BLOCK) if value.op == "affine" else value.width


def multiply_adds(value: Value) -> int:
    if value.op not in ("affine", "filter"):
        return 0
    weights = value.detail.weights.values
    return int(np.count_nonzero(weights) if _bands(value) else weights.size)


def _affine(value: Value, out: Buffer, x: Buffer, memory: Memory, hint: str) -> list[str]:
    weights, bias, _ = value.detail
    start = bias.values[0] if bias else np.zeros(value.width, np.float32)
    if value.grid:
        return _int8_product(weights.values, start, out, x, memory, hint)
    if bands := _bands(value):
        packed = np.concatenate([column[band.start : band.stop] for column, band in zip(weights.values.T, bands)])
        tables = memory.table(hint, packed), memory.table(hint, np.array([(k.start, len(k)) for k in bands]), "int16_t")
        return [f"banded_product({out.name}, {x.name}, {tables[0].name}, {tables[1].name}, {value.width});"]
    rows = _padded(np.vstack([start, weights.values]).astype(np.float32), 1, FLOAT_BLOCK)
    table = memory.table(f"{hint} weights", rows.reshape(len(rows), -1, FLOAT_BLOCK).swapaxes(0, 1))
    return [f"float_product({out.name}, {x.name}, {table.name}, {len(rows) - 1}, {rows.shape[1]});"]


def _bands(value: Value) -> list[range]:
    """Each output's inputs, if those are few and stand together, as a mel filter's do."""
    weights, bias, _ = value.detail
    if value.op != "affine" or value.grid or bias or not BAND_BLOCK <= len(weights.values) < 2**15:
        return []
    bands = []
    for used in map(np.flatnonzero, weights.values.T):
        first, last = (int(used[0]), int(used[-1])) if len(used) else (0, 0)
        size = _rounded(last + 1 - first, BAND_BLOCK)
        bands.append(range(start := min(first, len(weights.values) - size), start + size))
    is_sparse = sum(map(len, bands)) <= BANDED_UP_TO * weights.values.size
    return bands if is_sparse and min(band.start for band in bands) >= 0 else []


def _int8_product(weights: Array, bias: Array, out: Buffer, x: Buffer, memory: Memory, hint: str) -> list[str]:
    assert x.type == "int8_t"
    rows = _padded(_padded(weights.T, 0, INT8_ROWS), 1, INT8_WORD)

    def pairs() -> Iterator[str]:
        return (f"W({a},{b})" for a, b in rows.reshape(-1, 2).tolist())

    def starts() -> Iterator[str]:
        columns = _padded(bias, 0, INT8_ROWS), rows[:, ::2].sum(1), rows.sum(1)
        return (f"B({start},{even},{every})" for start, even, every in np.stack(columns, 1).tolist())

    table = memory.listed_table(f"{hint} weights", "int8_t", rows.size + INT8_DEPTH, pairs, "WORD_ALIGNED ")
    biases = memory.listed_table(f"{hint} bias", "int32_t", len(rows), starts)
    operand = memory.scratch("operand", "int16_t", _rounded(len(weights), INT8_DEPTH))
    sizes = f"{rows.shape[1]}, {len(rows)}"
    return [
        f"make_operand({operand.name}, {x.name}, {len(weights)});",
        f"int8_product({out.name}, {operand.name}, {table.name}, {biases.name}, {sizes});",
    ]


def _filter(value: Value, out: Buffer, x: Buffer, memory: Memory, hint: str) -> list[str]:
    weights, bias, _ = value.detail
    kind, start = (np.int32, "int32_t") if value.grid else (np.float32, "float")
    taps = memory.table(f"{hint} weights", weights.values.astype(kind), "int8_t" if value.grid else "float")
    biases = memory.table(f"{hint} bias", (bias.values if bias else np.zeros(value.width)).astype(kind), start)
    function = "int8_filter" if value.grid else "float_filter"
    return [f"{function}({out.name}, {x.name}, {taps.name}, {biases.name}, {len(weights.values)}, {value.width});"]


def _lookup(value: Value, out: Buffer, x: Buffer, memory: Memory, hint: str) -> list[str]:
    rows = value.detail.values
    table, row = memory.table(hint, rows, out.type), f"row_number({x.name}[0], {len(rows)})"
    return [f"memcpy({out.name}, {table.name} + {value.width} * {row}, {value.width * text.SIZES[out.type]});"]


def _rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _padded(values: Array, axis: int, unit: int) -> Array:
    return np.pad(values, [(0, -size % unit if k == axis else 0) for k, size in enumerate(values.shape)])


PRINTERS: dict[str, Printer] = {"affine": _affine, "filter": _filter, "lookup": _lookup}
