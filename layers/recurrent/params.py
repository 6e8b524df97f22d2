"""Where a cell's step gets its parameters."""

from collections.abc import Mapping
from typing import Protocol

from nervpy import cumat
from nervpy.core import Description, Param
from nervpy.core.layer import Start
from nervpy.core.param import BIAS
from nervpy.core.randomness import Initializer
from nervpy.cumat import Matrix, Value
from nervpy.kernels.cell import LIVE
from nervpy.program.values import Slot, Weights, as_value, load


class Cell(Protocol):
    """The layer that makes the parameters."""

    size: int
    recurrent_dropout: float
    initializer: Initializer
    recurrent_init: Initializer | None
    init_scale: float | None

    def param(self, name: str, shape: tuple[int, int], start: Start, kind: str) -> Param: ...

    def weights(self, name: str, shape: tuple[int, int], init: Initializer, scale: float | None) -> Param: ...


class CellParams:
    """What `step` gets its parameters from. Each is made, under the layer's id and `name`, where it is first used."""

    def __init__(self, layer: Cell, prefix: str) -> None:
        self._layer, self._prefix = layer, prefix
        self.params: dict[str, Param] = {}
        self.vectors: list[str] = []
        self.records: dict[str, Value] = {}
        self.masks: dict[int, str] = {}  # of recurrent dropout, by width
        self.live = LIVE  # 1 for a frame, and 0 for padding

    def product(self, name: str, x: Value, width: int, init: Initializer | None = None) -> Value:
        """x @ W, for weights W with `width` columns."""
        layer = self._layer
        kind = init or layer.initializer
        scale = layer.init_scale or (layer.size**-0.5 if kind == "uniform" else None)
        self.params[_key(name)] = layer.weights(self._prefix + name, (x.width, width), kind, scale)
        if x.op != "load":  # the weights' gradient sums over padding too, where x could be NaN
            x = cumat.where(LIVE > 0, x, 0)
        return x @ Weights(_key(name), x.width, width)

    def recurrent(self, name: str, h: Value, width: int) -> Value:
        """h @ W, with the layer's recurrent dropout and recurrent initialiser."""
        if self._layer.recurrent_dropout:
            h = h * load(Slot(self.masks.setdefault(h.width, f"mask{len(self.masks)}")), h.width)
        return self.product(name, h, width, self._layer.recurrent_init)

    def vector(self, name: str, width: int, start: Start = 0.0) -> Value:
        """A row of `width` values, such as a bias."""
        self.params[_key(name)] = self._layer.param(self._prefix + name, (1, width), start, BIAS)
        self.vectors.append(_key(name))
        return load(Slot(_key(name)), width)

    def record(self, name: str, value: Value) -> None:
        """Keep `value` for every frame of a training batch; `TimeLoop.recorded` gives it."""
        self.records[name] = value


class DescribedParams(CellParams):
    """The same calls, answered from a Description. It is outside training, so there is no dropout."""

    def __init__(self, description: Description, matrices: Mapping[str, Matrix]) -> None:
        self._description, self._matrices, self.live = description, matrices, as_value(1)
        self.records = {}

    def product(self, name: str, x: Value, width: int, init: Initializer | None = None) -> Value:
        return self._description.product(x, self._matrices[_key(name)])

    def recurrent(self, name: str, h: Value, width: int) -> Value:
        return self.product(name, h, width)

    def vector(self, name: str, width: int, start: Start = 0.0) -> Value:
        return self._description.row(self._matrices[_key(name)])


def _key(name: str) -> str:
    return f"param.{name}"  # apart from the names of the driver's own matrices
