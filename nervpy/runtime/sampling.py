"""Generates text from a language model."""

import math
import unicodedata

import numpy as np

from nervpy.data.sequences import Batch, Sequences
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.runtime.model import Model, load
from nervpy.runtime.tasks import LanguageModel

CONTEXT = 512  # characters that a model sees at each step, if it cannot carry its state


def sample(
    model: PathLike | Model, prompt: str = "", *, length: int = 300, temperature: float = 1.0, seed: int = 0
) -> str:
    """The prompt and `length` more characters. A temperature of 0 always takes the likeliest one."""
    model = model if isinstance(model, Model) else load(model)
    if not isinstance(task := model.task, LanguageModel):
        raise NervpyError(f"{model.recipe.name} is not a language model; use `nervpy predict` with it")
    if length < 0 or seed < 0 or not 0 <= temperature < math.inf:
        raise NervpyError("the length, the temperature and the seed cannot be negative")
    classes, network, rng = task.target.classes, model.network("decode"), np.random.default_rng(seed)
    prompt = unicodedata.normalize("NFC", prompt)
    if strangers := sorted(set(prompt) - set(classes)):
        raise NervpyError(f"the prompt has characters that the training text lacks: {''.join(strangers)!r}")
    seen = np.array(task.target.counts) > 0  # leaves out the stand-in for unknown characters
    history = list(prompt or ("\n" if "\n" in classes else classes[int(np.argmax(task.target.counts))]))
    carries_state = all(layer.carries_state for layer in network.dag.leaves() if layer.has_memory)
    start, fed = len(history), 0
    for _ in range(length):
        frames = Sequences.pad([task.target.numbers(history[fed:])])
        output = network.run(
            Batch(dict.fromkeys(network.graph.inputs, frames), np.array([fed == 0 or not carries_state]))
        )[0]
        fed = len(history) if carries_state else max(0, len(history) + 1 - CONTEXT)
        probabilities = task.probabilities(output[-1:])[0].astype(np.float64) * seen
        weights = (probabilities / probabilities.max()) ** (1 / temperature if temperature else math.inf)
        history.append(classes[rng.choice(len(classes), p=weights / weights.sum())])
    return prompt + "".join(history[start:])
