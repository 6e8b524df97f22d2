"""What all inputs have in common."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.augment import FeatureAugmenter
from nervpy.data.normalize import Normalization, Normalizer
from nervpy.data.sequences import Sequences
from nervpy.data.utterance import Utterance
from nervpy.validation import NotNegative, Whole, to_table


class Input:
    """Its `state` is what it has learnt from the training set, and goes into the checkpoint."""

    Settings: ClassVar[Any]
    width = 1
    look_ahead: float = 0

    def __init__(self, name: str, settings: Any) -> None:
        self.name, self.settings = name, settings
        self.source: str = settings.source

    def table(self) -> dict[str, Any]:
        """Its settings, defaults included."""
        return to_table(self.settings)

    def attributes(self) -> dict[str, int]:
        """What a recipe's layers may read, as in `label.classes`."""
        return {"width": self.width}

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        """Learn what can be learnt without reading audio, such as the classes."""

    def encode(self, utterance: Utterance) -> Matrix:
        """Frames x columns. A fault in the utterance is a NervpyError."""
        raise NotImplementedError

    def fit(self, batches: Iterable[Sequences]) -> None:
        """Learn statistics from the encoded training set."""

    def finish(self, batch: Sequences, augmenter: FeatureAugmenter | None = None) -> Sequences:
        """From a batch of encoded utterances to what the graph takes."""
        return batch

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The reverse of `state`."""


@dataclass(frozen=True, kw_only=True)
class FrameSettings:
    source: str
    normalize: Normalization = "global"
    prior_frames: NotNegative = 50.0  # for "running"
    splice: Whole = 0  # frames on each side; unlike the layer, this comes before frames are shuffled


class FrameInput(Input):
    """Real-valued frames, which are normalised and then spliced."""

    columns = 0  # before splicing
    bins = 0  # that frequency masks cover; none where masks make no sense

    def __init__(self, name: str, settings: FrameSettings) -> None:
        super().__init__(name, settings)
        self.normalizer = Normalizer(settings.normalize, settings.prior_frames)
        self.look_ahead = np.inf if settings.normalize == "utterance" else settings.splice

    def set_columns(self, columns: int) -> None:
        self.columns, self.width = columns, columns * (2 * self.settings.splice + 1)

    def derive(self, batch: Sequences, augmenter: FeatureAugmenter | None) -> Sequences:
        """The features before normalisation."""
        return batch

    def fit(self, batches: Iterable[Sequences]) -> None:
        self.normalizer.fit(self.derive(batch, None) for batch in batches)

    def finish(self, batch: Sequences, augmenter: FeatureAugmenter | None = None) -> Sequences:
        batch = self.normalizer(self.derive(batch, augmenter))
        if augmenter and self.bins and self.source == "audio":
            augmenter.mask(batch, self.bins)
        return self.spliced(batch)

    def spliced(self, batch: Sequences) -> Sequences:
        if reach := self.settings.splice:
            return batch._replace(values=batch.context(range(-reach, reach + 1)).reshape(*batch.values.shape[:2], -1))
        return batch

    def state(self) -> dict[str, Any]:
        statistics = {name: getattr(self.normalizer, name) for name in ("mean", "deviation")}
        return {"columns": self.columns} | {name: row.tolist() for name, row in statistics.items() if row is not None}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.set_columns(state["columns"])
        if "mean" in state:
            self.normalizer.mean, self.normalizer.deviation = np.array([state["mean"], state["deviation"]], np.float32)
