"""Speech to text with a model that gives each frame a phone, through the same search as CTC's."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Matrix, Value
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.stored import AlignmentInput
from nervpy.data.inputs.transcript import TranscriptInput, TranscriptSettings
from nervpy.tasks.answers import Answer
from nervpy.tasks.base import TaskModel, register_task
from nervpy.tasks.transcribe import Transcription

SILENCE = "sil"


@register_task("hybrid")
class HybridRecognition(Transcription):
    """Its scores are posteriors over priors, and silence takes the place of the blank."""

    target_kind, target_name = AlignmentInput, "frame labels"  # type: ignore[assignment]
    target_sources = ()
    weight_scale = 8  # a phone's evidence is counted in each of its frames
    unit_cost = 6.0
    usual_beam = 64  # its frames are less sure than CTC's

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        has_phones = model.recipe.model.lexicon and SILENCE in map(str.lower, model.labels)
        return super().needs(model) or (None if has_phones else f"model.lexicon, and phones with {SILENCE} as classes")

    def notes(self) -> dict[str, Any]:
        return {}

    def describe_answers(self, d: Description, output: Value) -> Sequence[Answer]:
        return ()

    @cached_property
    def units(self) -> TranscriptInput:
        phones = [self.target.classes[k] for k in self._columns[1:]]
        settings = TranscriptSettings(source="transcript", units="phones", normalize_text=True, classes=phones)
        (units := TranscriptInput("", settings)).declare()
        units.carried = self.target.carried
        return units

    def log_scorer(self) -> Callable[[Matrix], Matrix]:
        likelihoods = self.scorer("log-likelihoods")

        def log_scores(output: Matrix) -> Matrix:
            scores = likelihoods(output)[:, self._columns]
            return scores - np.logaddexp.reduce(scores, 1, keepdims=True)

        return log_scores

    def prepare_epoch(self, data: Dataset, epoch: int) -> None:
        self.units.sentences = self.units.sentences or list(map(self.units.words, data.utterances))
        super().prepare_epoch(data, epoch)

    @cached_property
    def _columns(self) -> list[int]:
        """With silence first."""
        return sorted(range(len(self.target.classes)), key=lambda k: self.target.classes[k].lower() != SILENCE)
