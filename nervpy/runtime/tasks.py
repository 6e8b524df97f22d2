"""What a model's output means. That follows from the input that its first criterion is trained towards."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.dataset import Dataset
from nervpy.data.inputs import Input
from nervpy.data.inputs.audio import MagnitudeInput
from nervpy.data.inputs.symbols import LabelInput, SymbolInput, TranscriptInput
from nervpy.errors import NervpyError, unknown
from nervpy.parallel import ranks
from nervpy.runtime import metrics
from nervpy.runtime.readings import LabelReading, PeakReading, Reading, TextReading

Outputs = Iterable[tuple[int, Matrix]]  # an utterance's index in its data set, and the decode graph's frames

CONFUSIONS_LISTED = 5
MATRIX_CLASSES = 40
SCORES = ("posteriors", "log-posteriors", "log-likelihoods")


class Task:
    """Frames that stand for themselves, as in regression."""

    def interpret(self, output: Matrix, samples: Matrix | None) -> dict[str, Any]:
        reading = self.reading()
        reading.push(output)
        return reading.result() or {"frames": output}

    @property
    def labels_frames(self) -> bool:
        return False

    def reading(self) -> Reading:
        return Reading()

    def frame_labels(self, output: Matrix) -> list[str]:
        """Empty, unless the task `labels_frames`."""
        return []

    def scorer(self, kind: str) -> Callable[[Matrix], Matrix]:
        """From output frames to what `predict` writes."""
        if kind not in SCORES:
            raise unknown("kind of scores", kind, SCORES)
        if kind != "posteriors":
            raise NervpyError(f"this model's outputs are not classes, so it has no {kind}")
        return lambda output: output

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        """Figures beyond the criteria's. `outputs` is lazy, so a task that does not read it costs nothing."""
        return {}

    def score_files(self, path: Path) -> dict[str, Any] | None:
        """For a task with a form of test data of its own: the scores, if `path` is in that form."""
        return None

    def tune(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        """Keys of the recipe that training should choose, given the detailed scores on the validation set."""
        return {}


class SymbolTask(Task):
    def __init__(self, target: SymbolInput, gives_probabilities: bool) -> None:
        self.target, self.gives_probabilities = target, gives_probabilities

    def probabilities(self, output: Matrix) -> Matrix:
        """Frames x classes. A single column is taken for the second of two classes."""
        if output.shape[1] == 1:
            output = np.hstack([1 - output if self.gives_probabilities else 0 * output, output])
        if self.gives_probabilities:
            return output
        weights: Matrix = np.exp(output - output.max(1, keepdims=True))
        return np.asarray(weights / weights.sum(1, keepdims=True))

    def scorer(self, kind: str) -> Callable[[Matrix], Matrix]:
        """A log-likelihood is the log posterior less the log prior. An unseen class keeps its log posterior."""
        if kind not in SCORES[1:]:
            return self.probabilities if kind == "posteriors" else super().scorer(kind)
        counts = np.array(self.target.counts, np.float64)
        if kind == "log-likelihoods" and not counts.any():
            raise NervpyError("the model has no class counts to take priors from; import it with its corpus at hand")
        priors = np.where(counts > 0, counts / counts.sum(), 1) if kind == "log-likelihoods" else np.ones(1)
        log_priors = np.log(priors).astype(np.float32)
        least = np.finfo(np.float32).tiny
        return lambda output: np.log(np.maximum(self.probabilities(output), least)) - log_priors


class Classification(SymbolTask):
    """If the graph gives several frames, the utterance's label is the one with the highest mean probability."""

    target: LabelInput
    stride: float = 1  # of the decode graph

    @property
    def labels_frames(self) -> bool:
        return self.target.per_frame

    def reading(self) -> Reading:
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
        numbers = {name: number for number, name in enumerate(self.target.classes)}
        for index, output in outputs:
            frames = self.probabilities(output)
            if self.target.per_frame:
                wanted = data.item(self.target.name, index)[:, 0].astype(int)
                is_subsampled = len(wanted) > len(frames) and math.isfinite(self.stride)
                wanted = wanted[:: int(self.stride)] if is_subsampled else wanted
                found = frames.argmax(1)
            else:
                wanted = self.target.encode(data.utterances[index])[:, 0].astype(int)
                found = np.array([numbers[self.interpret(output, None)["label"]]])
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
        }

    def _matrix(self, pairs: Counter[tuple[int, int]]) -> dict[str, Any]:
        """Counts by label and prediction, for the classes that are commonest in training."""
        classes = self.target.classes
        shown = sorted(sorted(range(len(classes)), key=lambda k: -self.target.counts[k])[:MATRIX_CLASSES])
        return {
            "labels": [classes[k] for k in shown],
            "counts": [[pairs[a, b] for b in shown] for a in shown],
            "classes": len(classes),
        }


class Transcription(SymbolTask):
    target: TranscriptInput
    beam = 1

    def reading(self) -> Reading:
        return TextReading(self.target, self.probabilities, self.beam)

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


class LanguageModel(SymbolTask):
    """Each frame gives the probabilities of the next character."""


class Enhancement(Task):
    """The output is a mask for the noisy spectrum, or the clean magnitudes. The noisy phase is kept."""

    def __init__(self, target: MagnitudeInput, is_mask: bool) -> None:
        self.target, self.is_mask = target, is_mask

    def interpret(self, output: Matrix, samples: Matrix | None) -> dict[str, Any]:
        if samples is None:
            return super().interpret(output, samples)
        stft = self.target.analyzer
        audio = stft.inverse(self.cleaned(output, stft.forward(samples)), len(samples))
        return {"audio": audio, "sample_rate": self.target.sample_rate}

    def cleaned(self, output: Matrix, noisy: Matrix) -> Matrix:
        return np.asarray(output * noisy if self.is_mask else np.maximum(output, 0) * np.exp(1j * np.angle(noisy)))

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        before, after = [], []
        for index, mask in outputs:
            ((noisy, clean, _),) = data.scenes([index], with_clean=True)
            before.append(metrics.si_sdr(noisy, clean))
            after.append(metrics.si_sdr(self.interpret(mask, noisy)["audio"], clean))
        before, after = (list(itertools.chain(*ranks.gathered(each))) for each in (before, after))
        return {"si_sdr": float(np.mean(after)), "si_sdr_gain": float(np.mean(after) - np.mean(before))}


def task_for(target: Input | None, width: int, gives_probabilities: bool, is_mask: bool) -> Task:
    """`width` is that of the decode graph's output. One that does not suit the target just gives frames."""
    if isinstance(target, MagnitudeInput) and target.source == "clean" and width == target.columns:
        in_own_units = (target.settings.features, target.settings.normalize) == ("magnitude", "none")
        return Enhancement(target, is_mask) if is_mask or in_own_units else Task()
    if isinstance(target, SymbolInput) and max(width, 2) == len(target.classes):
        kinds = {LabelInput: Classification, TranscriptInput: Transcription}
        kind = next((task for made_by, task in kinds.items() if isinstance(target, made_by)), LanguageModel)
        return kind(target, gives_probabilities)
    return Task()
