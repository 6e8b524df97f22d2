"""Frames that come as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.inputs.base import FrameInput, GivenFrameSettings
from nervpy.data.normalize import Normalization
from nervpy.data.utterance import Utterance
from nervpy.errors import NervpyError


@dataclass(frozen=True, kw_only=True)
class ArraySettings(GivenFrameSettings):
    normalize: Normalization = "none"  # an array may be a target, whose units must stay


class ArrayInput(FrameInput):
    """An utterance's array is frames x columns. A vector or a number is a single frame."""

    Settings = ArraySettings

    def survey(self, splits: Mapping[str, Sequence[Utterance]]) -> None:
        self.set_columns(self.settings.columns or np.atleast_2d(splits["train"][0].arrays[self.name]).shape[-1])

    def encode(self, utterance: Utterance) -> Matrix:
        frames = np.atleast_2d(utterance.arrays[self.name])
        if frames.dtype.kind not in "biuf" or frames.ndim > 2 or frames.shape[1] != self.columns or not frames.size:
            raise NervpyError(
                f"{self.name} must be numbers, frames x {self.columns}, not {frames.dtype} {frames.shape}"
            )
        if not np.abs(frames).max() <= np.finfo(np.float32).max:
            raise NervpyError(f"{self.name} holds values that are NaN or infinite")
        return frames
