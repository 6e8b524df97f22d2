import pytest
from helpers import close

from nervpy.recipe.schema import RunSettings
from nervpy.training.schedule import Schedule


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({"warmup_epochs": 2}, {0.5: 0.25, 2: 1, 10: 1}),
        ({"schedule": "one_cycle"}, {0: 0.04, 1.5: 0.52, 3: 1, 6.5: 0.5, 10: 0}),
        ({"schedule": "cosine", "warmup_epochs": 2, "final_factor": 0.2}, {1: 0.5, 2: 1, 6: 0.6, 10: 0.2}),
        ({"schedule": "steps", "step_epochs": (3, 6)}, {2.9: 1, 3: 0.1, 7: 0.01}),
    ],
)
def test_rates(settings, rates):
    schedule = Schedule(RunSettings(epochs=10, lrate=1, **settings))
    close([schedule.lrate(epochs) for epochs in rates], list(rates.values()))


def test_nervs_halving():
    schedule, seen = Schedule(RunSettings(schedule="halving", lrate=1, min_halving=3)), []
    for accuracy in (0.50, 0.49, 0.60, 0.602, 0.62, 0.6205):
        verdict = schedule.judge({"loss": 1, "accuracy": accuracy})
        seen.append((round(schedule.lrate(0), 2), verdict.go_back, bool(verdict.stop)))
    rates, went_back, stopped = zip(*seen)
    assert rates == (1, 1, 1, 0.6, 0.36, 0.36) and went_back == (0, 1, 0, 0, 0, 0) and stopped == (0, 0, 0, 0, 0, 1)


def test_early_stop():
    schedule = Schedule(RunSettings(patience=2))
    assert [bool(schedule.judge({"loss": loss}).stop) for loss in (3, 4, 2, 2, 5)] == [0, 0, 0, 0, 1]
    assert schedule.progress.best_epoch == 3


def kept_epoch(errors, **settings):
    """The loss is least at the second epoch."""
    schedule = Schedule(RunSettings(**settings))
    for epoch, count in enumerate(errors, 1):
        verdict = schedule.judge({"loss": 0.1 if epoch == 2 else 0.2, "errors": count})
    return schedule.progress.best_epoch, verdict.stop


def test_a_lucky_epoch_on_a_small_validation_set_is_not_kept():
    assert kept_epoch([9, 0, 3, 1], schedule="one_cycle") == (4, None)


@pytest.mark.parametrize(
    ("errors", "schedule"), [([9, 0, 7, 8], "one_cycle"), ([900, 500, 510], "one_cycle"), ([9, 0, 1], "constant")]
)
def test_an_earlier_epoch_is_kept_if_it_is_clearly_better_or_the_rate_does_not_fall(errors, schedule):
    assert kept_epoch(errors, schedule=schedule) == (2, None)


def test_the_last_epoch_can_be_kept_whatever_its_scores():
    assert kept_epoch([900, 500, 800], keep_best="last", patience=1) == (3, None)


def test_patience_counts_from_the_last_true_gain():
    assert kept_epoch([9, 0, 0, 0], schedule="cosine", patience=2) == (4, "no new best in 2 epoch(s)")
