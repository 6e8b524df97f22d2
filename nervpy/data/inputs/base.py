"""What all inputs have in common."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data import speakers
from nervpy.data.augment import FeatureAugmenter
from nervpy.data.normalize import Normalization, Normalizer
from nervpy.data.scenes.labels import Timing, follow_takes
from nervpy.data.sequences import Sequences
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError
from nervpy.validation import Count, NotNegative, Reach, to_table


class Input:
    """Its `state` is what it has learnt from the training set, and goes into the checkpoint."""

    Settings: ClassVar[Any]
    width = 1
    look_ahead: float = 0
    follows_frames = False  # whether it is fitted to the frames of the features
    can_be_chained = False  # whether `in_scene` can take several utterances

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

    def declare(self) -> None:
        """In place of `survey` and `fit`, where there is no corpus: take all from the settings."""

    def encode(self, utterance: Utterance) -> Matrix:
        """Frames x columns. A fault in the utterance is a NervpyError."""
        raise NotImplementedError

    def frames_covered(self, rows: int, frames: int) -> int:
        """By so many encoded rows, beside features of so many frames."""
        return rows

    def fitted(self, item: Matrix, frames: int) -> Matrix:
        return item[:frames]

    def in_scene(self, items: Sequence[Matrix], timing: Timing) -> Matrix:
        """From the encoded utterances that are heard in a scene."""
        return follow_takes(items, timing)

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
    splice: Reach = 0  # frames on each side; unlike the layer, this comes before frames are shuffled
    label_delay: Reach = 0  # frames that the model hears before it must label one
    speaker_variance: bool = False  # for "speaker"


@dataclass(frozen=True, kw_only=True)
class GivenFrameSettings(FrameSettings):
    columns: Count | None = None  # by default, as in the corpus


class FrameInput(Input):
    """Real-valued frames, which are normalised and then spliced."""

    columns = 0  # before splicing
    bins = 0  # that frequency masks cover; none where masks make no sense

    def __init__(self, name: str, settings: FrameSettings) -> None:
        super().__init__(name, settings)
        self.normalizer = Normalizer(settings.normalize, settings.prior_frames)
        self.offsets = range(settings.label_delay - settings.splice, settings.label_delay + settings.splice + 1)
        self.look_ahead = np.inf if settings.normalize in ("utterance", "speaker") else self.offsets[-1]

    def set_columns(self, columns: int) -> None:
        self.columns = columns
        self.width = columns * (2 * self.settings.splice + 1)

    def declare(self) -> None:
        if self.settings.normalize != "none":
            raise NervpyError('there are no statistics to normalise with; set normalize = "none", or point at a corpus')
        if hasattr(self.settings, "columns"):
            if not self.settings.columns:
                raise NervpyError("its width must be stated, as in columns = 40")
            self.set_columns(self.settings.columns * (1 + getattr(self.settings, "deltas", 0)))

    def derive(self, batch: Sequences, augmenter: FeatureAugmenter | None) -> Sequences:
        """The features before normalisation."""
        return batch

    def fit(self, batches: Iterable[Sequences]) -> None:
        self.normalizer.fit(self.derive(batch, None) for batch in batches)

    def as_own_speaker(self, item: Matrix) -> Matrix:
        """Encoded frames whose speaker is not known."""
        if self.settings.normalize != "speaker":
            return item
        mean, scale = speakers.mean_and_scale(speakers.statistics(item), item.shape[1], self.settings.speaker_variance)
        return np.asarray((item - mean) * scale)

    def finish(self, batch: Sequences, augmenter: FeatureAugmenter | None = None) -> Sequences:
        batch = self.normalizer(self.derive(batch, augmenter), in_bulk=bool(augmenter))  # training has loaded Numba
        if augmenter and self.bins and self.source == "audio":
            augmenter.mask(batch, self.bins)
        return self.spliced(batch)

    def spliced(self, batch: Sequences) -> Sequences:
        if self.offsets != range(1):
            return batch._replace(values=batch.context(self.offsets).reshape(*batch.values.shape[:2], -1))
        return batch

    def state(self) -> dict[str, Any]:
        statistics = {name: getattr(self.normalizer, name) for name in ("mean", "deviation")}
        return {"columns": self.columns} | {name: row.tolist() for name, row in statistics.items() if row is not None}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.set_columns(state["columns"])
        if "mean" in state:
            self.normalizer.mean, self.normalizer.deviation = np.array([state["mean"], state["deviation"]], np.float32)
