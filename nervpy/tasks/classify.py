"""A label for each utterance, or for each frame."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nervpy.core import Description
from nervpy.cumat import Matrix, Value
from nervpy.data.dataset import Dataset
from nervpy.data.inputs.symbols import LabelInput
from nervpy.data.utterance import Utterance
from nervpy.parallel import ranks
from nervpy.tasks.answers import Answer
from nervpy.tasks.base import Draft, Effort, Found, Outputs, SymbolTask, TaskModel, register_task
from nervpy.tasks.reading.mistakes import Mistake, wrong_runs
from nervpy.tasks.reading.readings import LabelReading, PeakReading

CONFUSIONS_LISTED = 5
MATRIX_CLASSES = 40

WORD_SECONDS = 3.5  # a recording of up to this length is taken to hold a word or a short phrase
WORD_LAYERS = """\
# Convolutions that hear 0.9 s suit new voices better than a recurrent layer, and few bins leave out a voice's pitch.
# Where a class shows only over longer than that, put lstm(hidden) before max_pool.
"block(k, s, d)" = "conv1d(hidden, k, stride=s, dilation=d, bias=false) >> batch_norm() >> relu()"
"residual(d)" = "(_, block(3, 1, d) >> dropout(0.25)) >> add()"
body = "2 * block(4, 2, 1) >> residual(1) >> residual(2) >> residual(3) >> residual(4)\""""


@register_task("classify")
class Classification(SymbolTask):
    """If the graph gives several frames, the utterance's label is the one with the highest mean probability."""

    target: LabelInput
    target_kind, target_name = LabelInput, "labels"
    target_sources = ("label", "alignment")
    ranked_by = ("utterance_accuracy", "accuracy")

    def __init__(self, model: TaskModel) -> None:
        super().__init__(model)
        self.stride = model.decoder.stride

    @property
    def labels_frames(self) -> bool:  # type: ignore[override]
        return self.target.per_frame

    @classmethod
    def draft(cls, found: Found) -> Draft:
        if "alignment" not in found.sources:
            if found.seconds and found.seconds <= WORD_SECONDS:
                return _for_words(found)
            return Draft(
                purpose="Gives each utterance one label.",
                target="label",
                input='label = { source = "label" }',
                main="splice(0, 3, stride=4) >> 2 * block(hidden) >> max_pool() >> affine(label.classes)",
                criterion="softmax_ce(smoothing=0.02)",
            )
        advice = (
            "# Make `classes` the number of pdfs in your tree. Kaldi's own ali.*.gz must go through ali-to-pdf first."
        )
        stated = f'{advice}\nstate = {{ source = "alignment", classes = {found.classes} }}'
        return Draft(
            purpose="An acoustic model that labels each frame.",
            target="state",
            input=stated if found.classes else 'state = { source = "alignment" }',
            main="2 * block(hidden) >> affine(state.classes)",
            criterion="softmax_ce()",
            feature_options=", label_delay = 5",
        )

    def describe_answers(self, d: Description, output: Value) -> list[Answer]:
        return self.reading().described(d, self.described_probabilities(output))

    def reading(self) -> LabelReading:
        if self.target.pause:
            return PeakReading(self.target.classes, self.probabilities, self.target.pause)
        return LabelReading(self.target.classes, self.probabilities, math.isinf(self.stride))

    def frame_labels(self, output: Matrix) -> list[str]:
        return [self.target.classes[k] for k in self.probabilities(output).argmax(1)] if self.labels_frames else []

    def interpret(self, output: Matrix, samples: Matrix | None) -> dict[str, Any]:
        result = super().interpret(output, samples)
        return result | {"labels": self.frame_labels(output)} if self.labels_frames else result

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        if not in_detail:
            return {}
        pairs: Counter[tuple[int, int]] = Counter()
        is_averaged = False
        mistakes: list[Iterable[Mistake]] = []
        numbers = {name: number for number, name in enumerate(self.target.classes)}
        for index, output in outputs:
            frames = self.probabilities(output)
            if self.target.per_frame:
                wanted = data.item(self.target.name, index)[:, 0].astype(int)
                is_subsampled = len(wanted) > len(frames) and math.isfinite(self.stride)
                wanted = wanted[:: int(self.stride)] if is_subsampled else wanted
                found = frames.argmax(1)
                mistakes.append(self._wrong_frames(data.utterances[index], wanted, found))
            else:
                wanted = self.target.encode(data.utterances[index])[:, 0].astype(int)
                result = self.interpret(output, None)
                found = np.array([numbers[result["label"]]])
                if found[0] != wanted[0]:
                    mistakes.append([_wrong_label(data.utterances[index], self.target.classes[wanted[0]], result)])
                is_averaged |= len(frames) > 1
            pairs.update(zip(wanted.tolist(), found.tolist()))
        pairs = sum(ranks.gathered(pairs), Counter())
        is_averaged = any(ranks.gathered(is_averaged))
        names = self.target.classes
        wrong = sorted((-n, *pair) for pair, n in pairs.items() if pair[0] != pair[1])
        accuracy = sum(n for (wanted, found), n in pairs.items() if wanted == found) / pairs.total()
        confusions = [{"label": names[a], "predicted": names[b], "count": -n} for n, a, b in wrong[:CONFUSIONS_LISTED]]
        return {
            "utterance_accuracy" if is_averaged else "accuracy": accuracy,
            "errors": sum(-n for n, _, _ in wrong),
            "confusions": confusions,
            "confusion_matrix": self._matrix(pairs),
            "mistakes": itertools.chain(*mistakes),
        }

    def _wrong_frames(self, utterance: Utterance, wanted: Matrix, found: Matrix) -> Iterator[Mistake]:
        names, shift_ms = self.target.classes, [each.settings.shift_ms for each in self.model.frontend.audio.values()]
        step = (self.stride if math.isfinite(self.stride) else 1) * (shift_ms[0] / 1000 if shift_ms else 1)
        for run in wrong_runs(wanted, found):
            yield Mistake(utterance, names[run.wanted], names[run.found], (run.frames,), run.first * step, run.frames)

    def _matrix(self, pairs: Counter[tuple[int, int]]) -> dict[str, Any]:
        """Counts by label and prediction, for the classes that are commonest in training."""
        classes = self.target.classes
        shown = sorted(sorted(range(len(classes)), key=lambda k: -self.target.counts[k])[:MATRIX_CLASSES])
        return {
            "labels": [classes[k] for k in shown],
            "counts": [[pairs[a, b] for b in shown] for a in shown],
            "classes": len(classes),
        }


def _wrong_label(utterance: Utterance, label: str, result: Mapping[str, Any]) -> Mistake:
    confidence = float(result["probability"])
    return Mistake(utterance, label, result["label"], (confidence,), confidence=confidence, label=label)


def _for_words(found: Found) -> Draft:
    """The bands are about equally wide at either rate."""
    batch_size = min(max(len(found.utterances) // 256 * 8, 8), 64)  # a small corpus needs the steps
    return Draft(
        purpose="Gives each short recording one label.",
        target="label",
        input='label = { source = "label" }',
        main="body >> max_pool() >> affine(label.classes)",
        criterion="softmax_ce(smoothing=0.02)",
        definitions=WORD_LAYERS,
        augment="pace = 0.3\nbend = 0.35                 # mel bins\n",
        hidden=96,
        bins=16 if (found.sample_rate or 0) <= 8000 else 20,
        effort=Effort("muon", lrate=0.01, wcost=0.2, batch_size=batch_size, utterances=200_000),
    )
