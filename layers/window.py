from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import Value


@register_layer("window")
class WindowLayer(FormulaLayer):
    """y = x * window. As in Nerv, the row is fixed unless `train` is set; it starts at one."""

    examples = (([5], {}), ([19], {"train": True}))

    def setup(self, *, train: bool = False) -> None:
        self.param("window", (1, self.dim_in[0]), 1.0).frozen = not train

    def formula(self, x: Value, window: Value) -> Value:
        return x * window
