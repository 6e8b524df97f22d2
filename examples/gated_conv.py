import nervpy
from nervpy.cumat import sigmoid, split, tanh


@nervpy.register_layer("gated_conv")
class GatedConv(nervpy.Layer):
    """y = tanh(a) * sigmoid(g), where a and g are causal convolutions of x."""

    def setup(self, size: int = 8, kernel: int = 3):  # its parameters are the layer's options
        self.offsets = range(1 - kernel, 1)
        self.w = self.weights("w", (kernel * self.dim_in[0], 2 * size))
        self.b = self.param("b", (1, 2 * size))

    def describe(self, d, x):
        a, g = split(d.product(d.window(x, self.offsets), self.w, self.b), 2)
        return tanh(a) * sigmoid(g)
