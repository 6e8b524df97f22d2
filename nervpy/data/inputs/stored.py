"""Inputs that a corpus has ready: features, i-vectors and alignments."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

from nervpy.cumat import Matrix
from nervpy.data.augment import FeatureAugmenter
from nervpy.data.inputs.base import FrameInput, GivenFrameSettings
from nervpy.data.inputs.symbols import Classes, LabelInput
from nervpy.data.mel import with_deltas
from nervpy.data.sequences import Sequences
from nervpy.data.utterance import Utterance, spread_over
from nervpy.errors import NervpyError
from nervpy.validation import Count, Positive

LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(GivenFrameSettings):
    deltas: Annotated[int, Ge(0), Le(4)] = 0  # the order
    shift_ms: Positive = 10  # for reports alone


class FeaturesInput(FrameInput):
    Settings: ClassVar[Any] = FeatureSettings

    def __init__(self, name: str, settings: GivenFrameSettings) -> None:
        super().__init__(name, settings)
        self.deltas = getattr(settings, "deltas", 0)
        self.look_ahead += 2 * self.deltas

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        """The commonest width counts, so that one odd utterance is the one reported."""
        widths = Counter[int]()
        for utterance in spread_over(splits["train"]):
            with suppress(NervpyError):
                widths.update(self._stored(utterance).shape[1:])
        width = widths.most_common(1)[0][0] if widths else self._stored(splits["train"][0]).shape[1]
        self.set_columns((self.settings.columns or width) * (self.deltas + 1))

    def encode(self, utterance: Utterance) -> Matrix:
        frames = self._stored(utterance)
        width = self.columns // (self.deltas + 1)
        if frames.ndim != 2 or frames.shape[1] != width or not len(frames) or frames.dtype.kind not in "biuf":
            raise NervpyError(f"its {self.source} must be frames x {width}, not {' x '.join(map(str, frames.shape))}")
        if not -LARGEST <= frames.min() <= frames.max() <= LARGEST:
            raise NervpyError(f"its {self.source} hold values that are NaN or infinite")
        return frames.astype(np.float32, copy=False)

    def derive(self, batch: Sequences, augmenter: FeatureAugmenter | None) -> Sequences:
        return with_deltas(batch, self.deltas)

    def _stored(self, utterance: Utterance) -> Matrix:
        given = utterance.arrays.get(self.name)
        return np.atleast_2d(utterance.stored[self.source].read() if given is None else given)


@dataclass(frozen=True, kw_only=True)
class IVectorSettings(GivenFrameSettings):
    period: Count = 10  # frames for each row of online i-vectors


class IVectorInput(FeaturesInput):
    """A vector for the utterance or its speaker, or a row for every `period` frames, repeated for each frame."""

    Settings = IVectorSettings
    follows_frames = True

    def frames_covered(self, rows: int, frames: int) -> int:
        return frames if rows == 1 or abs(rows - frames / self.settings.period) < 2 else rows * self.settings.period

    def fitted(self, item: Matrix, frames: int) -> Matrix:
        return np.asarray(item.take(np.arange(frames) // self.settings.period, 0, mode="clip"))


@dataclass(frozen=True, kw_only=True)
class AlignmentSettings:
    source: str
    classes: Classes = None


class AlignmentInput(LabelInput):
    """A class for each frame: Kaldi's numbers, below the stated count, or an MLF's names."""

    Settings = AlignmentSettings
    follows_frames = True
    can_be_chained = True

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        stated = self.settings.classes
        names = Counter[str]()
        counts = np.zeros(stated if isinstance(stated, int) else 0, np.int64)
        for labels in _readable(splits["train"]):
            if labels.dtype == object:
                names.update(labels.tolist())
            elif not isinstance(stated, int):
                advice = f'state their number, as in {self.name} = {{ source = "alignment", classes = 3001 }}'
                raise NervpyError(f"Kaldi's alignments do not say how many classes there are; {advice}")
            else:
                with suppress(NervpyError):  # it is reported with the other bad utterances
                    counts += np.bincount(self._numbered(labels, stated), minlength=stated)
        classes = self.choose_classes(names)
        totals = [names[name] for name in classes] if names else counts.tolist()
        self.restore({"classes": classes, "counts": totals, "per_frame": True})

    def declare(self) -> None:
        super().declare()
        self.per_frame = True

    def encode(self, utterance: Utterance) -> Matrix:
        labels = utterance.stored[self.source].read()
        if labels.dtype == object:
            return self.numbers(labels.tolist())
        return self._numbered(labels, len(self.classes)).astype(np.float32)[:, None]

    def _numbered(self, labels: Matrix, classes: int) -> Matrix:
        has_fractions = labels.dtype.kind == "f" and not np.array_equal(labels, labels.round())
        if labels.ndim != 1 or not len(labels) or has_fractions:
            raise NervpyError(f"its alignment must be a whole number for each frame, not {labels.dtype} {labels.shape}")
        if not 0 <= labels.min() <= labels.max() < classes:
            advice = (
                "Kaldi's ali.*.gz hold transition ids, so convert them with ali-to-pdf or ali-to-phones --per-frame"
            )
            found = f"labels from {labels.min()} to {labels.max()}"
            raise NervpyError(f"its alignment has {found}, but {self.name} has {classes} classes; {advice}")
        return labels.astype(np.intp, copy=False)


def _readable(utterances: Sequence[Utterance]) -> Iterator[Matrix]:
    for utterance in utterances:
        with suppress(NervpyError):  # it is reported with the other bad utterances
            if len(labels := utterance.stored["alignment"].read()):
                yield labels
