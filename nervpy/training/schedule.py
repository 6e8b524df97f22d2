"""The learning rate over a run, which epoch is best, and when to stop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from nervpy.recipe.schema import RunSettings

ONE_CYCLE_RISE, ONE_CYCLE_START = 0.3, 1 / 25
ANNEALED = ("one_cycle", "cosine", "steps")
FEW_ERRORS = 100


class Verdict(NamedTuple):
    is_best: bool
    go_back: bool  # to the best weights
    stop: str | None  # why


@dataclass
class Progress:
    """All that the schedule remembers."""

    epoch: int = 0  # finished
    best_epoch: int = 0
    best: tuple[float, ...] = (-math.inf,)
    halvings: int = 0
    stopped: str | None = None  # why
    improved_epoch: int = 0  # that scored `best`; a later one that is as good but for chance may be kept instead
    fewest_errors: float | None = None

    @staticmethod
    def restored(saved: Mapping[str, Any]) -> "Progress":
        known = {"improved_epoch": saved["best_epoch"], **saved, "best": tuple(saved["best"])}
        return Progress(**{field.name: known[field.name] for field in fields(Progress) if field.name in known})


def points(scores: Mapping[str, float]) -> float:
    """A score in which more is better, and 1 is a percentage point, a decibel, or a hundredth of the loss."""
    if "wer" in scores:
        return -100 * scores["wer"]
    if "accuracy" in scores:
        return 100 * scores["accuracy"]
    return scores["si_sdr"] if "si_sdr" in scores else -100 * math.log(max(scores["loss"], 1e-30))


class Schedule:
    def __init__(self, settings: RunSettings, progress: Progress | None = None) -> None:
        self.settings, self.progress = settings, progress or Progress()

    def lrate(self, epochs: float) -> float:
        """The rate after this many epochs, fractions included."""
        run, kind = self.settings, self.settings.schedule
        warmup = (
            run.warmup_epochs if run.warmup_epochs is not None else ONE_CYCLE_RISE * run.epochs * (kind == "one_cycle")
        )
        factor = run.halving_factor**self.progress.halvings
        if kind == "steps":
            factor = run.step_factor ** sum(epochs >= step for step in run.step_epochs)
        if epochs < warmup:
            factor *= _ease(ONE_CYCLE_START, 1, epochs / warmup) if kind == "one_cycle" else epochs / warmup
        elif kind in ("cosine", "one_cycle") and run.epochs > warmup:
            factor = _ease(1, run.final_factor, (epochs - warmup) / (run.epochs - warmup))
        return run.lrate * factor

    def judge(self, scores: Mapping[str, float]) -> Verdict:
        """Take an epoch's validation scores."""
        run, progress = self.settings, self.progress
        progress.epoch += 1
        merit = self._merit(scores)
        gain = merit[0] - progress.best[0]
        has_improved = merit > progress.best
        if has_improved:
            progress.best, progress.improved_epoch = merit, progress.epoch
        is_best = self._is_level_with_the_best(scores) or has_improved
        if is_best:
            progress.best_epoch = progress.epoch
        stop = None
        if run.schedule == "halving":
            if progress.halvings and gain < run.end_halving_inc and progress.epoch > run.min_iter:
                stop = f"halving gained less than {run.end_halving_inc}"
            elif progress.halvings or (gain < run.start_halving_inc and progress.epoch >= run.min_halving):
                progress.halvings += 1
        if run.patience and progress.epoch - progress.improved_epoch >= run.patience:
            stop = f"no new best in {run.patience} epoch(s)"
        progress.stopped = stop
        return Verdict(is_best, run.schedule == "halving" and not is_best, stop)

    def _merit(self, scores: Mapping[str, float]) -> tuple[float, ...]:
        if self.settings.keep_best == "score" or self.settings.schedule == "halving":
            return points(scores), -scores["loss"]
        return (self.progress.epoch,) if self.settings.keep_best == "last" else (-scores["loss"],)

    def _is_level_with_the_best(self, scores: Mapping[str, float]) -> bool:
        """A few errors cannot rank two epochs. While the rate falls, the later one is then the better guess."""
        if "errors" not in scores:
            return False
        errors, before = scores["errors"], self.progress.fewest_errors
        fewest = self.progress.fewest_errors = errors if before is None else min(errors, before)
        by_chance = 1 + math.sqrt(errors + fewest)  # about a standard deviation of their difference
        return self.settings.schedule in ANNEALED and errors < FEW_ERRORS and errors - fewest <= by_chance


def _ease(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(fraction, 1))) / 2
