"""The programs of a model that are printed as C."""

import math

from nervpy.cumat import concat
from nervpy.errors import NervpyError
from nervpy.formats.c.source import Facts, Printed
from nervpy.program.description import Description
from nervpy.program.program import input_value
from nervpy.runtime.model import Model

MOST_WEIGHTS = 10_000_000


def printed(model: Model, from_samples: bool | None = None) -> Printed:
    """With the task's answers. By default it takes samples, if those are all that the model needs."""
    if model.params.size > MOST_WEIGHTS:
        raise NervpyError(f"it has {model.params.size:,} weights, and the limit for a C file is {MOST_WEIGHTS:,}")
    from_samples = model.frontend.needs_only_audio if from_samples is None else from_samples
    for name, each in model.frontend.audio.items() if from_samples else ():
        if math.isinf(each.look_ahead):
            raise NervpyError(f'the input {name} has normalize = "{each.settings.normalize}"; train with "global"')
    program, d = model.program(from_samples), Description()
    output, *audio = d.include(program, program.inputs)
    d.layers["synthesis"] = tuple(audio)
    answers = model.task.describe_answers(d, output)
    d.layers["answers"] = tuple(answer.value for answer in answers)
    results = [*(audio or [output]), *d.layers["answers"]]
    rate = model.frontend.form.sample_rate if from_samples else 0
    return Printed(d.program(program.inputs, results), Facts(rate, model.labels, answers))


def printed_features(model: Model) -> Printed:
    """From samples to the inputs of the decode graph, side by side."""
    d, samples = Description(), input_value("samples", 1)
    d.layers = {name: (each.describe(d, samples),) for name, each in model.frontend.audio.items()}
    program = d.program([samples], [concat(*(features for (features,) in d.layers.values()))])
    return Printed(program, Facts(model.frontend.form.sample_rate))
