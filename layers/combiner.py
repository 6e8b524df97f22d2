from collections.abc import Mapping
from typing import Annotated, Any

from annotated_types import Gt, Le

from nervpy import cumat
from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.layer import require_equal_widths
from nervpy.core.traits import Traits
from nervpy.cumat import Value
from nervpy.errors import NervpyError


@register_layer("combiner")
class CombinerLayer(Layer):
    """Each of `outputs` outputs = sum of lambdas[i] * x[i]. The lambdas default to 1."""

    inputs = None
    replayable = True
    traits = Traits("fused", is_taped=True)
    examples = (([5, 5], {"lambdas": [0.7, -0.4], "outputs": 3}), ([4], {}))

    def setup(self, lambdas: list[float] | None = None, *, outputs: Annotated[int, Gt(0), Le(1000)] = 1) -> None:
        require_equal_widths(self)
        self.lambdas = [1.0] * len(self.dim_in) if lambdas is None else lambdas
        if len(self.lambdas) != len(self.dim_in):
            raise NervpyError(f"has {len(self.lambdas)} lambdas for {len(self.dim_in)} inputs")
        self.dim_out = self.dim_in[:1] * outputs

    @classmethod
    def count_outputs(cls, options: Mapping[str, Any]) -> int:
        return int(options.get("outputs", 1))

    def describe(self, d: Description, *inputs: Value) -> Value:
        first, *rest = (x * factor for x, factor in zip(inputs, self.lambdas))
        return sum(rest, first)

    def propagate(self, input: Matrices, output: Matrices) -> None:
        for y in output:
            cumat.add(y, input, self.lambdas)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        for error, factor in zip(next_bp_err, self.lambdas):
            cumat.add(error, bp_err, [factor] * len(bp_err))
