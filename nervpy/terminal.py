"""Messages and progress bars on stderr. Users' text is printed as text, never as markup or control codes."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from nervpy.errors import NervpyWarning

SCORE_FORMS = {
    "loss": "loss {:.4f}",
    "accuracy": "accuracy {:.2%}",
    "utterance_accuracy": "by utterance {:.2%}",
    "wer": "word errors {:.2%}",
    "cer": "character errors {:.2%}",
    "auc": "AUC {:.4f}",
    "missed_frames": "missed {:.2%}",
    "false_alarm_frames": "false alarms {:.2%}",
    "found": "keywords found {:.1%}",
    "false_alarms": "false alarms {}",
    "false_alarms_per_hour": "({:.1f} an hour)",
    "threshold": "at threshold {:.3g}",
    "si_sdr": "SI-SDR {:.2f} dB",
    "si_sdr_gain": "gain {:.2f} dB",
    "stoi": "STOI {:.3f}",
    "pesq": "PESQ {:.2f}",
}

_shown: ContextVar[bool] = ContextVar("progress", default=False)


def printable(text: object) -> str:
    """Control characters other than line ends and tabs, and bytes that are not text, as visible escapes."""
    hidden = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(hidden, lambda match: ascii(match[0])[1:-1], str(text))


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def say(message: str) -> None:
    if _shown.get():
        print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """nervpy's own are printed once each, with no word of the code that raised them."""
    told = set()
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if not issubclass(category, NervpyWarning):
            usual(message, category, *place, **options)
        elif str(message) not in told:
            told.add(str(message))
            print(printable(message), file=sys.stderr, flush=True)

    with warnings.catch_warnings(action="always", category=NervpyWarning):
        warnings.showwarning = show
        yield


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the fraction done. The bar is drawn only on a terminal."""
    if not (_shown.get() and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True, refresh_per_second=5) as bar:
        task = bar.add_task(printable(title), total=1.0)
        yield lambda done: bar.update(task, completed=done)


def summary(scores: Mapping[str, Any]) -> str:
    """A split's scores on one line."""
    return "  ".join(form.format(scores[name]) for name, form in SCORE_FORMS.items() if name in scores)
