"""A recipe's [data.scenes] table."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from nervpy.data.noise import Probability
from nervpy.validation import Whole, check_range

Pause = Annotated[float, Ge(1), Le(60_000)]
Decibels = Annotated[float, Ge(-100), Le(200)]


@dataclass(frozen=True, kw_only=True)
class SceneSettings:
    pauses: Probability = 0.5  # of one at each place: before, between and after the recordings
    pause_ms: tuple[Pause, Pause] = (30.0, 2000.0)  # each doubling of the length is equally likely
    silence: Probability = 0.25  # that a pause is digital silence
    floor_snr: tuple[Decibels, Decibels] = (-5.0, 45.0)  # of the speech over the floor of a pause
    background: Probability = 0.5  # that one floor runs through the whole scene, under the speech too
    background_snr: tuple[Decibels, Decibels] = (10.0, 45.0)
    chain: Probability = 0.25  # that another utterance follows, where the labels allow it
    seed: Whole = 0  # for validation and test scenes

    def __post_init__(self) -> None:
        for name in ("pause_ms", "floor_snr", "background_snr"):
            check_range(name, getattr(self, name))
