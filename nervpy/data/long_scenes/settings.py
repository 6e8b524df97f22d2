"""A recipe's [data.long_scenes] table."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

from nervpy.data.augment import Factor
from nervpy.data.noise import Probability
from nervpy.data.scenes.settings import Decibels, Pause
from nervpy.validation import SettingError, Whole, check_range

Minutes = Annotated[float, Gt(0), Le(100_000)]


@dataclass(frozen=True, kw_only=True)
class LongSceneSettings:
    seconds: Annotated[float, Ge(2), Le(600)] = 10.0
    minutes: Minutes = 120.0  # of scenes in an epoch
    held_out_minutes: Minutes = 30.0  # for validation, and for the test
    is_word: bool = False  # whether each recording of data.path holds one word, to be spotted
    words: Probability = 0.25  # of what is said; as many again are near misses
    cut_ms: tuple[Pause, Pause] = (1000.0, 8000.0)  # of speech at a time
    pause_ms: tuple[Pause, Pause] = (100.0, 4000.0)  # each doubling of the length is equally likely
    noisy: Probability = 0.85  # the share of scenes with noise; the others have only a floor, or digital silence
    snr: tuple[Decibels, Decibels] = (-3.0, 25.0)
    rooms: Probability = 0.3
    speed: tuple[Factor, Factor] = (0.85, 1.18)  # of training's voices
    level: tuple[Decibels, Decibels] = (-48.0, -12.0)  # of speech, in dBFS
    clipping: Probability = 0.03
    muted: Probability = 0.0  # that a scene begins with digital silence, out of which all sound comes at once
    seed: Whole = 0  # for validation and test scenes

    def __post_init__(self) -> None:
        if self.muted and self.is_word:
            raise SettingError("muted", "muted would cut words in two, so it cannot be used with is_word")
        for name in ("cut_ms", "pause_ms", "snr", "speed", "level"):
            check_range(name, getattr(self, name))
