"""Generates text from a language model."""

import math
import unicodedata
from typing import Any

import numpy as np

from nervpy.advice import command
from nervpy.data.inputs.symbols import UNKNOWN
from nervpy.errors import NervpyError
from nervpy.files import PathLike
from nervpy.runtime.model import Model, as_model


def sample(
    model: PathLike | Model, prompt: str = "", *, length: int = 300, temperature: float = 1.0, seed: int = 0
) -> str:
    """The prompt, as the start of a line, and `length` more characters. A temperature of 0 takes the likeliest."""
    model = as_model(model)
    task: Any = model.task
    if not task.generates_text:
        raise NervpyError(f"{model.recipe.name} is not a language model; use {command('predict')} with it")
    if length < 0 or seed < 0 or not 0 <= temperature < math.inf:
        raise NervpyError("the length, the temperature and the seed cannot be negative")
    classes = task.target.classes
    stream = model.stream()
    rng = np.random.default_rng(seed)
    prompt = unicodedata.normalize("NFC", prompt)
    if strangers := sorted(set(prompt) - set(classes)):
        raise NervpyError(f"the prompt has characters that the training text lacks: {''.join(strangers)!r}")
    seen = np.array([name != UNKNOWN or count > 0 for name, count in zip(classes, task.target.counts)])
    # Training carries the state through the text, so a model seldom learns to read a first character from zeros.
    fed = "\n" + prompt if "\n" in classes else prompt or classes[int(np.argmax(task.target.counts))]
    added = []
    for _ in range(length):
        if not len(output := stream.push(task.target.numbers(fed))):
            raise NervpyError("the model looks ahead at the text that it is to predict, so it cannot generate")
        probabilities = task.probabilities(output[-1:])[0].astype(np.float64) * seen
        weights = (probabilities / probabilities.max()) ** (1 / temperature if temperature else math.inf)
        added.append(fed := classes[rng.choice(len(classes), p=weights / weights.sum())])
    return prompt + "".join(added)
