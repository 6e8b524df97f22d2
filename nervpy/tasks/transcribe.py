"""Speech to text, with CTC."""

import itertools
from typing import Any

from nervpy.core import Description
from nervpy.cumat import Value, equal, where
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.symbols import TranscriptInput
from nervpy.parallel import ranks
from nervpy.tasks.answers import NO_CLASS, Answer, largest_column
from nervpy.tasks.base import Draft, Found, Outputs, SymbolTask, register_task
from nervpy.tasks.reading import metrics
from nervpy.tasks.reading.decoders import BLANK
from nervpy.tasks.reading.readings import Reading, TextReading


@register_task("transcribe")
class Transcription(SymbolTask):
    target: TranscriptInput
    target_kind, target_name = TranscriptInput, "a transcript"
    target_sources = ("transcript",)

    @classmethod
    def draft(cls, found: Found) -> Draft:
        stride = 3 if found.units == "words" else 2
        return Draft(
            purpose=f"Transcribes speech into {found.units}, with CTC.",
            target="text",
            input=f'text = {{ source = "transcript", units = "{found.units}" }}',
            main=f"splice(0, {stride - 1}, stride={stride}) >> 2 * block(hidden) >> affine(text.classes)",
            criterion="ctc()",
        )

    def notes(self) -> dict[str, Any]:
        return {"blank": BLANK, "units": self.target.settings.units}

    def describe_answers(self, d: Description, output: Value) -> list[Answer]:
        before, best = (
            d.state(0, BLANK),
            largest_column(output if output.width > 1 else self.described_probabilities(output)),
        )
        token = where(equal(d.carry(before, best), before), NO_CLASS, where(equal(best, BLANK), NO_CLASS, best))
        return [
            Answer("token", token, "The class that the last step added to the greedy transcript, or -1.", is_event=True)
        ]

    def reading(self) -> Reading:
        return TextReading(self.target, self.probabilities, self.model.recipe.model.beam)

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        target = self.target

        def spoken(index: int) -> str:
            texts = (target.text(target.symbols(data.utterances[k])) for k in data.members(index))
            return (" " if " " in target.classes or target.settings.units == "words" else "").join(filter(None, texts))

        pairs = [(spoken(k), self.interpret(y, None)["text"]) for k, y in outputs]
        pairs = list(itertools.chain(*ranks.gathered(pairs)))
        words = metrics.error_rate((reference.split(), found.split()) for reference, found in pairs)
        spoken_words = sum(len(reference.split()) for reference, _ in pairs)
        return {"wer": words, "cer": metrics.error_rate(pairs), "errors": round(words * max(spoken_words, 1))}
