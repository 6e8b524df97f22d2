"""A model of text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nervpy.data.dataset import Dataset
from nervpy.tasks.base import Outputs, SymbolTask, register_task
from nervpy.tasks.reading.mistakes import Mistake

CONTEXT = 20  # characters before a mistake


@register_task("language")
class LanguageModel(SymbolTask):
    """Each frame gives the probabilities of the next character."""

    template = "charlm"
    generates_text = True

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        return {"mistakes": self._wrong_characters(data, outputs)} if in_detail else {}

    def _wrong_characters(self, data: Dataset, outputs: Outputs) -> Iterator[Mistake]:
        """The greatest surprises are the worst."""
        for index, output in outputs:
            utterance, probabilities = data.utterances[index], self.probabilities(output)
            text, wanted = "".join(self.target.symbols(utterance)), data.item(self.target.name, index)[:, 0].astype(int)
            found = probabilities.argmax(1)
            for k in np.flatnonzero(found != wanted).tolist():
                before, row = text[max(0, k + 1 - CONTEXT) : k + 1], probabilities[k]
                reference, result = f"{before}[{text[k + 1]}]", f"{before}[{self.target.classes[found[k]]}]"
                yield Mistake(utterance, reference, result, (-row[wanted[k]],), k + 1, confidence=float(row[found[k]]))
