from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import Value


@register_layer("bias")
class BiasLayer(FormulaLayer):
    """y = x + bias. As in Nerv, the row is fixed unless `train` is set; it starts at zero."""

    examples = (([5], {}), ([19], {"train": True}))

    def setup(self, *, train: bool = False) -> None:
        self.param("bias", (1, self.dim_in[0])).frozen = not train

    def formula(self, x: Value, bias: Value) -> Value:
        return x + bias
