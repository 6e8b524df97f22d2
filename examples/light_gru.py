import nervpy
from nervpy.cumat import relu, sigmoid, split
from nervpy.layers import RecurrentLayer


@nervpy.register_layer("light_gru")
class LightGRU(RecurrentLayer):
    """z = sigmoid(a_z);  h' = z * h + (1 - z) * relu(a_h)."""

    def step(self, p, x, h):
        width = 2 * self.size
        a_z, a_h = split(p.product("w", x, width) + p.recurrent("r", h, width) + p.vector("b", width), 2)
        z = sigmoid(a_z)
        return z * h + (1 - z) * relu(a_h)
