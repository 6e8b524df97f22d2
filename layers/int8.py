import math
from functools import cached_property
from typing import Any

import numpy as np

from nervpy.core import Description, Layer, Matrices, register_layer
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, to_host
from nervpy.errors import NervpyError
from nervpy.program import storage
from nervpy.program.program import converted


@register_layer("int8")
class Int8Layer(Layer):
    """What `nervpy quantize` puts in a layer's place: that layer's program in integers. It cannot be trained."""

    inputs = None
    examples = ()
    traits = Traits("int8")

    def setup(self, *, program: dict[str, Any], probabilities: bool = False) -> None:
        self.program, self.gives_probabilities = storage.restored(program, self._stored), probabilities
        self.carries_state = not any(value.op in ("window", "reverse") for value in self.program.values)
        self._states: dict[int, list[Matrix]] = {}

    @classmethod
    def count_outputs(cls, options: Any) -> int:
        return len(options["program"]["outputs"])

    def describe(self, d: Description, *inputs: Value) -> tuple[Value, ...]:
        return tuple(converted(value, None) for value in d.include(self.program, inputs))

    def propagate(self, input: Matrices, output: Matrices) -> None:
        layout, given = self.layout_of(input), [np.asarray(to_host(x), np.float32) for x in input]
        made = self.output_layouts([layout])[0]
        y = np.zeros((made.rows, sum(self.dim_out)), np.float32)
        if not self.has_memory:
            y[layout.live_rows] = self._runner.run([layout.without_padding(x) for x in given])
        for stream, length in enumerate(layout.lengths.tolist() if self.has_memory else ()):
            goes_on = layout.resets is not None and not layout.resets[stream]
            inputs = [layout.by_step(x)[:length, stream] for x in given]
            frames = self._runner.run(inputs, self._states.get(stream) if goes_on else None)
            frames = frames[-1:] if math.isinf(self.stride) else frames
            made.by_step(y)[: len(frames), stream] = frames
            if self.carries_state:
                self._states[stream] = self._runner.last.state()
        for matrix, columns in zip(output, np.split(y, np.cumsum(self.dim_out)[:-1], 1)):
            matrix[...] = self.device.from_host(columns)

    def _stored(self, name: str) -> Matrix:
        """It stays on the host, in its own type."""
        if (id := f"{self.id}_{name}") not in self.param_repo:
            raise NervpyError(f"lacks {id}; int8 layers are made by `nervpy quantize`, not by recipes")
        param = self._params[name] = self.param_repo[id]
        param.frozen = True
        return param.trans

    @cached_property
    def _runner(self) -> Any:
        from nervpy.kernels.streaming.utterances import Utterances  # it loads Numba, which listing layers should not

        return Utterances(self.program)
