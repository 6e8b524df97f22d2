"""The tables of a recipe that have fixed keys."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from nervpy.core.gconf import GConf, StepSettings
from nervpy.cumat import Device
from nervpy.data.augment import AugmentSettings
from nervpy.data.batching import BatchSettings
from nervpy.data.settings import DataSettings
from nervpy.validation import Count, NotNegative, Positive, SettingError, Whole

Factor = Annotated[float, Gt(0), Le(1)]


@dataclass(kw_only=True)
class RunSettings(StepSettings, BatchSettings):
    """[gconf]."""

    epochs: Count = 10
    schedule: Literal["constant", "one_cycle", "cosine", "steps", "halving"] = "constant"
    warmup_epochs: NotNegative | None = None  # by default none, but 30% of the run for one_cycle
    final_factor: Annotated[float, Ge(0), Le(1)] = 0.0  # cosine and one_cycle end at this times lrate
    step_epochs: tuple[NotNegative, ...] = ()  # steps: after each of these, lrate is multiplied by step_factor
    step_factor: Factor = 0.1
    halving_factor: Factor = 0.6
    start_halving_inc: float = 0.5
    end_halving_inc: float = 0.1
    min_halving: Whole = 5
    min_iter: Whole = 1
    patience: Count | None = None  # stop after this many epochs without a new best
    keep_best: Literal["loss", "score", "last"] = "loss"
    start_from: Path | None = None
    freeze: tuple[str, ...] = ()  # patterns of parameter ids
    threads: Annotated[int, Gt(0), Le(64)] | None = None
    checkpoint_minutes: NotNegative = 10.0
    tensorboard: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.carry_state and (self.chunk_steps or self.buffer_size):
            raise SettingError("carry_state", "carry_state is for whole scenes; unset chunk_steps and buffer_size")
        if bool(self.step_epochs) != (self.schedule == "steps"):
            raise SettingError("step_epochs", 'step_epochs and schedule = "steps" go together; set both or neither')

    def gconf(self, device: Device) -> GConf:
        return GConf(device=device, **{field.name: getattr(self, field.name) for field in fields(StepSettings)})


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """[model]."""

    train: str
    decode: str
    task: str | None = None  # by default, the one that the target implies
    # For transcripts. Without an lm_weight or a word_bonus, training chooses them on the validation set.
    beam: Annotated[int, Gt(0), Le(10_000)] | None = None  # by default 1, which is greedy, or more with a vocabulary
    lexicon: Path | None = None  # a list of words, or a pronouncing dictionary
    lm: Path | None = None  # an ARPA file, or a .txt file to estimate one from
    lm_order: Annotated[int, Ge(0), Le(6)] = 0  # of an estimate. Without `lm`, it is made from the training text
    lm_weight: NotNegative | None = None
    word_bonus: float | None = None
    phrases: Path | None = None  # the sentences that may be said, one on each line
    phrase_margin: NotNegative = 6.0  # by which a phrase's log probability may fall short of the likeliest path's
    endpoint_ms: Positive = 1500.0  # so long without a unit ends an utterance
    # For keyword spotters. Without a threshold, training chooses one on the validation set.
    threshold: Factor | None = None
    smoothing_ms: NotNegative = 120.0
    refractory_ms: NotNegative = 800.0
    false_alarms_per_hour: Positive | None = None  # to choose it for; otherwise a miss and a false alarm count alike
    attenuation_db: Positive | None = None  # the most that a denoiser takes from any bin
    # For segments.
    min_segment_ms: NotNegative = 60.0
    min_pause_ms: NotNegative = 160.0
    pad_ms: NotNegative = 30.0


TABLES = {"gconf": RunSettings, "data": DataSettings, "augment": AugmentSettings, "model": ModelSettings}


def dotted_keys() -> list[str]:
    return [f"{section}.{field.name}" for section, kind in TABLES.items() for field in fields(kind)]
