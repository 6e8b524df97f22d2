"""Speech to text, with CTC."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Matrix, Value, equal, where
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.transcript import TranscriptInput
from nervpy.tasks.answers import NO_CLASS, Answer, largest_column
from nervpy.tasks.base import Draft, Effort, Found, Outputs, SymbolTask, register_task
from nervpy.tasks.words import errors
from nervpy.tasks.words.reading import TextReading
from nervpy.tasks.words.recognizer import Recognizer
from nervpy.tasks.words.search import BLANK, Weights
from nervpy.tasks.words.vocabulary import vocabulary_of

USUAL_SHIFT_MS = 10  # of features that come ready
# What training tries, the more usual first.
LM_WEIGHTS = 0.5, 0.25, 1.0, 0.0, 1.5, 2.5, 4.0
WORD_BONUSES = 1.0, 0.0, 2.0, -1.0, 3.0, 5.0, -4.0

LAYERS = """\
"front(s)" = "conv1d(hidden, 5, stride=s, causal=false) >> layer_norm() >> relu()"
# The clip bounds the cells however long a pause is.
"block(n)" = "lstm(n, direction=direction, layer_norm=true, cell_clip=4) >> dropout(0.15)"
ahead = "splice(0, 4) >> affine(hidden)"   # with the convolutions, it hears about a quarter of a second ahead
body = "block(hidden) >> ahead >> block(hidden)"\
"""
FROM_TRAINING_TEXT = "lm_order = 3                        # checkpoints then hold the training text's trigrams\n"


@register_task("transcribe")
class Transcription(SymbolTask):
    target: TranscriptInput
    target_kind, target_name = TranscriptInput, "a transcript"
    target_sources: ClassVar[Sequence[str]] = ("transcript",)
    times_words = True
    ranked_by = ("wer",)
    weight_scale, unit_cost, usual_beam = 1, 0.0, 16

    @classmethod
    def draft(cls, found: Found) -> Draft:
        first, second = (3, 1) if found.units == "characters" else (2, 2)  # strides; there are more letters than phones
        decoding = f"lexicon = {found.lexicon}\n" if found.lexicon else ""
        return Draft(
            purpose=f"Transcribes speech into {found.units}, with CTC.",
            target="text",
            input=f'text = {{ source = "transcript", units = "{found.units}", normalize_text = true }}',
            main=f"front({first}) >> front({second}) >> body >> affine(text.classes)",
            criterion="ctc()",
            definitions=LAYERS,
            bins=40 if (found.sample_rate or 0) > 8000 else 28,
            effort=Effort("muon", lrate=0.006, wcost=0.1, batch_size=16, utterances=130_000, most_epochs=120),
            variables='direction = "forward"               # "both" aligns better, but cannot stream\n',
            training='keep_best = "score"                 # word errors still fall when the loss rises\n',
            augment="frequency_masks = 2\ntime_masks = 2\n",
            decoding=decoding + (FROM_TRAINING_TEXT if found.units != "words" else ""),
        )

    def notes(self) -> dict[str, Any]:
        return {"blank": BLANK, "units": self.target.settings.units}

    def describe_answers(self, d: Description, output: Value) -> Sequence[Answer]:
        before, best = (
            d.state(0, BLANK),
            largest_column(output if output.width > 1 else self.described_probabilities(output)),
        )
        token = where(equal(d.carry(before, best), before), NO_CLASS, where(equal(best, BLANK), NO_CLASS, best))
        return [
            Answer("token", token, "The class that the last step added to the greedy transcript, or -1.", is_event=True)
        ]

    @cached_property
    def recognizer(self) -> Recognizer:
        settings, units = self.model.recipe.model, self.units
        vocabulary = vocabulary_of(self.model.recipe, units)
        usual = Weights(self.weight_scale * LM_WEIGHTS[0], WORD_BONUSES[0]) if vocabulary.has_lm else Weights()
        weights = Weights(
            lm_weight=float(usual.lm_weight if settings.lm_weight is None else settings.lm_weight),
            word_bonus=float(usual.word_bonus if settings.word_bonus is None else settings.word_bonus),
            needs_blanks=self.target is units,
            unit_cost=self.unit_cost,
        )
        audio = next(iter(self.model.frontend.audio.values()), None)
        stride = self.model.decoder.stride if np.isfinite(self.model.decoder.stride) else 1
        return Recognizer(
            target=units,
            log_scores=self.log_scorer(),
            vocabulary=vocabulary,
            beam=settings.beam or (self.usual_beam if vocabulary.words else 1),
            weights=weights,
            phrase_margin=settings.phrase_margin,
            frame_seconds=stride * self.shift_seconds,
            endpoint_seconds=settings.endpoint_ms / 1000,
            sample_rate=audio.sample_rate if audio else None,
        )

    @cached_property
    def units(self) -> TranscriptInput:
        return self.target

    @property
    def shift_seconds(self) -> float:
        """From one input frame to the next."""
        return next((each.settings.shift_ms for each in self.model.frontend.audio.values()), USUAL_SHIFT_MS) / 1000

    def log_scorer(self) -> Callable[[Matrix], Matrix]:
        """From output frames to a log score for each of the `units`."""
        return self.scorer("log-posteriors")

    def reading(self) -> TextReading:
        return TextReading(self.recognizer)

    def prepare_epoch(self, data: Dataset, epoch: int) -> None:
        _ = self.recognizer  # so that a fault in its files is found before any training

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        recognizer = self.recognizer
        tunes = in_detail and data.split == "valid" and not data.is_in_scenes and recognizer.vocabulary.has_lm
        outputs = list(outputs) if tunes else outputs
        attempts = _attempts(recognizer, data, outputs)
        scores = errors.scores(attempts, in_detail)
        if in_detail:
            scores["mistakes"] = errors.mistakes(attempts, data.utterances)
        if tunes:
            scores["best_weights"] = _best_weights(recognizer, data, list(outputs), self.weight_scale)
        return scores

    def tune(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        settings, best = self.model.recipe.model, scores.get("best_weights", {})
        return {f"model.{key}": value for key, value in best.items() if getattr(settings, key) is None}


def _attempts(recognizer: Recognizer, data: Dataset, outputs: Outputs) -> list[errors.Attempt]:
    attempts = []
    for index, output in outputs:
        (reading := TextReading(recognizer)).push(output)
        said = [word for k in data.members(index) for word in recognizer.target.words(data.utterances[k])]
        speaker = data.utterances[index].fields.get("speaker")
        result = reading.result()
        starts = tuple(word["start"] for word in result["words"])
        attempts.append(errors.Attempt(index, speaker, recognizer.joint.join(said), result["text"], starts))
    return attempts


def _best_weights(
    recognizer: Recognizer, data: Dataset, outputs: Sequence[tuple[int, Matrix]], scale: float
) -> dict[str, float]:
    """Each in turn, twice. Of equally good ones, the more usual."""
    found: dict[tuple[float, float], int] = {}

    def mistakes(lm_weight: float, word_bonus: float) -> int:
        if (lm_weight, word_bonus) not in found:
            weights = recognizer.weights._replace(lm_weight=lm_weight, word_bonus=word_bonus)
            attempts = _attempts(replace(recognizer, weights=weights), data, outputs)
            found[lm_weight, word_bonus] = errors.scores(attempts, False)["errors"]
        return found[lm_weight, word_bonus]

    weight, bonus = scale * LM_WEIGHTS[0], WORD_BONUSES[0]
    for _ in range(2):
        weight = min((scale * each for each in LM_WEIGHTS), key=partial(mistakes, word_bonus=bonus))
        bonus = min((scale * each for each in WORD_BONUSES), key=partial(mistakes, weight))
    return {"lm_weight": weight, "word_bonus": bonus}
