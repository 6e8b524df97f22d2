import nervpy


@nervpy.register_layer("prelu")
class PReLU(nervpy.Layer):
    """y = x above zero, and slope * x below, with a learnt slope for each column."""

    def setup(self, start: float = 0.25):  # its parameters are the layer's options
        self.slope = self.param("slope", (1, self.dim_in[0]), start)

    def init(self, batch_size):
        self.below = self.device.zeros(batch_size, self.dim_in[0])

    def propagate(self, input, output):
        below = input[0].clip(None, 0, out=self.below[: len(input[0])])
        output[0][...] = input[0] + (self.slope.trans - 1) * below

    def back_propagate(self, bp_err, next_bp_err, input, output):
        next_bp_err[0][...] = bp_err[0] * (1 + (self.slope.trans - 1) * (input[0] < 0))

    def update(self, bp_err, input, output):
        self.slope.update((bp_err[0] * self.below[: len(input[0])]).sum(0, keepdims=True))

    def get_params(self):
        return nervpy.ParamRepo([self.slope])
