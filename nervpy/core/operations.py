"""What a layer can say that it is, beyond a frame of traced arithmetic. Streams and exporters read these."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from nervpy.core.description import Description
from nervpy.cumat import Matrix, Value
from nervpy.kernels.integer.tensors import Tensors
from nervpy.program.grid import Grid

StockKind = Literal["rnn", "relu_rnn", "gru", "lstm"]


class Window(NamedTuple):
    """The frames at t * stride + offsets side by side, then, if there are `weights`, times those plus `bias`."""

    offsets: range
    stride: int
    repeats_edges: bool  # or else frames beyond the utterance are zero
    weights: Matrix | None = None
    bias: Matrix | None = None
    depthwise: bool = False  # `weights` then has a row for each offset


class Lookup(NamedTuple):
    table: Matrix


class Join(NamedTuple):
    """The inputs side by side."""


class Maximum(NamedTuple):
    """The largest value of each column over the utterance."""


class StockCell(NamedTuple):
    """A cell that other runtimes have an operator for. `params` are by short name, with gates in PyTorch's order."""

    kind: StockKind
    params: Mapping[str, Matrix]


class Pass(NamedTuple):
    reverse: bool
    describe: Callable[[Description, Value], Value]
    stock: StockCell | None


class Recurrence(NamedTuple):
    """Passes over time, whose outputs stand side by side."""

    passes: Sequence[Pass]


class IntegerLSTM(NamedTuple):
    """One forward pass. `x` and `y` are the grids of the input and the output, here and below."""

    tensors: Tensors
    x: Grid
    y: Grid


class IntegerAffine(NamedTuple):
    weights: Matrix  # int8 on `scale`, inputs x outputs
    bias: Matrix
    scale: float
    x: Grid
    y: Grid
    offsets: range = range(1)  # as in a Window, with zeros beyond the utterance
    stride: int = 1
    depthwise: bool = False


class IntegerTable(NamedTuple):
    table: Matrix  # the result for each input from -128 to 127
    x: Grid
    y: Grid


class IntegerProducts(NamedTuple):
    """A description whose products are taken in int8."""

    describe: Callable[[Description, Value], Value]


class IntegerMean(NamedTuple):
    x: Grid
    y: Grid


Operation = (
    Window
    | Lookup
    | Join
    | Maximum
    | Recurrence
    | IntegerLSTM
    | IntegerAffine
    | IntegerTable
    | IntegerProducts
    | IntegerMean
)
