"""Runs a program on whole utterances at the speed of a stream, also where it turns time round."""

from collections.abc import Sequence

import numpy as np

from nervpy.devices.device import Matrix
from nervpy.kernels.streaming.pipeline import Pipeline, Plan
from nervpy.program.description import Description
from nervpy.program.program import Program, converted, input_value
from nervpy.program.values import Value


class Utterances:
    """Everything that is reversed must be at the input's frame rate."""

    def __init__(self, program: Program) -> None:
        known = list(program.inputs)
        self._passes = []
        for value in program.values:
            if value.op == "reverse":
                self._passes.append(_pipeline(program, known, value.args))
                known.append(value)
        self.last = _pipeline(program, known, program.outputs)

    def run(self, inputs: Sequence[Matrix], state: Sequence[Matrix] | None = None) -> Matrix:
        """The outputs side by side. `state` is what `last.state` gave."""
        known = list(inputs)
        for each in self._passes:
            each.reset()
            known.append(each.push(known, True)[::-1])
        self.last.reset(state)
        return self.last.push([np.asarray(x) for x in known], True)


def _pipeline(program: Program, inputs: Sequence[Value], outputs: Sequence[Value]) -> Pipeline:
    d, floats = Description(), [input_value(f"x{k}", value.width) for k, value in enumerate(inputs)]
    results = d.include(program.part(inputs, outputs), floats)
    return Pipeline(Plan(d.program(floats, [converted(value, None) for value in results])))
