"""The base of int8 layers, each of which says what it can be made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from nervpy.core.layer import Layer, Matrices
from nervpy.core.layout import Layout
from nervpy.core.param import Param
from nervpy.cumat import Matrix, to_host
from nervpy.errors import NervpyError
from nervpy.program.grid import Grid


@dataclass(frozen=True)
class Calibration:
    """A float layer, out of training on the CPU, and what went through it."""

    layer: Layer
    spec: Mapping[str, Any]
    x: Matrix  # padded
    layout: Layout
    grid: Grid  # of x
    y: Matrix
    folded: tuple[Matrix, Matrix] | None = None  # a scale and a shift that follow the layer; y is after them


@dataclass(frozen=True)
class IntegerForm:
    options: dict[str, Any]
    grid: Grid | None  # of the output, if it is on one
    tensors: dict[str, Matrix] = field(default_factory=dict)


class IntegerLayer(Layer):
    """It computes in integers, and cannot be trained.

    Between layers an integer travels as the float32 value that it stands for, from which it comes back exactly. So
    padding, splicing and the like need no integer twin. Its `examples` are float layers to convert, with a `type`.
    """

    kernel = "int8"
    replayable = False
    note: ClassVar[str] = ""  # for the report of `quantize`
    is_fallback: ClassVar[bool] = False  # tried after the others

    @classmethod
    def convert(cls, seen: Calibration) -> IntegerForm | None:
        """None if the float layer is not one that this class stands in for."""
        raise NotImplementedError

    def stored(self, name: str) -> Matrix:
        """A tensor that `convert` gave. It stays on the host, in its own type."""
        if (id := f"{self.id}_{name}") not in self.param_repo:
            raise NervpyError(f"lacks {id}; integer layers are made by `nervpy quantize`, not by recipes")
        param: Param = self._params.setdefault(name, self.param_repo[id])
        param.frozen = True
        return param.trans

    def declares(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Layer, method)

    def compute(self, x: Matrix, layout: Layout) -> Matrix:
        """The output from the input, both on the host."""
        raise NotImplementedError

    def propagate(self, input: Matrices, output: Matrices) -> None:
        output[0][...] = self.device.from_host(self.compute(to_host(input[0]), self.layout_of(input)))

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0].pooled() if self.stride == float("inf") else layouts[0].subsampled(int(self.stride))]
