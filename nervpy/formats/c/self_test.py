"""A test that can be compiled into an export. It makes its input by a formula, so it costs little flash."""

import numpy as np

from nervpy.data.audio.arrays import as_floats
from nervpy.formats.c import text
from nervpy.formats.c.checking import streamed
from nervpy.formats.c.source import Printed
from nervpy.runtime.model import Model

STEPS, VALUES = 60, 16
FACTOR, INCREMENT = 1664525, 1013904223
TEMPLATE = """#ifdef $_SELF_TEST
int $_self_test($_state *state) {{
    static const float lowest[] = {{{lowest}}};
    static const float highest[] = {{{highest}}};
    $_input in[$_HOP];
    float out[$_OUTPUTS] = {{0}};
    uint32_t noise = 0;
    int passes = 1;
    $_reset(state);
    for (int step = 0; step < {steps}; step++) {{
        for (int i = 0; i < $_HOP; i++) {{
            noise = noise * {factor}u + {increment}u;
            in[i] = ($_input)({value});
        }}
        $_step(state, in, out);
    }}
    while ($_finish(state, out)) continue;
    for (int i = 0; i < {count}; i++) passes &= lowest[i] <= out[i] && out[i] <= highest[i];
    $_reset(state);
    return passes;
}}
#endif"""


def self_test(model: Model, code: Printed) -> str:
    """Audio is noise whose level changes. Other inputs are 0 or 1, which class numbers can be too."""
    steps = STEPS + max((each.analyzer.size // code.hop for each in model.frontend.audio.values()), default=0)
    state, numbers = 0, []
    for _ in range(steps * code.hop):
        numbers.append(state := (state * FACTOR + INCREMENT) % 2**32)
    noise = np.reshape(numbers, (steps, code.hop))
    if code.takes_samples:
        value = "((int32_t)(noise >> 18) - 8192) >> step / 8 % 4"
        samples = (((noise >> 18) - 8192) >> np.arange(steps)[:, None] // 8 % 4).astype(np.int16)
        batch = model.frontend.batch([model.frontend.item(as_floats(samples.reshape(-1)))])
        output = streamed(model, np.hstack([each.unpad()[0] for each in batch.inputs.values()]), samples)
    else:
        value, output = "noise >> 31", streamed(model, (noise >> 31).astype(np.float32), None)
    wanted = output[-1, :VALUES]
    # A feature that rounds the other way moves an int8 model's logits by a step or two.
    is_rough, has_logits = code.takes_samples and model.params.is_int8, model.decoder.gives_probabilities
    if has_logits and not model.task.gives_audio:
        factor = 3 if is_rough else 1.02
        limits = wanted / factor - 1e-30, wanted * factor + 1e-30
    else:
        margin = (0.2 if is_rough else 0.005) * np.abs(output[-1]).max() + 1e-6
        limits = wanted - margin, wanted + margin
    lowest, highest = (", ".join(text.number(x, True) for x in limit) for limit in limits)
    return TEMPLATE.format(
        lowest=lowest, highest=highest, steps=steps, factor=FACTOR, increment=INCREMENT, value=value, count=len(wanted)
    )
