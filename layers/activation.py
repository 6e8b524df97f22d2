from nervpy.core import FormulaLayer, register_layer
from nervpy.cumat import ACTIVATIONS, Value
from nervpy.program.functions import Activation


@register_layer("activation")
class ActivationLayer(FormulaLayer):
    """y = f(x), for any activation that a cell takes. Those beyond the usual four are Darknet's.

    `leaky` has the slope 0.1 below zero and `relie` 0.01; `ramp` is relu(x) + 0.1 x; `loggy` is 2 sigmoid(x) - 1;
    `hardtan` clamps to 1 either way; `gelu` is the form with tanh.
    """

    examples = tuple(([5], {"function": name}) for name in ACTIVATIONS)

    def setup(self, function: Activation) -> None:
        self.function, self.gives_probabilities = ACTIVATIONS[function], function == "sigmoid"

    def formula(self, x: Value) -> Value:
        return self.function(x)
